"""The `time` column, as numbers that sort as the times do."""

import re
import warnings

import numpy as np

from robml.errors import InputError, brief
from robml.formats.cells import number
from robml.formats.raw import RawTable
from robml.numerics import Array

_DAY_AND_MONTH = re.compile(r"\d{1,2}([/.-])\d{1,2}\1\d{2,4}\b")


def read_times(table: RawTable, position: int, time_format: str | None) -> Array:
    import pandas as pd

    text = table.text(position)
    values = [number(level, table.decimal or ".") for level in text.levels]
    if time_format is None and None not in values:
        return np.array(values, dtype=np.float64)[text.codes]
    formats = [time_format] if time_format else _likely_formats(text.levels)
    try:
        readings = [pd.to_datetime(pd.Series(text.levels), format=form, errors="coerce", utc=True) for form in formats]
    except (ValueError, re.error) as error:
        raise InputError(f"`time_format` is not usable: {error}") from None
    complete = [times for times in readings if times.notna().all()]
    if not complete:
        unread = min((times.isna() for times in readings), key=sum)
        if 2 * values.count(None) < len(values):
            unread = np.array([value is None for value in values])
        level = text.levels[int(np.argmax(unread))]
        raise InputError(
            f"`time`: in column {table.names[position]!r}, {table.place(text.first_row(level))} has {brief(level)}, "
            "which is neither a number nor a date like the others; correct it, or set `time_format`"
        )
    if any(not times.rank().equals(complete[0].rank()) for times in complete):
        raise InputError(
            f"`time`: {brief(text.levels[0])} could have the day or the month first; "
            "set `time_format`, such as '%d/%m/%Y' or '%m/%d/%Y'"
        )
    return (complete[0] - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()[text.codes]


def _likely_formats(levels: list[str]) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    if found := _DAY_AND_MONTH.match(levels[0]):
        mark = found[1]
        year = "%Y" if len(found[0].split(mark)[2]) == 4 else "%y"
        clock = levels[0][found.end() :]
        hours = "%I" if clock.upper().endswith("M") else "%H"
        clock = ["", f" {hours}:%M", f" {hours}:%M:%S"][min(clock.count(":"), 2)] + (" %p" if hours == "%I" else "")
        return [f"{first}{mark}{second}{mark}{year}{clock}" for first, second in (("%d", "%m"), ("%m", "%d"))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        guesses = [guess_datetime_format(level) for level in levels[:20]] if not levels[0][:4].isdecimal() else []
    return list(dict.fromkeys(["ISO8601", *filter(None, guesses)]))
