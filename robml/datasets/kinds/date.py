"""Columns of dates, of durations and of times of day, read as seconds."""

import itertools
import math
import re
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from robml.datasets.calendar import ORDERS, SECONDS_A_DAY, needs_order, order_of, seconds_of_date, seconds_of_duration
from robml.datasets.kinds.base import Cells, Column, Feature, Kind
from robml.errors import InputError, brief, listed
from robml.formats.cells import MISSING_AMONG_NUMBERS, is_number
from robml.notices import Code
from robml.numerics import Array

PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}  # in days
MAX_STRAYS = 5
SNIFFED_CELLS = 20


@dataclass(frozen=True, kw_only=True)
class Date(Kind):
    """Days, held within the training range; and a point on each cycle that the training rows go all the way round."""

    unlike: ClassVar[str] = "a date outside the training range, whose trend is held at the range's end"

    low: float
    high: float
    fill: float
    cycles: list[str] = field(default_factory=list)
    marks_missing: bool = False

    @classmethod
    def infer(cls, column: Column) -> Feature | None:
        time_format = column.options.time_format
        orders = [order_of(time_format)] if time_format and order_of(time_format) else list(ORDERS)
        some = list(itertools.islice(column.counts, SNIFFED_CELLS))
        # A number is a date only if the user says so.
        dates = [
            cell
            for cell in some
            if any(seconds_of_date(cell, order, time_format) is not None for order in orders) and not is_number(cell)
        ]
        if not column.is_stated and 2 * len(dates) <= len(some):
            return None
        if column.is_stated and not time_format and all(re.fullmatch(r"[12]\d{7}", cell) for cell in some):
            time_format = "%Y%m%d"
        order, unread = _order(column, orders, time_format)
        strays = [cell for cell in unread if cell not in MISSING_AMONG_NUMBERS]
        is_few = len(strays) <= MAX_STRAYS and 4 * len(strays) < len(column.counts)
        if strays and (column.is_stated or (is_few and any(map(needs_order, strays)))):
            raise _not_a_date(column, strays[0])
        if strays and not is_few:
            return None
        if strays:
            column.notices.add_item(Code.STRAY_DATES, [column.name, listed(map(brief, strays))])
        return column.feature(
            kind="date", order=order, time_format=time_format, strays=strays, optional=column.is_distinct
        )

    @classmethod
    def read(cls, feature: Feature, column: Column) -> Array:
        stated = column.options.time_format if column.is_later else None
        time_format = stated or feature.time_format
        order = order_of(stated or "") or feature.order

        def seconds(cell: str) -> float:
            orders = [order] if order or not needs_order(cell) else ORDERS
            readings = {seconds_of_date(cell, order, time_format) for order in orders} - {None}
            if len(readings) > 1:
                raise _ambiguous(column, cell)
            if not readings and cell not in feature.strays and cell not in MISSING_AMONG_NUMBERS:
                raise _not_a_date(column, cell)
            return next(iter(readings), math.nan)  # type: ignore[return-value]

        return column.mapped(seconds)

    @classmethod
    def fit(cls, feature: Feature, sample: Cells) -> "Date | None":
        days = sample.values[~np.isnan(sample.values)] / SECONDS_A_DAY
        if not days.size:
            return None
        cycles = [
            name
            for name, period in PERIODS.items()
            if np.ptp(days) >= 0.95 * period and np.abs(np.exp(2j * np.pi * days / period).mean()) < 0.99
        ]
        return cls(
            low=float(days.min()),
            high=float(days.max()),
            fill=float(np.median(days)),
            cycles=cycles,
            marks_missing=len(days) < len(sample.values),
        )

    @classmethod
    def width(cls, feature: Feature) -> int:
        return 1 + 2 * len(PERIODS) + feature.has_gaps

    @classmethod
    def describe(cls, feature: Feature) -> str:
        return "date" + {"dmy": ", day first", "mdy": ", month first", "ymd": ", year first"}.get(feature.order, "")

    def names(self, feature: Feature) -> list[str]:
        outputs = ["days", *(f"{cycle} {wave}" for cycle in self.cycles for wave in ("sin", "cos"))]
        return [f"{feature.name} {output}" for output in outputs + ["is missing"] * self.marks_missing]

    def parts(self, feature: Feature) -> list[tuple[str, int]]:
        return [("number", 1)] + [("indicator", 2)] * len(self.cycles) + [("indicator", 1)] * self.marks_missing

    def encode(self, values: Array) -> Array:
        days = values / SECONDS_A_DAY
        gaps = np.isnan(days)
        outputs = [np.clip(np.where(gaps, self.fill, days), self.low, self.high)]
        for cycle in self.cycles:
            outputs += on_circle(days, PERIODS[cycle])
        return np.column_stack(outputs + [gaps] * self.marks_missing)

    def count_unlike(self, values: Array) -> int:
        days = values / SECONDS_A_DAY
        return int(np.sum((days < self.low) | (days > self.high)))


def on_circle(values: Array, period: float) -> list[Array]:
    """The sine and the cosine; both 0 for a missing value."""
    angles = 2 * np.pi * (values % period) / period
    return [np.nan_to_num(np.sin(angles)), np.nan_to_num(np.cos(angles))]


def _order(column: Column, orders: list[str], time_format: str | None) -> tuple[str, list[str]]:
    """The one order of day, month and year that reads the most cells, and the cells that it does not read."""
    cells = list(column.counts)
    unordered = [cell for cell in cells if needs_order(cell)]
    if not unordered:
        return "", [cell for cell in cells if seconds_of_date(cell, "", time_format) is None]
    readings = {
        order: np.array([seconds_of_date(cell, order, time_format) for cell in cells], float) for order in orders
    }
    fewest = min(np.isnan(seconds).sum() for seconds in readings.values())
    readings = {order: seconds for order, seconds in readings.items() if np.isnan(seconds).sum() == fewest}
    if len(readings) > 1 and "ymd" in readings and fewest < len(cells):
        # Taking the day for the year spreads the dates over three decades.
        spans = {order: np.nanmax(seconds) - np.nanmin(seconds) for order, seconds in readings.items()}
        if spans["ymd"] > 2 * min(spans.values()):
            del readings["ymd"]
    (order, first), *others = readings.items()
    if any(not np.array_equal(first, seconds, equal_nan=True) for _, seconds in others):
        raise _ambiguous(column, unordered[0])
    return "" if others else order, [cell for cell, seconds in zip(cells, first, strict=True) if np.isnan(seconds)]


def _ambiguous(column: Column, cell: str) -> InputError:
    return InputError(
        f"in column {column.name!r}, {brief(cell)} could have the day, the month or the year first; "
        "set `time_format`, such as '%d/%m/%Y' or '%m/%d/%Y'"
    )


def _not_a_date(column: Column, cell: str) -> InputError:
    return InputError(
        f"in column {column.name!r}, {column.place(cell)} has {brief(cell)}, which is not a date like the others; "
        "correct it, list it under `missing`, or set `time_format`"
    )


@dataclass(frozen=True, kw_only=True)
class Duration(Kind):
    """The seconds; and a point on the day's cycle, if they look like times of day."""

    is_ordered: ClassVar[bool] = True

    fill: float
    is_clock: bool
    marks_missing: bool

    @classmethod
    def infer(cls, column: Column) -> Feature | None:
        cells = [cell for cell in column.counts if cell not in MISSING_AMONG_NUMBERS]
        if not cells or any(seconds_of_duration(cell) is None for cell in cells):
            return None
        # `5m` alone may be metres, and is a number with a unit either way.
        if all(re.fullmatch(r"\d+ ?[dhms]", cell) for cell in cells):
            return None
        return column.feature(kind="duration", optional=column.is_distinct)

    @classmethod
    def read(cls, feature: Feature, column: Column) -> Array:
        def seconds(cell: str) -> float:
            value = math.nan if cell in MISSING_AMONG_NUMBERS else seconds_of_duration(cell)
            if value is None:
                raise InputError(
                    f"column {column.name!r} holds durations, such as 1:30:00, but {column.place(cell)} has "
                    f"{brief(cell)}; correct it, or list it under `missing`"
                )
            return value

        return column.mapped(seconds)

    @classmethod
    def fit(cls, feature: Feature, sample: Cells) -> "Duration | None":
        seconds = sample.values[~np.isnan(sample.values)]
        if not seconds.size:
            return None
        is_clock = seconds.min() >= 0 and seconds.max() < SECONDS_A_DAY and np.ptp(seconds) > 0.8 * SECONDS_A_DAY
        return cls(
            fill=float(np.median(seconds)), is_clock=bool(is_clock), marks_missing=len(seconds) < len(sample.values)
        )

    @classmethod
    def width(cls, feature: Feature) -> int:
        return 3 + feature.has_gaps

    def names(self, feature: Feature) -> list[str]:
        outputs = ["seconds"] + ["day sin", "day cos"] * self.is_clock + ["is missing"] * self.marks_missing
        return [f"{feature.name} {output}" for output in outputs]

    def parts(self, feature: Feature) -> list[tuple[str, int]]:
        return [("number", 1)] + [("indicator", 2)] * self.is_clock + [("indicator", 1)] * self.marks_missing

    def encode(self, values: Array) -> Array:
        gaps = np.isnan(values)
        cycle = on_circle(values, SECONDS_A_DAY) if self.is_clock else []
        return np.column_stack([np.where(gaps, self.fill, values), *cycle] + [gaps] * self.marks_missing)
