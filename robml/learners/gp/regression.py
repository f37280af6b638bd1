"""A Gaussian process's mean for a numeric target: exact on a short table, and exact within cells on a long one.

References
----------
E. Snelson and Z. Ghahramani. Local and global sparse Gaussian process approximations. AISTATS, 2007.
N. Duan. Smearing estimate: a nonparametric retransformation method. JASA 78(383), 1983.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robml.learners.gp.process import Process, target_columns
from robml.numerics import Array
from robml.numerics.distances import distances
from robml.numerics.kernel_solve import inverse_factor, times_lower
from robml.numerics.row_info import RowInfo, take
from robml.numerics.threads import map_in_order
from robml.predictors.gaussian_process import CHUNK_ROWS, ProcessHead, Target, as_left, as_right, matern

EXACT_ROWS = 3000
CELL_ROWS = 800
SHARED_CENTERS = 300
MAX_ROWS = 100_000
MAX_ENTRIES = 60_000_000
CENTER_JITTER = 1e-4


class _Cell(NamedTuple):
    """With Λ = K − Q + noise on the cell's rows, where Q is the part of K that the shared centres explain."""

    features: Array  # Λ⁻¹Φ
    targets: Array  # Λ⁻¹Y
    diagonal: Array  # of Λ⁻¹


def regression_head(
    process: Process, X: Array, y: Array, info: RowInfo, rng: np.random.Generator
) -> tuple[ProcessHead, Array, Array]:
    """The head; the rows that it used; and each one's prediction from the others.

    The covariance is ΦΦᵀ + Λ. Φ holds the additive features and Nyström's, and Λ has a block for each cell.
    """
    kernel = process.kernel
    n_shared = SHARED_CENTERS if len(y) > EXACT_ROWS else 0
    width = n_shared + len(process.additive.sources) + 1
    rows = np.arange(len(y))
    if n_shared:
        rows = rng.permutation(rows)[: max(EXACT_ROWS, min(MAX_ROWS, MAX_ENTRIES // width))]
    Y, target = target_columns(y[rows])
    u = process.metric.softened(X[rows]).astype(np.float32)
    info = info.take(rows).with_unit_weights()
    anchors, cells = _cells(process.metric.code(u), rng)
    shared = as_left(process.metric.code(u[:n_shared]))
    whitening = np.float32(kernel.signal**0.5) * nystrom_factor(process.metric.code(u[:n_shared]))
    # With more features than rows, the additive part is cheaper as a kernel.
    is_wide = not n_shared and width > len(rows)

    def solved(members: Array) -> tuple[_Cell, Array, Array]:
        Z = process.metric.code(u[members])
        left = as_left(Z)
        nystrom = times_lower(whitening, matern(shared, as_right(Z))).T
        features = np.hstack([nystrom, process.additive.code(u[members]), np.ones((len(Z), 1), np.float32)])
        covariance = matern_in_chunks(left, as_right(Z))
        covariance *= np.float32(kernel.signal)
        if is_wide:
            covariance += features @ features.T
            features = features[:, :0]
        if n_shared:
            covariance -= nystrom @ nystrom.T
        kernel.add_noise(covariance, info.take(members))
        T = inverse_factor(covariance)
        whitened = times_lower(T, np.hstack([features, Y[members]], dtype=np.float32))
        solution = T.T @ whitened
        cell = _Cell(solution[:, : -Y.shape[1]], solution[:, -Y.shape[1] :], np.einsum("ij,ij->j", T, T))
        return cell, whitened.T @ whitened, nystrom

    parts = []
    moments = np.zeros(())
    for cell, gram, nystrom in map_in_order(solved, cells):
        parts.append((cell, nystrom))
        moments = moments + gram.astype(np.float64)
    n_features = len(moments) - Y.shape[1]
    # β = (I + ΦᵀΛ⁻¹Φ)⁻¹ΦᵀΛ⁻¹Y
    factor = inverse_factor(np.eye(n_features) + moments[:n_features, :n_features]) if n_features else np.eye(0)
    beta = factor.T @ (factor @ moments[:n_features, n_features:])

    def finished(part: tuple[_Cell, Array]) -> tuple[Array, Array]:
        cell, nystrom = part
        alpha = cell.targets - cell.features @ beta
        explained = times_lower(factor.astype(np.float32), cell.features.T)
        precisions = np.maximum(cell.diagonal - np.einsum("ij,ij->j", explained, explained), 1e-3 * cell.diagonal)
        on_shared = whitening.T @ (beta[:n_shared] - nystrom.T @ alpha)
        return np.vstack([on_shared, kernel.signal * alpha]), alpha / precisions[:, None]

    coefficients, residuals = zip(*map_in_order(finished, parts), strict=True)
    order = np.concatenate(cells)
    if is_wide:
        alpha = coefficients[0] / kernel.signal
        beta = np.vstack([process.additive.code(u).T @ alpha, alpha.sum(axis=0)])
    left_out = Y[order] - np.concatenate(residuals)
    target = _mixed(target, left_out, y[rows[order]], take(info.weights, order))
    head = ProcessHead(
        additive=process.additive,
        slopes=beta[n_shared:-1],
        offset=beta[-1],
        metric=process.metric,
        centers=np.vstack([u[:n_shared], u[order]]),
        n_shared=n_shared,
        anchors=anchors,
        coefficients=list(coefficients),
        target=target,
    )
    return head, rows[order], target(left_out)


def nystrom_factor(Z: Array) -> Array:
    """T, for which T·k(centres, x) are features whose inner products approximate the kernel."""
    if not len(Z):
        return np.empty((0, 0), np.float32)
    K = matern_in_chunks(as_left(Z), as_right(Z))
    K[np.diag_indices(len(K))] = 1 + CENTER_JITTER
    return inverse_factor(K)


def matern_in_chunks(left: Array, right: Array) -> Array:
    """The kernel, a few rows at a time, so that each pass over them stays in the cache."""
    K = np.empty((len(left), len(right)), left.dtype)
    for start in range(0, len(left), CHUNK_ROWS):
        K[start : start + CHUNK_ROWS] = matern(left[start : start + CHUNK_ROWS], right)
    return K


def _cells(Z: Array, rng: np.random.Generator) -> tuple[Array, list[Array]]:
    """Anchors, and the rows nearest each. The rows are halved along their widest direction until few enough."""
    if len(Z) <= EXACT_ROWS:
        return Z[:1], [np.arange(len(Z))]
    groups = [np.arange(len(Z))]
    anchors = []
    while groups:
        rows = groups.pop()
        mean = Z[rows[:2000]].mean(axis=0)
        n_cells = round(len(rows) / CELL_ROWS)
        if n_cells <= 1:
            anchors.append(mean)
            continue
        some = Z[rows[:2000]] - mean
        direction = rng.standard_normal(Z.shape[1]).astype(np.float32)
        for _ in range(8):
            direction = some.T @ (some @ direction)
            direction /= np.linalg.norm(direction) or 1.0
        order = np.argsort(Z[rows] @ direction, kind="stable")
        groups += [np.sort(rows[half]) for half in np.split(order, [len(rows) * (n_cells // 2) // n_cells])]
    used, nearest = np.unique(distances(Z, np.array(anchors)).argmin(axis=1), return_inverse=True)
    # Only copies of a few rows can crowd a cell, and a sample of those is enough.
    return np.array(anchors)[used], [np.flatnonzero(nearest == cell)[:EXACT_ROWS] for cell in range(len(used))]


def _mixed(target: Target, left_out: Array, y: Array, weights: Array | None) -> Target:
    """Mix the plain and the transformed fit in the shares that have the least left-out squared error."""
    if left_out.shape[1] == 1:
        return target
    y = y / target.unit
    weights = np.ones(len(y)) if weights is None else weights
    plain, logarithms = (left_out * target.scale + target.mean).T
    highest = float(np.log(1.5 * (y.max() + target.shift)))
    typical = np.exp(np.minimum(logarithms, highest))
    smearing = weights @ (y + target.shift) / (weights @ typical)
    gaps = smearing * typical - target.shift - plain
    share = np.clip((weights * gaps) @ (y - plain) / ((weights * gaps) @ gaps + 1e-300), 0, 1)
    return replace(target, smearing=float(smearing), share=float(share), highest=highest)
