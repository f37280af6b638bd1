"""Dates and durations, as people and programs write them. Each cell is read alone."""

import contextlib
import re
import warnings
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECONDS_A_DAY = 86_400
ORDERS = ("dmy", "mdy", "ymd")
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d|$)", re.ASCII)
_THREE_NUMBERS = re.compile(r"(\d{1,4})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{1,2})(?:,?[T ] *(\d.*))?", re.ASCII)
_MONTH = re.compile(r"((?:19|20)\d\d)[/-](\d\d)|(\d\d?)[/-]((?:19|20)\d\d)", re.ASCII)
_MONTH_NAME = re.compile(r"(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?![a-z])", re.I)
_YEAR = re.compile(r"(?<![\d:])[12]\d{3}(?!\d)|^\d\d?[ -][a-z]{3}[ -]\d\d\b", re.I)
_CLOCK = re.compile(
    r"(?:([+-]?\d+) days?,? *)?(?:([+-])?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?)?", re.I
)
_ISO_DURATION = re.compile(r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?")
_IN_WORDS = re.compile(
    r"(?:(\d+) ?d(?:ays?)? ?)?(?:(\d+) ?h(?:ours?|rs?)? ?)?(?:(\d+) ?m(?:ins?)? ?)?(?:(\d+) ?s(?:ec)?)?"
)
_SECONDS = (SECONDS_A_DAY, 3600, 60, 1)


def needs_order(cell: str) -> bool:
    """Whether the cell is three numbers, of which the first is not plainly the year."""
    found = _THREE_NUMBERS.fullmatch(cell)
    return found is not None and len(found[1]) < 4


def order_of(time_format: str) -> str:
    """The order of day, month and year in a format of `strptime`; empty if it is none of ORDERS."""
    order = "".join(re.findall("%-?([dmyY])", time_format)).lower()
    return order if order in ORDERS else ""


def seconds_of_date(cell: str, order: str, time_format: str | None = None) -> float | None:
    """The seconds since 1970, or None if the cell is no date. A time without a zone is taken to be in UTC."""
    moment = None
    if time_format:
        with contextlib.suppress(ValueError, re.error):
            # A format with types drops the zero in front of 01122019.
            width = len(EPOCH.strftime(time_format)) if cell.isdecimal() else 0
            moment = datetime.strptime(cell.zfill(width), time_format)
    if moment is None and len(cell) < 60:
        with contextlib.suppress(ValueError, OverflowError):
            moment = _moment(cell, order)
    if moment is None:
        return None
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH).total_seconds()


def _moment(cell: str, order: str) -> datetime | None:
    if _ISO.match(cell):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(cell)
    if found := _THREE_NUMBERS.fullmatch(cell):
        parts = dict(zip("ymd" if len(found[1]) == 4 else order, found.group(1, 3, 4), strict=True))
        year = int(parts["y"])
        # 1.2.10 is a version.
        if len(parts["y"]) == 2 and (found[2] != "." or len(parts["m"]) == 2):
            year += 2000 if year < 69 else 1900
        if not 1000 <= year < 3000 or len(parts["d"]) > 2:
            return None
        day = datetime(year, int(parts["m"]), int(parts["d"]))
        if found[5] is None:
            return day
        clock = seconds_of_duration(found[5])
        return _in_words(f"{day.date()} {found[5]}") if clock is None else day + timedelta(seconds=clock)
    if found := _MONTH.fullmatch(cell):
        return datetime(int(found[1] or found[4]), int(found[2] or found[3]), 1)
    return _in_words(cell) if _MONTH_NAME.search(cell) and _YEAR.search(cell) else None


def _in_words(cell: str) -> datetime:
    from dateutil import parser

    # Without `tzinfos`, the machine's own zone would change what a name such as EST means.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return parser.parse(cell, default=datetime(2000, 1, 1), tzinfos=lambda name, offset: offset or 0)


def seconds_of_duration(cell: str) -> float | None:
    """The length of `1:30`, `2 days 03:00:00`, `1h 30m` or `PT1H30M`; or the time of day `9:15 pm`. Else None."""
    if not cell[:1] or len(cell) > 60:
        return None
    if found := _CLOCK.fullmatch(cell):
        days, sign, hours, minutes, seconds, half = found.groups()
        hour = int(hours or 0) if half is None else int(hours) % 12 + 12 * (half in "pP")
        clock = 3600 * hour + 60 * int(minutes or 0) + float(seconds or 0)
        return SECONDS_A_DAY * int(days or 0) + (-clock if sign == "-" else clock)
    found = _ISO_DURATION.fullmatch(cell) or _IN_WORDS.fullmatch(cell)
    if found is None or not any(found.groups()):
        return None
    return sum(float(count or 0) * unit for count, unit in zip(found.groups(), _SECONDS, strict=True))


def spelt_date(seconds: float) -> str:
    return (EPOCH + timedelta(seconds=seconds)).strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
