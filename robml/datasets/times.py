"""The `time` column, as numbers that sort as the times do."""

import re

import numpy as np

from robml.datasets.columns import sentinels
from robml.datasets.kinds.base import Column, Kind
from robml.datasets.kinds.date import Date
from robml.datasets.kinds.duration import Duration
from robml.errors import InputError, brief
from robml.formats.cells import number
from robml.formats.options import TableOptions
from robml.formats.raw import RawTable
from robml.numerics import Array

# Numbers that may be dates whose year comes last, and that then sort in another order than the dates do.
_YEAR_LAST = re.compile(r"(?:0?[1-9]|1[0-2])\.?(?:19|20)\d\d|(?:[0-2]?\d|3[01])(?:[0-2]\d|3[01])(?:19|20)\d\d")
_YEAR_FIRST = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])?")


def read_times(table: RawTable, position: int, options: TableOptions) -> Array:
    column = Column(table=table, position=position, options=options, is_stated=True)
    try:
        times = _times(column)
    except InputError as error:
        raise InputError(f"`time`: {error}") from None
    is_missing = np.isnan(times) | np.isin(times, sentinels(options))
    if is_missing.any():
        place = table.place(np.argmax(is_missing))
        raise InputError(f"`time`: in column {column.name!r}, {place} has no value; fill it in")
    return times


def _times(column: Column) -> Array:
    cells = list(column.counts)
    values = {cell: number(cell, column.table.decimal or ".") for cell in cells}
    strays = [cell for cell, value in values.items() if value is None]
    if column.options.time_format or 2 * len(strays) > len(cells):
        kinds: list[type[Kind]] = [Date] if column.options.time_format else [Duration, Date]
        for kind in kinds:
            if feature := kind.infer(column):
                return kind.read(feature, column)
    if strays:
        raise InputError(
            f"in column {column.name!r}, {column.place(strays[0])} has {brief(strays[0])}, which is neither a number "
            "nor a date like the others; correct it, or set `time_format`"
        )
    if cells and all(map(_YEAR_LAST.fullmatch, cells)) and not all(map(_YEAR_FIRST.fullmatch, cells)):
        raise InputError(
            f"{brief(cells[0])} looks like a date that ends with its year, and would sort wrongly as a number; "
            "set `time_format`, such as '%m.%Y' or '%d%m%Y'"
        )
    return column.mapped(values.__getitem__)  # type: ignore[arg-type]
