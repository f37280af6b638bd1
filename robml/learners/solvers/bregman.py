"""ITML's Bregman projections, compiled. Each adds a multiple of (Mv)(Mv)ᵀ to M."""

import numpy as np

from robml.numerics import Array
from robml.numerics.compiled import compiled

# Contradictory hard limits drive the multipliers to infinity; past this, M has no digits left.
DIVERGED = 1e9
BATCH = 12


@compiled
def project_until_settled(
    M: Array, vectors: Array, signs: Array, limits: Array, gamma: float, tol: float, max_iter: int
) -> tuple[int, float]:
    """Update M in place. Returns the sweeps made, and the multipliers' last relative change or NaN."""
    state = np.zeros((len(signs), 4))  # sign, limit, multiplier, 1/ξ
    for c in range(len(signs)):
        state[c, 0], state[c, 1], state[c, 3] = signs[c], limits[c], 1.0 / limits[c]
    change = np.inf
    for sweep in range(1, max_iter + 1):
        before = state[:, 2].copy()
        if not (_sweep(M, vectors, state, gamma) if len(M) <= 16 else _sweep_in_batches(M, vectors, state, gamma)):
            return sweep, np.nan
        size = np.sqrt(np.sum(before**2)) + np.sqrt(np.sum(state[:, 2] ** 2))
        change = np.sum(np.abs(state[:, 2] - before)) / max(size, 1e-300)
        if change < tol:
            return sweep, change
    return max_iter, change


@compiled
def _project(state: Array, c: int, length: float, gamma: float) -> float:
    """Move constraint c's multiplier, and return that multiple; NaN once the numbers have run away."""
    sign, limit, multiplier = state[c, 0], state[c, 1], state[c, 2]
    if not length > limit / DIVERGED**2 or multiplier * limit > DIVERGED:
        return np.nan
    step = min(multiplier, sign * (1.0 / length - state[c, 3]) / (1.0 + 1.0 / gamma))
    state[c, 2] -= step
    state[c, 3] += sign * step / gamma
    return sign * step / (1.0 - sign * step * length)


@compiled
def _sweep(M: Array, vectors: Array, state: Array, gamma: float) -> bool:
    image = np.empty(len(M))
    for c in range(len(vectors)):
        length = 0.0
        for i in range(len(M)):
            total = 0.0
            for j in range(len(M)):
                total += M[i, j] * vectors[c, j]
            image[i] = total
            length += total * vectors[c, i]
        weight = _project(state, c, length, gamma)
        if np.isnan(weight):
            return False
        for i in range(len(M) if weight != 0.0 else 0):
            for j in range(len(M)):
                M[i, j] += weight * image[i] * image[j]
    return True


@compiled
def _sweep_in_batches(M: Array, vectors: Array, state: Array, gamma: float) -> bool:
    """The same projections by matrix products: within a batch, M is M₀ + WᵀCW, with W = VM₀."""
    mix, update = np.empty(BATCH), np.empty_like(M)
    for start in range(0, len(vectors), BATCH):
        V = vectors[start : start + BATCH]
        W = V @ M
        gram, C = W @ V.T, np.zeros((len(V), len(V)))
        for c in range(len(V)):
            mix[c], length = 1.0, gram[c, c]
            for i in range(c):
                total = 0.0
                for j in range(c):
                    total += C[i, j] * gram[c, j]
                mix[i] = total
                length += total * gram[c, i]
            weight = _project(state, start + c, length, gamma)
            if np.isnan(weight):
                return False
            for i in range(c + 1):
                for j in range(c + 1):
                    C[i, j] += weight * mix[i] * mix[j]
        np.dot(W.T, C @ W, update)
        flat, added = M.reshape(-1), update.reshape(-1)
        for i in range(len(flat)):
            flat[i] += added[i]
    # Rounding leaves M slightly asymmetric, and the batches would amplify that.
    for i in range(len(M)):
        for j in range(i):
            M[i, j] = M[j, i] = (M[i, j] + M[j, i]) / 2
    return True
