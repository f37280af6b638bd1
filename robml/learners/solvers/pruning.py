"""Turn the faint entries of a nearly optimal M into exact zeros, and keep it positive semidefinite."""

from collections.abc import Callable

import numpy as np

from robml.learners.solvers.span import factor
from robml.numerics import Array

# Relative sizes below which an entry of M is tried at zero.
THRESHOLDS = (1e-1, 3e-2, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)


def prune(
    L: Array, unneeded: Array, spreads: Array, objective: Callable[[Array, Array], float], allowance: float
) -> tuple[Array, float]:
    """Zero the faintest columns, then the faintest `unneeded` entries, and return M with its objective.

    Each step takes the highest threshold that raises the objective by no more than `allowance`, relatively.
    """
    M = L.T @ L
    value = objective(M, L)
    sizes = np.abs(M) * np.sqrt(np.outer(spreads, spreads))
    sizes /= max(sizes.max(), 1e-300)
    for threshold in THRESHOLDS:
        narrow = L * (sizes.diagonal() > threshold**2)
        if (found := objective(narrow.T @ narrow, narrow)) <= value * (1.0 + allowance):
            M = narrow.T @ narrow
            value = found
            break
    for threshold in (1.0, *THRESHOLDS):
        zero = unneeded & (sizes <= threshold)
        if not M[zero].any():
            break
        sparse, root = _with_zeros(M, zero)
        if (found := objective(sparse, root)) <= value * (1.0 + allowance):
            return sparse, found
    return M, value


def _with_zeros(M: Array, zero: Array) -> tuple[Array, Array]:
    """M with those entries at 0 and its diagonal raised just enough to stay semidefinite, and its factor."""
    used = np.flatnonzero(~zero.diagonal() & (M.diagonal() > 0))
    sparse = np.zeros_like(M)
    L = np.zeros((max(len(used), 1), len(M)))
    if used.size:
        block = np.where(zero | zero.T, 0.0, M)[np.ix_(used, used)]
        root = np.sqrt(block.diagonal())
        values, vectors = np.linalg.eigh(block / np.outer(root, root))
        negative = (vectors * root[:, None]) * np.sqrt(np.maximum(-values, 0.0))
        # Either raise suffices: a multiple of the diagonal, or diagonal dominance over the negative part.
        raises = (max(-values[0], 0.0) * root**2, np.abs(negative @ negative.T).sum(axis=1))
        block += np.diag(min(raises, key=np.sum))
        sparse[np.ix_(used, used)] = block
        part = factor(block / np.outer(root, root)) * root
        L = L[: len(part)]
        L[:, used] = part
    return sparse, L
