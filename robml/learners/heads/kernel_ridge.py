"""Kernel ridge regression on a learnt space: its settings by left-out error, and its fit."""

import numpy as np
import scipy.linalg

from robml.evaluation.splitters import inner_folds
from robml.learners.heads.problem import N_FOLDS, HeadProblem
from robml.numerics import Array
from robml.numerics.threads import map_in_order
from robml.predictors.embedding import distances, median_distance
from robml.predictors.heads import KernelHead, kernel_values

# Each kernel with its bandwidth, in median distances.
KERNELS = (("laplace", 2.0), ("gaussian", 0.25), ("gaussian", 0.5), ("gaussian", 1.0), ("gaussian", 2.0))
RIDGES = 10.0 ** np.arange(-4, 1.1, 0.5)
SELECTION_ROWS = 1200
EXACT_ROWS = 5000
# Beyond EXACT_ROWS, Nyström's method: a fit on NYSTROM_CENTERS of at most NYSTROM_ROWS rows.
NYSTROM_CENTERS = 2000
NYSTROM_ROWS = 100_000


def best_kernel(problem: HeadProblem, Z: Array) -> tuple[str, float, float]:
    """The kernel, relative bandwidth and ridge with the least squared error on left-out rows, in closed form.

    With A = (K + λI)⁻¹ and α = AY, a block B that is left out has the residuals (A_BB)⁻¹·α_B. A block is one row,
    the groups of a fold, or the latest rows.
    """
    rng = np.random.default_rng(0)
    rows = problem.order[np.sort(rng.permutation(len(Z))[:SELECTION_ROWS])]
    blocks = None
    if problem.info.is_structured:
        info = problem.info.take(rows)
        parts = inner_folds(np.zeros(len(rows), dtype=np.int64), info, N_FOLDS if info.groups is None else 10, rng)
        blocks = [held for _, held in parts] or None
        if info.times is not None and parts:
            train, held = parts[-1]
            rows = rows[np.concatenate([train, held])]
            blocks = [np.arange(len(train), len(rows))]
    points = Z[rows].astype(np.float64) - Z[rows].mean(axis=0)
    Y = problem.outputs(rows)
    Y = Y - Y.mean(axis=0)
    squares = distances(points, points)
    median = median_distance(squares)

    def errors(setting: tuple[str, float]) -> list[float]:
        values, axes = scipy.linalg.eigh(kernel_values(squares, setting[0], setting[1] * median), driver="evd")
        turned = axes.T @ Y
        found = []
        for ridge in RIDGES:
            inverse = 1 / (np.maximum(values, 0) + ridge)
            alpha = axes @ (turned * inverse[:, None])
            if blocks is None:
                residuals = alpha / (axes**2 @ inverse)[:, None]
            else:
                residuals = np.vstack(
                    [np.linalg.solve((axes[block] * inverse) @ axes[block].T, alpha[block]) for block in blocks]
                )
            found.append(float(np.mean(residuals**2)))
        return found

    table = np.array(list(map_in_order(errors, KERNELS)))
    kernel, ridge = np.unravel_index(np.argmin(table), table.shape)
    return *KERNELS[kernel], float(RIDGES[ridge])


def kernel_head(problem: HeadProblem, Z: Array, rows: Array, kernel: str, width: float, ridge: float) -> KernelHead:
    rng = np.random.default_rng(0)
    if len(rows) > EXACT_ROWS:
        rows = rng.permutation(rows)[:NYSTROM_ROWS]
    points = Z[rows].astype(np.float64)
    origin = points.mean(axis=0)
    points -= origin
    centers = points if len(rows) <= EXACT_ROWS else points[:NYSTROM_CENTERS].copy()
    squares = distances(centers, centers)
    bandwidth = width * median_distance(squares)
    K = kernel_values(squares, kernel, bandwidth)
    offset = (
        np.bincount(problem.y[rows], minlength=problem.n_classes) / len(rows)
        if problem.n_classes
        else problem.y[rows].mean(keepdims=True)
    )
    if centers is points:
        right = problem.outputs(rows) - offset
        K[np.diag_indices(len(K))] += ridge
    else:
        # The normal equations (CᵀC + λK)α = CᵀY, for the kernel C between the rows and the centres.
        def sums(part: slice) -> tuple[Array, Array]:
            C = kernel_values(distances(points[part], centers), kernel, bandwidth)
            return C.T @ C, C.T @ (problem.outputs(rows[part]) - offset)

        K *= ridge
        right = np.zeros((len(K), len(offset)))
        for gram, moments in map_in_order(sums, [slice(start, start + 2000) for start in range(0, len(rows), 2000)]):
            K += gram
            right += moments
        K[np.diag_indices(len(K))] += 1e-11 * np.trace(K)
    coefficients = scipy.linalg.cho_solve(scipy.linalg.cho_factor(K.T, overwrite_a=True, check_finite=False), right)
    return KernelHead(
        origin=origin,
        centers=centers,
        coefficients=coefficients,
        offset=offset,
        kernel=kernel,
        bandwidth=bandwidth,
        ridge=ridge,
    )
