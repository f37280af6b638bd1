"""A Gaussian process's mean under Gaussian noise: exact on a short table, and exact within cells on a long one.

References
----------
E. Snelson and Z. Ghahramani. Local and global sparse Gaussian process approximations. AISTATS, 2007.
"""

from typing import NamedTuple

import numpy as np

from robml.learners.gp.process import Process
from robml.numerics import Array
from robml.numerics.distances import distances
from robml.numerics.kernel_solve import inverse_factor, times_lower
from robml.numerics.row_info import RowInfo
from robml.numerics.threads import map_in_order
from robml.predictors.gaussian_process import CHUNK_ROWS, ProcessHead, as_left, as_right, matern

EXACT_ROWS = 3000  # beyond it, the n³ of one solve outweighs what cells lose
CELL_ROWS = 800
SHARED_CENTERS = 300  # which carry what is smooth from one cell to the next
MAX_ENTRIES = 60_000_000  # of the rows' features, which are all held at once
CENTER_JITTER = 1e-4


class Solved(NamedTuple):
    head: ProcessHead
    rows: Array  # that it used
    left_out: Array  # for each of those, the answer from the others


class _Cell(NamedTuple):
    """With Λ = K − Q + noise on the cell's rows, where Q is the part of K that the shared centres explain."""

    features: Array  # Λ⁻¹Φ
    targets: Array  # Λ⁻¹Y
    diagonal: Array  # of Λ⁻¹


def solved_rows(process: Process, n_rows: int, rng: np.random.Generator) -> Array:
    """The rows to solve on: all of them; or on a long table, in random order, as many as fit."""
    if n_rows <= EXACT_ROWS:
        return np.arange(n_rows)
    return rng.permutation(n_rows)[: max(EXACT_ROWS, MAX_ENTRIES // (CELL_ROWS + len(process.additive.sources)))]


def solve(process: Process, X: Array, rows: Array, Y: Array, info: RowInfo, rng: np.random.Generator) -> Solved:
    """The mean, given the outputs Y at those rows of X. Y and `info` are of those rows, as the result's rows are.

    The covariance is ΦΦᵀ + Λ. Φ holds the additive features and Nyström's, and Λ has a block for each cell.
    """
    kernel = process.kernel
    n_shared = SHARED_CENTERS if len(rows) > EXACT_ROWS else 0
    width = n_shared + len(process.additive.sources) + 1
    u = process.metric.softened(X[rows]).astype(np.float32)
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
    head = ProcessHead(
        additive=process.additive,
        slopes=beta[n_shared:-1],
        offset=beta[-1],
        metric=process.metric,
        centers=np.vstack([u[:n_shared], u[order]]),
        n_shared=n_shared,
        anchors=anchors,
        coefficients=list(coefficients),
    )
    return Solved(head, order, left_out)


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
