"""A column of numbers, as people write them: with either decimal mark, grouped thousands, or a shared unit."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import ClassVar

import numpy as np

from robml.datasets.kinds.base import Cells, Column, Feature, Kind
from robml.errors import InputError, brief, listed
from robml.formats.cells import CURRENCY, GROUPED, MISSING_AMONG_NUMBERS, TRUTH, UNIT, is_number, number, proven_mark
from robml.notices import Code
from robml.numerics import Array

_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_])[^\W_]+(?:[/_.:-][^\W_]+)*|\d+(?:[/_:-]\d+)+")
# A currency in front, as in R$5 or USD 5, or any unit behind, as in 5 km/h.
_UNIT = re.compile(
    rf"^[-+(−]?([A-Z]{{0,2}}{CURRENCY}|%|[A-Z]{{3}}(?=\s)|Rs\.?|kr\.?)"
    rf"|(?<=[\d)])\s?({CURRENCY}|%|[°µ]?[^\W\d_]{{1,12}}(?:/[^\W\d_]{{1,3}})?[²³]?\.?|°)\)?$"
)
_LEADING_ZERO = re.compile(r"0\d")


@dataclass(frozen=True, kw_only=True)
class Number(Kind):
    """The value; and, where training rows had gaps, a flag beside their median."""

    reads_numbers: ClassVar[bool] = True
    is_ordered: ClassVar[bool] = True

    fill: float

    @classmethod
    def infer(cls, column: Column) -> Feature | None:
        feature = cls.assumed(column)
        is_typed = column.table.is_literal(column.position)
        if (feature.unit or is_typed) and any(map(_LEADING_ZERO.match, column.counts)):
            return None  # codes, such as 02134
        unread = [cell for cell in column.counts if number(_bare(cell, feature.unit), feature.decimal) is None]
        words = [cell for cell in unread if cell not in MISSING_AMONG_NUMBERS or cell in column.options.not_missing]
        if words:
            _refuse_stray_words(column, words)
            return None
        if unread and len(unread) == len(column.counts):
            return None
        return feature

    @classmethod
    def assumed(cls, column: Column) -> Feature:
        """How to read a column that must hold numbers."""
        unit = _shared_unit(column)
        decimal = column.options.decimal or _decimal_mark(column, [_bare(cell, unit) for cell in column.counts])
        return column.feature(decimal=decimal, unit=unit)

    @classmethod
    def read(cls, feature: Feature, column: Column) -> Array:
        table = column.table
        if column.position in table.texts:
            values = column.mapped(lambda cell: _value(cell, feature, column))
        else:
            values = table.numbers[:, table.slots[column.position]]
        if feature.unit == "%" and column.is_later:
            _refuse_shares(feature, column, values)
        return values

    @classmethod
    def fit(cls, feature: Feature, sample: Cells) -> "Number | None":
        gaps = np.isnan(sample.values)
        if gaps.all() or not gaps.any() or feature.vector:
            return None
        return cls(fill=float(np.median(sample.values[~gaps] / 2) * 2))

    @classmethod
    def width(cls, feature: Feature) -> int:
        return 1 + feature.has_gaps

    @classmethod
    def describe(cls, feature: Feature) -> str:
        return f"number, in {feature.unit}" if feature.unit else "number"

    def names(self, feature: Feature) -> list[str]:
        return [feature.name, f"{feature.name} is missing"]

    def parts(self, feature: Feature) -> list[tuple[str, int]]:
        return [("number", 1), ("indicator", 1)]

    def encode(self, values: Array) -> Array:
        gaps = np.isnan(values)
        return np.column_stack([np.where(gaps, self.fill, values), gaps])


def _split_unit(cell: str) -> tuple[str, str]:
    """The cell without its unit, and the unit in the singular."""
    found = None if cell[-1:].isdecimal() and cell[:1].isdecimal() else _UNIT.search(cell[:100])
    if found is None:
        return cell, ""
    part = 1 if found[1] else 2
    bare = cell[: found.start(part)].rstrip() + cell[found.end(part) :].lstrip()
    return bare, found[part].removesuffix("s") if len(found[part]) > 3 else found[part]


def _shared_unit(column: Column) -> str:
    """The unit that all numbers have. Beside a sign some may be bare, but `5k` and `300` share nothing."""
    units = set()
    has_bare = False
    for place, cell in enumerate(column.counts):
        bare, unit = _split_unit(cell)
        if is_number(bare):
            units.add(unit)
            has_bare = has_bare or (not unit and bool(bare.strip("0.,")))
        elif place > 200 and not units:
            break
    units.discard("")
    if len(units) != 1:
        return ""
    unit = units.pop()
    return "" if has_bare and not UNIT.search(unit) else unit


def _bare(cell: str, unit: str) -> str:
    if not unit:
        return cell
    bare, found = _split_unit(cell)
    return bare if found == unit else cell


def _value(cell: str, feature: Feature, column: Column) -> float:
    bare = _bare(cell, feature.unit)
    decimal = column.options.decimal or feature.decimal
    is_percent = False
    if column.is_later:
        # Another writer may add a sign, take the other mark, or spell a flag.
        if not feature.unit and UNIT.search(cell):
            is_percent = "%" in cell
            bare = UNIT.sub("", cell).strip()
        bare = TRUTH.get(bare.lower(), bare)
        if not column.options.decimal:
            decimal = _later_mark(cell, bare, feature, column)
    value = number(bare, decimal)
    if value is not None:
        return float(Decimal(repr(value)).scaleb(-2)) if is_percent else value
    if cell in MISSING_AMONG_NUMBERS:
        return math.nan
    raise _not_a_number(column, [cell], ", or set `decimal`")


def _later_mark(cell: str, bare: str, feature: Feature, column: Column) -> str:
    """The decimal mark for a cell of a later table. Other rows can contradict it, but never change it."""
    digits = bare.strip("()-−")
    if not GROUPED.fullmatch(digits):
        return "." if number(bare, ".") is not None else ","
    mark, other = ",." if "," in digits else ".,"
    layout = column.table.layout
    if mark == "." and (layout.delimiter == "comma" or not layout.is_grid) and feature.delimiter != "comma":
        return "."
    shown = column.table.decimal
    if feature.largest is not None and (number(digits, other) or 0) > 10 * feature.largest:
        expected = mark
    elif feature.delimiter and feature.delimiter == layout.delimiter:
        expected = feature.decimal
    elif (mark == ",") == (layout.delimiter == "semicolon"):
        expected = mark
    elif feature.is_whole:
        expected = other
    elif shown or feature.largest is None:
        return shown or feature.decimal
    else:
        raise _ambiguous(column, cell)
    if shown and shown != expected:
        raise _ambiguous(column, cell)
    return expected


def _ambiguous(column: Column, cell: str) -> InputError:
    return InputError(
        f"in column {column.name!r}, {cell!r} on {column.place(cell)} could be a fraction or have grouped thousands; "
        "set `decimal`"
    )


def _refuse_shares(feature: Feature, column: Column, values: Array) -> None:
    """A program that reads a sheet gives 0.45 for 45%, and so does robml for an ods file."""
    sizes = np.abs(values[~np.isnan(values)])
    if column.position in column.table.texts and "%" in "".join(column.counts):
        return
    are_small = sizes.any() and sizes.max() <= 1 and (sizes % 1).any() and (feature.largest or 0) > 2
    if are_small or (sizes.any() and column.table.layout.format == "ods"):
        raise InputError(
            f"column {column.name!r} was in percent, and here {sizes.max():g} has no sign, so it could be a share; "
            "write its cells as text, such as '45%'"
        )


def _not_a_number(column: Column, words: list[str], more: str) -> InputError:
    places = listed(f"{column.place(word)} has {brief(word)}" for word in words[:200])
    them = "it" if len(words) == 1 else "them"
    return InputError(
        f"column {column.name!r} holds numbers, but {places}; correct {them}, list {them} under `missing`{more}"
    )


def _refuse_stray_words(column: Column, words: list[str]) -> None:
    """Refuse a few words among numbers. Many different codes, such as `NW/701` beside `3100`, make a column text."""
    counts = column.counts
    rare = sum(counts[word] for word in words) < 0.05 * sum(counts.values())
    like_numbers = sum(map(is_number, counts))
    if not like_numbers or not (rare or like_numbers > max(10, 2 * (len(counts) - like_numbers))):
        return
    fractional = any(is_number(cell) and not cell.removesuffix(".0").isdecimal() for cell in counts)
    if len(words) >= 3 and not fractional and 2 * sum(bool(_CODE.fullmatch(word)) for word in words) > len(words):
        column.notices.add_item(Code.MIXED_CODES, column.name)
        return
    raise _not_a_number(column, words, ", set `decimal`, or name the column under `categorical`, `text` or `drop`")


def _decimal_mark(column: Column, cells: list[str]) -> str:
    semicolons = column.table.layout.delimiter == "semicolon"
    if not semicolons and column.table.decimal != "," and "," not in "".join(cells):
        return "."
    doubtful = [cell for cell in cells if GROUPED.fullmatch(cell.strip("()-−"))]
    mark = proven_mark(cells) or (column.table.decimal if doubtful else None)
    if mark or not doubtful:
        return mark or column.table.decimal or "."
    if not any("," in cell for cell in doubtful):
        column.notices.add_item(Code.MAYBE_THOUSANDS, column.name)
        return "."
    if semicolons:
        return ","
    raise InputError(
        f"in column {column.name!r}, {doubtful[0]!r} could have a decimal comma or grouped thousands; set `decimal`"
    )
