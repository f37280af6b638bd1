"""One column's cells, read as numbers or as categories."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robml.datasets.cells import MISSING, MISSING_AMONG_NUMBERS, UNIT, is_number, number
from robml.datasets.options import TableOptions
from robml.errors import InputError, brief, listed
from robml.numerics import Array
from robml.numerics.outliers import wild_columns

_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|index)|row[ _.]?(number|no|name)s?|unnamed: 0)|.*[a-z]I[dD]")
MIN_ROWS_FOR_IDS = 10


@dataclass(frozen=True)
class Column:
    name: str
    values: Array  # numbers, or each category's place in `levels`; NaN where missing
    levels: list[str] | None = None


class ColumnReader:
    def __init__(self, columns: list[Sequence[str]], lines: list[int], options: TableOptions, semicolons: bool) -> None:
        self.columns = columns
        self.lines = lines
        self.options = options
        self.semicolons = semicolons
        self.missing = missing_cells(options)
        self.sentinels = [value for cell in options.missing if (value := number(str(cell), ".")) is not None]

    def read(self, index: int, name: str, as_text: bool, is_label: bool = False) -> Column:
        cells = self.columns[index]
        counts = Counter(cell for cell in cells if cell not in self.missing)
        numbers = None if as_text else self._numbers(counts, name, cells, is_label)
        if numbers is None:
            spellings = {cell: unicodedata.normalize("NFC", cell) for cell in counts}
            places = {level: place for place, level in enumerate(dict.fromkeys(spellings.values()))}
            codes = [places[spellings[cell]] if cell in counts else math.nan for cell in cells]
            return Column(name, np.array(codes, dtype=float), list(places))
        values = np.array([numbers.get(cell, math.nan) for cell in cells])
        values[np.isin(values, self.sentinels)] = math.nan
        if np.isinf(values).any():
            row = int(np.argmax(np.isinf(values)))
            raise InputError(
                f"column {name!r} has the infinite value {cells[row]!r} on line {self.lines[row]}; "
                "correct it, or list it under `missing`"
            )
        return Column(name, values)

    def _numbers(
        self, counts: Counter[str], name: str, cells: Sequence[str], is_label: bool
    ) -> dict[str, float] | None:
        """Each distinct cell's value, or None if the column holds categories."""
        units = (
            {"".join(UNIT.findall(cell)) for cell in counts if is_number(cell)}
            if UNIT.search("".join(counts))
            else set()
        )
        bare = {cell: UNIT.sub("", cell).strip() if len(units) == 1 else cell for cell in counts}
        decimal = self.options.decimal or self._decimal_mark(list(bare.values()), name)
        numbers = {cell: value for cell, text in bare.items() if (value := number(text, decimal)) is not None}
        blanks = () if is_label else MISSING_AMONG_NUMBERS - set(self.options.not_missing)
        words = [cell for cell in counts if cell not in numbers and cell not in blanks]
        if not words and (numbers or not counts):
            return numbers
        rare = sum(counts[word] for word in words) < 0.05 * counts.total()
        like_numbers = sum(map(is_number, counts))
        if not is_label and words and (rare or like_numbers > max(10, 2 * (len(counts) - like_numbers))):
            raise InputError(
                f"column {name!r} holds numbers, but line {self.lines[cells.index(words[0])]} has {brief(words[0])}; "
                "correct it, list it under `missing`, set `decimal`, or name the column under `categorical`"
            )
        return None

    def _decimal_mark(self, cells: list[str], name: str) -> str:
        if not self.semicolons and "," not in "".join(cells):
            return "."
        doubtful = [
            cell for cell in cells if None not in (both := {number(cell, "."), number(cell, ",")}) and len(both) > 1
        ]
        mark = _proven_mark(cells)
        if mark is None and doubtful:
            mark = _proven_mark([cell for column in self.columns for cell in column[:200]])
        if mark is None and any("," in cell for cell in doubtful):
            if self.semicolons:
                return ","
            raise InputError(
                f"in column {name!r}, {doubtful[0]!r} could have a decimal comma or grouped thousands; set `decimal`"
            )
        return mark or "."


def missing_cells(options: TableOptions) -> frozenset[str]:
    return (MISSING - set(options.not_missing)) | {"", *map(str, options.missing)}


def _proven_mark(cells: list[str]) -> str | None:
    """The decimal mark under which more of the cells are numbers."""
    lead = sum((number(cell, ".") is not None) - (number(cell, ",") is not None) for cell in cells)
    return None if lead == 0 else "." if lead > 0 else ","


def identifies_rows(column: Column) -> bool:
    present = column.values[~np.isnan(column.values)]
    n = len(present)
    distinct = len(np.unique(present))
    if n < max(MIN_ROWS_FOR_IDS, len(column.values) / 2):
        return False
    if column.levels is not None:
        return distinct >= 0.95 * n
    if np.any(present != np.round(present)):
        return False
    reach = np.ptp(present) + 1
    steps = np.diff(present)
    counts_rows = distinct == n and (reach == n or (reach <= 2 * n and (np.all(steps > 0) or np.all(steps < 0))))
    return bool(counts_rows) or (distinct >= 0.8 * n and _ID_NAME.fullmatch(column.name) is not None)


def may_identify_rows(column: Column) -> bool:
    """Long whole numbers that seldom repeat: a serial number, or else a price."""
    present = column.values[~np.isnan(column.values)]
    if column.levels is not None or len(present) < MIN_ROWS_FOR_IDS or np.any(present != np.round(present)):
        return False
    rising = bool(np.all(np.diff(present) > 0))
    return rising or (len(np.unique(present)) >= 0.85 * len(present) and bool(np.median(present) >= 1e5))


def near_twins(column: Column) -> list[str]:
    """A warning if some categories look like one, spelt in two ways."""
    plain = {level: unicodedata.normalize("NFKC", level).casefold().rstrip(".") for level in column.levels or []}
    counts = Counter(plain.values())
    twins = [repr(level) for level, spelling in plain.items() if counts[spelling] > 1]
    return [f"in {column.name!r}, {listed(twins)} differ only in spelling, and are kept apart"] if twins else []


def far_values(column: Column) -> list[str]:
    """A warning if a value may be a code for a missing one."""
    present = column.values[~np.isnan(column.values)]
    if column.levels or not wild_columns(present[:, None])[0]:
        return []
    farthest = present[np.argmax(np.abs(present - np.median(present)))]
    return [f"{column.name!r} has {farthest:.10g}, far from its other values; if it is a code, list it under `missing`"]


def numbers_in_text(column: Column) -> list[str]:
    """A warning if many categories start with a number, as measurements with a unit and dates do."""
    levels = column.levels or []
    if len(levels) <= 10 or not all(re.match(r"[<>~+-]? ?\.?\d", level) for level in levels):
        return []
    return [f"{column.name!r} is read as text, so values such as {brief(levels[0])} lose their order and size"]
