"""The scale of columns: which are scaled together, which hold far values, and how much each moves a row.

References
----------
J. W. Johnson. A heuristic method for estimating the relative weight of predictor variables in multiple regression.
Multivariate Behavioral Research 35(1), 2000.
"""

from typing import Any, NamedTuple

import numpy as np

from robml.numerics import Array

# The variance of a fair coin. A rarer flag is not scaled up, or its few rows would lie far from all others.
LEAST_VARIANCE = 0.25


class Blocks(NamedTuple):
    """For each encoded column, its block and its role there."""

    ids: Array  # rising
    roles: Array  # "number", which stands alone; "indicator", of about unit size; or "component" of a vector

    @classmethod
    def of(cls, parts: list[tuple[str, int]]) -> "Blocks":
        """From each block's role and width."""
        roles, widths = zip(*parts, strict=True)
        return cls(np.repeat(np.arange(len(parts)), widths), np.repeat(np.array(roles, dtype=object), widths))

    def take(self, columns: Array) -> "Blocks":
        return Blocks(np.unique(self.ids[columns], return_inverse=True)[1], self.roles[columns])

    def with_numbers(self, count: int) -> "Blocks":
        """With so many more columns, each a number."""
        ids = np.append(self.ids, self.ids[-1] + 1 + np.arange(count))
        return Blocks(ids, np.append(self.roles, np.full(count, "number", dtype=object)))

    def scales(self, deviations: Array) -> Array:
        """From each column's standard deviation, the divisor that gives each block a total variance of at most 1."""
        is_shared = self.roles != "number"
        variances = np.bincount(self.ids, np.where(is_shared, deviations, 0.0) ** 2)[self.ids]
        variances = np.maximum(variances, np.where(self.roles == "indicator", LEAST_VARIANCE, 0.0))
        return np.where(is_shared & (variances > 0), np.sqrt(variances), deviations)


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


MAX_ENTRIES = 4_000_000
MAX_CORRELATED_COLUMNS = 1000


def column_importances(L: Array, X: Any) -> Array:
    """Each column's share of the mapped rows' variance. X holds the training rows, dense or sparse.

    It is Mⱼⱼ times the column's variance. Correlated columns can get large weights that cancel, so where the rows
    are enough to tell their correlations R, it is at most Johnson's relative weight: the diagonal of R^½·M·R^½ in
    standardised columns.
    """
    if isinstance(X, np.ndarray):
        some = X[:: max(1, min(X.size // MAX_ENTRIES, len(X) // 1000))].astype(np.float64)
        peak = np.maximum(np.abs(some).max(axis=0), 1e-300)  # so that no square overflows
        some /= peak
        scaled = L * (some.std(axis=0) * peak)
        weights = np.sum(scaled**2, axis=0)
        used = np.flatnonzero(weights)
        mixes_columns = np.count_nonzero(scaled, axis=1).max(initial=0) > 1
        if mixes_columns and 1 < len(used) <= min(len(some) / 2, MAX_CORRELATED_COLUMNS):
            values, axes = np.linalg.eigh(np.corrcoef(some[:, used], rowvar=False))
            root = (axes * np.sqrt(np.maximum(values, 0.0))) @ axes.T
            weights[used] = np.minimum(weights[used], np.sum((scaled[:, used] @ root) ** 2, axis=0))
    else:
        some = X[:: max(1, X.nnz // MAX_ENTRIES)]
        variances = np.ravel(some.multiply(some).mean(axis=0)) - np.ravel(some.mean(axis=0)) ** 2
        weights = np.einsum("ij,ij->j", L, L) * np.maximum(variances, 0.0)
    return weights / weights.sum() if weights.any() else weights


def without_far_values(y: Array) -> Array:
    """The values, with any that stands ten times as far from the median as all the others moved in to the next.

    At most one in a hundred is moved. A heavy tail has no such gap, and keeps its values.
    """
    median = np.median(y)
    gaps = np.sort(np.abs(y - median))[::-1][: 2 + len(y) // 100]
    breaks = np.flatnonzero((gaps[:-1] / 10 > gaps[1:]) & (gaps[1:] > 0))
    if not breaks.size:
        return y
    reach = gaps[breaks[-1] + 1]
    return np.clip(y, median - reach, median + reach)
