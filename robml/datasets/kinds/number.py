"""A column of numbers, as people write them: with either decimal mark, grouped thousands, or a shared sign."""

import math
import re
from dataclasses import dataclass
from typing import ClassVar

from robml.datasets.kinds.base import Column, Feature, Kind
from robml.errors import InputError, brief
from robml.formats.cells import GROUPED, MISSING_AMONG_NUMBERS, UNIT, is_number, number, proven_mark
from robml.notices import Code
from robml.numerics import Array

_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_])[^\W_]+(?:[/_.:-][^\W_]+)*|\d+(?:[/_:-]\d+)+")


@dataclass(frozen=True, kw_only=True)
class Number(Kind):
    reads_numbers: ClassVar[bool] = True
    is_ordered: ClassVar[bool] = True

    @classmethod
    def infer(cls, column: Column) -> Feature | None:
        if column.literal:
            return None
        feature = cls.assumed(column)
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
        units = set()
        if UNIT.search("".join(column.counts)):
            units = {"".join(UNIT.findall(cell)) for cell in column.counts if is_number(cell)}
        unit = units.pop() if len(units) == 1 else ""
        decimal = column.options.decimal or _decimal_mark(column, [_bare(cell, unit) for cell in column.counts])
        return column.feature(decimal=decimal, unit=unit)

    @classmethod
    def read(cls, feature: Feature, column: Column) -> Array:
        table = column.table
        if column.position not in table.texts:
            return table.numbers[:, table.slots[column.position]]
        return column.mapped(lambda cell: _value(cell, feature, column))


def _bare(cell: str, unit: str) -> str:
    if unit:
        return cell.replace(unit, "").strip()
    return cell


def _value(cell: str, feature: Feature, column: Column) -> float:
    bare = _bare(cell, feature.unit)
    value = number(bare, column.options.decimal or feature.decimal)
    if value is None and not column.options.decimal:
        # A later table may be written with the other mark, which then is the only way to read the cell.
        value = number(bare, "," if feature.decimal == "." else ".")
    if value is not None:
        return value
    if cell in MISSING_AMONG_NUMBERS:
        return math.nan
    raise _not_a_number(column, cell, ", or set `decimal`")


def _not_a_number(column: Column, word: str, more: str) -> InputError:
    return InputError(
        f"column {column.name!r} holds numbers, but {column.place(word)} has {brief(word)}; "
        f"correct it, list it under `missing`{more}"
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
    raise _not_a_number(column, words[0], ", set `decimal`, or name the column under `categorical` or `drop`")


def _decimal_mark(column: Column, cells: list[str]) -> str:
    semicolons = column.table.layout.delimiter == "semicolon"
    if not semicolons and "," not in "".join(cells):
        return "."
    doubtful = [cell for cell in cells if GROUPED.fullmatch(cell.strip("()-−"))]
    mark = proven_mark(cells) or (column.table.decimal if doubtful else None)
    if mark or not doubtful:
        return mark or "."
    if not any("," in cell for cell in doubtful):
        column.notices.add_item(Code.MAYBE_THOUSANDS, column.name)
        return "."
    if semicolons:
        return ","
    raise InputError(
        f"in column {column.name!r}, {doubtful[0]!r} could have a decimal comma or grouped thousands; set `decimal`"
    )
