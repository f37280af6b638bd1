"""How much each column moves a row in the learnt space."""

from typing import Any

import numpy as np

from robml.numerics import Array

MAX_ENTRIES = 4_000_000


def column_importances(L: Array, X: Any) -> Array:
    """Mⱼⱼ times column j's variance, as a share of their sum. X holds the training rows, dense or sparse."""
    if isinstance(X, np.ndarray):
        some = X[:: max(1, min(X.size // MAX_ENTRIES, len(X) // 1000))].astype(np.float64)
        peak = np.maximum(np.abs(some).max(axis=0), 1e-300)  # so that no square overflows
        spread = (some / peak).std(axis=0) * peak
    else:
        some = X[:: max(1, X.nnz // MAX_ENTRIES)]
        spread = np.sqrt(np.maximum(np.ravel(some.multiply(some).mean(axis=0)) - np.ravel(some.mean(axis=0)) ** 2, 0.0))
    scaled = L * spread
    weights = np.einsum("ij,ij->j", scaled, scaled)
    return weights / weights.sum() if weights.any() else weights
