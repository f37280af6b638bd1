"""One column of text, read as numbers or as categories."""

import math
import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from robml.datasets.cells import (
    GROUPED,
    MISSING_AMONG_NUMBERS,
    SPREADSHEET_ERROR,
    UNIT,
    is_number,
    number,
    proven_mark,
    same_name,
)
from robml.datasets.formats.grid import missing_cells
from robml.datasets.options import TableOptions
from robml.datasets.raw import RawTable, Text
from robml.errors import InputError, brief
from robml.numerics import Array

UNSEEN = -1.0  # the code of a category that the first table lacked
_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_])[^\W_]+(?:[/_.:-][^\W_]+)*|\d+(?:[/_:-]\d+)+")


@dataclass(frozen=True, kw_only=True)
class Feature:
    """How one column is read, in the first table and in any later one."""

    name: str
    position: int
    levels: list[str] | None = None  # None for numbers
    decimal: str = "."
    unit: str = ""  # a currency or percent sign that the whole column shares
    literal: bool = False  # the format declared its categories, so NA can be one


class ColumnReader:
    """Reads the text columns of one table. What it notices goes to `notes`, by kind."""

    def __init__(self, table: RawTable, options: TableOptions) -> None:
        self.table = table
        self.options = options
        self.missing = missing_cells(options)
        self.sentinels = [value for cell in options.missing if (value := number(str(cell), ".")) is not None]
        self.mixed: list[str] = []
        self.maybe_thousands: list[str] = []

    def blanks(self, literal: bool) -> frozenset[str]:
        return frozenset(["", *map(str, self.options.missing)]) if literal else self.missing

    def refuse_errors(self, position: int, text: Text) -> None:
        for level in text.levels:
            is_error = level.startswith(("#", "Err:")) and SPREADSHEET_ERROR.fullmatch(level)
            if is_error and level not in self.missing and level not in self.options.not_missing:
                raise InputError(
                    f"in column {self.table.names[position]!r}, {self.table.place(text.first_row(level))} has "
                    f"{level!r}, a spreadsheet's error; correct it, or list it under `missing`"
                )

    def infer(self, position: int, as_text: bool, numbers_only: bool = False) -> Feature:
        text = self.table.text(position)
        name = self.table.names[position]
        literal = position in self.table.nominal and not numbers_only
        self.refuse_errors(position, text)
        blanks = self.blanks(literal)
        counts = {cell: n for cell, n in zip(text.levels, text.counts().tolist(), strict=True) if cell not in blanks}
        if not as_text and not literal:
            signed = UNIT.search("".join(counts))
            units = {"".join(UNIT.findall(cell)) for cell in counts if is_number(cell)} if signed else set()
            unit = units.pop() if len(units) == 1 else ""
            bare = [UNIT.sub("", cell).strip() for cell in counts] if unit else list(counts)
            decimal = self.options.decimal or self._decimal_mark(bare, name)
            unread = [cell for cell, plain in zip(counts, bare, strict=True) if number(plain, decimal) is None]
            words = [cell for cell in unread if cell not in MISSING_AMONG_NUMBERS or cell in self.options.not_missing]
            if numbers_only or (not words and (len(unread) < len(counts) or not counts)):
                return Feature(name=name, position=position, decimal=decimal, unit=unit)
            if words:
                self._refuse_stray_words(name, text, counts, words)
        levels = list(dict.fromkeys(unicodedata.normalize("NFC", cell) for cell in counts))
        return Feature(name=name, position=position, levels=levels, literal=literal)

    def _refuse_stray_words(self, name: str, text: Text, counts: dict[str, int], words: list[str]) -> None:
        """Many different codes such as `NW/701` beside `3100` make a column text; a few words among numbers do not."""
        rare = sum(counts[word] for word in words) < 0.05 * sum(counts.values())
        like_numbers = sum(map(is_number, counts))
        if not like_numbers or not (rare or like_numbers > max(10, 2 * (len(counts) - like_numbers))):
            return
        fractional = any(is_number(cell) and not cell.removesuffix(".0").isdecimal() for cell in counts)
        if len(words) >= 3 and not fractional and 2 * sum(bool(_CODE.fullmatch(word)) for word in words) > len(words):
            self.mixed.append(name)
            return
        raise self._not_a_number(
            name, text, words[0], ", set `decimal`, or name the column under `categorical` or `drop`"
        )

    def _not_a_number(self, name: str, text: Text, word: str, more: str) -> InputError:
        return InputError(
            f"column {name!r} holds numbers, but {self.table.place(text.first_row(word))} has {brief(word)}; "
            f"correct it, list it under `missing`{more}"
        )

    def _decimal_mark(self, cells: list[str], name: str) -> str:
        semicolons = self.table.layout.get("delimiter") == "semicolon"
        if not semicolons and "," not in "".join(cells):
            return "."
        doubtful = [cell for cell in cells if GROUPED.fullmatch(cell.strip("()-−"))]
        mark = proven_mark(cells) or (self.table.decimal if doubtful else None)
        if mark or not doubtful:
            return mark or "."
        if not any("," in cell for cell in doubtful):
            self.maybe_thousands.append(name)
            return "."
        if semicolons:
            return ","
        raise InputError(
            f"in column {name!r}, {doubtful[0]!r} could have a decimal comma or grouped thousands; set `decimal`"
        )

    def read(self, feature: Feature, position: int) -> Array:
        """Numbers, or places in `feature.levels`. NaN where missing."""
        table = self.table
        if feature.levels is None and position not in table.texts:
            return table.numbers[:, table.slots[position]]
        text = table.text(position)
        self.refuse_errors(position, text)
        blanks = self.blanks(feature.literal)
        if feature.levels is None:
            values = [math.nan if cell in blanks else self._number(cell, feature, text) for cell in text.levels]
        else:
            exact = {level: place for place, level in enumerate(feature.levels)}
            alike = {same_name(level): place for level, place in reversed(exact.items())}
            if position not in table.texts:
                # A column that happens to be all digits may have lost its zeros to a format with types.
                alike = {same_name(level.lstrip("0") or "0"): place for level, place in exact.items()} | alike
            values = [
                math.nan if cell in blanks else exact.get(cell, alike.get(same_name(cell), UNSEEN))
                for cell in text.levels
            ]
        return np.array(values, dtype=np.float64)[text.codes]

    def _number(self, cell: str, feature: Feature, text: Text) -> float:
        bare = cell.replace(feature.unit, "").strip() if feature.unit else cell
        value = number(bare, self.options.decimal or feature.decimal)
        if value is None and not self.options.decimal:
            # A later table may be written with the other mark, which then is the only way to read the cell.
            value = number(bare, "," if feature.decimal == "." else ".")
        if value is None and cell not in MISSING_AMONG_NUMBERS:
            raise self._not_a_number(feature.name, text, cell, ", or set `decimal`")
        return math.nan if value is None else value

    def matrix(self, features: list[Feature], positions: list[int | None]) -> Array:
        """All features as one array: the table's own, with no copy, if it is that already. None stands for zeros."""
        table = self.table
        slots = [
            -1 if j is None or f.levels is not None else table.slots[j]
            for f, j in zip(features, positions, strict=True)
        ]
        single = table.numbers.dtype in (np.float16, np.float32) and min(slots) >= 0
        dtype = np.float32 if single else np.float64
        if min(slots) >= 0 and slots == list(range(slots[0], slots[0] + len(slots))):
            X = table.numbers[:, slots[0] : slots[-1] + 1].astype(dtype, copy=bool(self.sentinels))
        else:
            X = np.zeros((len(table), len(features)), dtype, order="F")
            for column, (feature, position) in enumerate(zip(features, positions, strict=True)):
                if position is not None:
                    X[:, column] = self.read(feature, position)
        if self.sentinels:
            X[np.isin(X, self.sentinels) & np.array([feature.levels is None for feature in features])] = np.nan
        self.refuse_infinity(X, [feature.name for feature in features], positions)
        return X

    def refuse_infinity(self, X: Array, names: list[str], positions: list[int | None]) -> None:
        if np.isinf(np.fmax.reduce(X, axis=None)) or np.isinf(np.fmin.reduce(X, axis=None)):
            row, column = np.argwhere(np.isinf(X))[0]
            text = self.table.text(positions[column] or 0)
            raise InputError(
                f"column {names[column]!r} has the infinite value {text.levels[text.codes[row]]!r} on "
                f"{self.table.place(row)}; correct it, or list it under `missing`"
            )
