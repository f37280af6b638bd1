"""Intervals and tests over random splits that share rows."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from robml.numerics import Array


class Estimate(NamedTuple):
    mean: float
    ci_low: float
    ci_high: float
    p_value: float  # of a true mean of 0
    n: int


def corrected_t(values: Array, overlap: float, level: float = 0.95) -> Estimate:
    """Nadeau and Bengio's t, whose variance gains `overlap`, test rows over training rows. NaNs are left out."""
    values = values[~np.isnan(values)]
    n = len(values)
    mean = float(values.mean()) if n else math.nan
    if n < 2:
        return Estimate(mean, math.nan, math.nan, math.nan, n)
    # Stored errors have twelve digits, so equal differences can disagree in the last.
    if np.ptp(values) < 1e-10:
        return Estimate(mean, mean, mean, math.nan, n)
    error = float(values.std(ddof=1)) * math.sqrt(1 / n + overlap)
    width = float(stdtrit(n - 1, (1 + level) / 2)) * error
    return Estimate(mean, mean - width, mean + width, 2 * float(stdtr(n - 1, -abs(mean) / error)), n)


def holm(p_values: Array) -> Array:
    """Adjusted p-values. A test with no p-value keeps none, and still counts in the family."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1.0)
    return adjusted
