"""How much each column moves a row in the learnt space.

References
----------
J. W. Johnson. A heuristic method for estimating the relative weight of predictor variables in multiple regression.
Multivariate Behavioral Research 35(1), 2000.
"""

from typing import Any

import numpy as np

from robml.numerics import Array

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
