"""A column of durations or of times of day, read as seconds."""

import math
import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from robml.datasets.calendar import SECONDS_A_DAY, seconds_of_duration
from robml.datasets.kinds.base import Cells, Column, Feature, Kind
from robml.datasets.kinds.date import on_circle
from robml.errors import InputError, brief
from robml.formats.cells import MISSING_AMONG_NUMBERS
from robml.numerics import Array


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
