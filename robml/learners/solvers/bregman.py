"""ITML's Bregman projections, compiled. Each adds a multiple of (Mv)(Mv)ᵀ to M."""

import numpy as np

from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined

# Contradictory hard limits drive the multipliers to infinity; past this, M has no digits left.
DIVERGED = 1e9
BATCH = 4
# Rows are padded with zeros to a multiple of this, which spares the vector loops their scalar ends.
LANES = 4


def project_until_settled(
    vectors: Array, signs: Array, limits: Array, gamma: float, tol: float, max_iter: int
) -> tuple[Array, int, float]:
    """From the identity. Returns M, the sweeps made, and the multipliers' last relative change or NaN."""
    count, size = vectors.shape
    # Zero vectors fill the last batch, and one more that only applies it.
    padded = np.zeros((count + 2 * BATCH, size + -size % LANES))
    padded[:count, :size] = vectors
    M = np.eye(size, padded.shape[1])
    state = np.column_stack([signs, limits, np.zeros(count), 1.0 / limits])  # sign, limit, multiplier, 1/ξ
    n_iter, change = _sweep_until_settled(M, padded, state, gamma, tol, max_iter)
    return (M[:, :size] + M[:, :size].T) / 2, n_iter, change


@compiled
def _sweep_until_settled(
    M: Array, vectors: Array, state: Array, gamma: float, tol: float, max_iter: int
) -> tuple[int, float]:
    change = np.inf
    for sweep in range(1, max_iter + 1):
        before = state[:, 2].copy()
        if not _sweep(M, vectors, state, gamma):
            return sweep, np.nan
        size = np.sqrt(np.sum(before**2)) + np.sqrt(np.sum(state[:, 2] ** 2))
        change = np.sum(np.abs(state[:, 2] - before)) / max(size, 1e-300)
        if change < tol:
            return sweep, change
    return max_iter, change


@inlined
def _project(state: Array, c: int, length: float, gamma: float) -> float:
    """Move constraint c's multiplier, and return that multiple; NaN once the numbers have run away."""
    sign, limit, multiplier = state[c, 0], state[c, 1], state[c, 2]
    if not length > limit / DIVERGED**2 or multiplier * limit > DIVERGED:
        return np.nan
    step = min(multiplier, sign * (1.0 / length - state[c, 3]) / (1.0 + 1.0 / gamma))
    state[c, 2] -= step
    state[c, 3] += sign * step / gamma
    return sign * step / (1.0 - sign * step * length)


@inlined
def _sweep(M: Array, vectors: Array, state: Array, gamma: float) -> bool:
    """Project onto every constraint in turn. Each pass over M applies one batch and multiplies the next."""
    images, pending, weights = np.zeros((BATCH, M.shape[1])), np.zeros((BATCH, M.shape[1])), np.zeros(BATCH)
    for start in range(0, len(state) + BATCH, BATCH):
        _update_and_multiply(M, weights, pending, vectors[start : start + BATCH], images)
        weights[:] = 0.0
        for c in range(min(BATCH, len(state) - start)):
            image, vector = images[c], vectors[start + c]
            # M does not yet hold this batch's earlier projections.
            for earlier in range(c):
                share = weights[earlier] * _dot(images[earlier], vector)
                for j in range(len(image)):
                    image[j] += share * images[earlier, j]
            weights[c] = _project(state, start + c, _dot(image, vector), gamma)
            if np.isnan(weights[c]):
                return False
        images, pending = pending, images
    return True


@inlined
def _update_and_multiply(M: Array, weights: Array, U: Array, V: Array, images: Array) -> None:
    """M += Σ weight·uuᵀ, then images = VM. Written out for a batch of four, so that the sums stay in registers."""
    u0, u1, u2, u3, v0, v1, v2, v3 = U[0], U[1], U[2], U[3], V[0], V[1], V[2], V[3]
    for i in range(len(M)):
        row, t0, t1, t2, t3 = M[i], 0.0, 0.0, 0.0, 0.0
        a0, a1, a2, a3 = weights[0] * u0[i], weights[1] * u1[i], weights[2] * u2[i], weights[3] * u3[i]
        for j in range(len(row)):
            entry = row[j] + (a0 * u0[j] + a1 * u1[j] + a2 * u2[j] + a3 * u3[j])
            row[j] = entry
            t0, t1, t2, t3 = t0 + entry * v0[j], t1 + entry * v1[j], t2 + entry * v2[j], t3 + entry * v3[j]
        images[0, i], images[1, i], images[2, i], images[3, i] = t0, t1, t2, t3


@inlined
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total
