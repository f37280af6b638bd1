"""Values so far from the rest that they may be codes, such as 9999 for a missing one."""

import numpy as np

from robml.numerics import Array

OUTLIER_RANGES = 50


class OutlierWarning(UserWarning):
    """A few values will dominate a column's scale."""


def wild_columns(X: Array) -> Array:
    """Which columns reach more than OUTLIER_RANGES interquartile ranges past a quartile."""
    if len(X) < 10:
        return np.zeros(X.shape[1], dtype=bool)
    ordered = np.sort(X, axis=0)
    last = len(X) - 1
    low = ordered[last // 4]
    high = ordered[last - last // 4]
    reach = np.maximum(ordered[-1] - high, low - ordered[0])
    return (high > low) & (reach / OUTLIER_RANGES > high - low)
