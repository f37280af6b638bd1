"""Values so far from the rest that they may be codes, such as 9999 for a missing one."""

import numpy as np

from robml.numerics import Array

OUTLIER_RANGES = 50


class OutlierWarning(UserWarning):
    """A few values will dominate a column's scale."""


def far_values(X: Array, step: int = 1) -> Array:
    """For each column, its value that lies over OUTLIER_RANGES interquartile ranges past a quartile; or else NaN.

    The quartiles are those of every `step`-th row, without the missing values.
    """
    ordered = np.sort(X[::step], axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    columns = np.arange(X.shape[1])
    low = ordered[last // 4, columns]
    high = ordered[last - last // 4, columns]
    least = np.fmin.reduce(X, axis=0)
    most = np.fmax.reduce(X, axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        reach = np.maximum(most - high, low - least)
        is_far = (last >= 9) & (high > low) & (reach / OUTLIER_RANGES > high - low)
        return np.where(is_far, np.where(most - high > low - least, most, least), np.nan)
