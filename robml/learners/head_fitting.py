"""Fitting a head on a learnt space: kernel ridge or k-NN, its settings, and its calibration."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from robml.evaluation.splitters import inner_folds
from robml.learners.gradient_outer_product import median_distance
from robml.learners.offer import Fold, offer_of
from robml.learners.progress import tell
from robml.learners.sample import column_scales, varying_columns
from robml.numerics import Array
from robml.numerics.ordering import canonical_order
from robml.numerics.threads import map_in_order, single_threaded_blas
from robml.predictors.calibration import Calibration
from robml.predictors.embedding import Embedding, distances
from robml.predictors.heads import KernelHead, KnnHead, WideKernelHead, Widening, kernel_values

HEADS = ("auto", "knn", "kernel")
# Each kernel with its bandwidth, in median distances.
KERNELS = (("laplace", 2.0), ("gaussian", 0.25), ("gaussian", 0.5), ("gaussian", 1.0), ("gaussian", 2.0))
RIDGES = 10.0 ** np.arange(-4, 1.1, 0.5)
NEIGHBORS = (1, 3, 5, 9, 15, 25)
SELECTION_ROWS = 1200
EXACT_ROWS = 5000
# Beyond EXACT_ROWS, Nyström's method: a fit on NYSTROM_CENTERS of at most NYSTROM_ROWS rows.
NYSTROM_CENTERS = 2000
NYSTROM_ROWS = 100_000
MAX_JUDGED_ROWS = 3000
MAX_AUTO_KERNEL_CLASSES = 200
MAX_WIDENED_ENTRIES = 10_000_000
N_FOLDS = 3

Embed = Callable[[Any], Array]


@dataclass(frozen=True, kw_only=True)
class HeadProblem:
    X: Any
    y: Array  # class codes, or a numeric target
    n_classes: int  # 0 for a numeric target
    groups: Array | None = None
    times: Array | None = None
    similarity: bool = False

    @property
    def strata(self) -> Array:
        return self.y if self.n_classes else np.zeros(len(self.y), dtype=np.int64)

    def outputs(self, rows: Array) -> Array:
        if not self.n_classes:
            return self.y[rows, None]
        return (self.y[rows, None] == np.arange(self.n_classes)).astype(np.float64)

    def some_of(self, values: Array | None, rows: Array) -> Array | None:
        return None if values is None else values[rows]


class Candidate(NamedTuple):
    make: Callable[[Array, Array], Any]  # a head, from points and the rows to fit on
    is_wide: bool = False  # whether its points are a Widening's


def fit_head(
    kind: str, problem: HeadProblem, estimator: Any, embed: Embed, refit: Callable[[Array], Embed], k: int | None = None
) -> KnnHead | KernelHead:
    """`embed` is the fitted estimator's map, and `refit(rows)` gives that of a new fit on those rows.

    A metric makes its own training rows look easy. So the calibration, k and the kind of head are judged on inner
    folds, by a metric that has not seen the held rows.
    """
    with single_threaded_blas():
        Z = embed(problem.X)
        order = np.arange(len(Z))
        if len(Z) <= EXACT_ROWS:
            order = canonical_order(
                np.column_stack([Z, problem.y]) if not problem.n_classes else Z, problem.strata
            ).rows
        folds = offer_of(estimator).folds or _folds(problem, order, embed, refit)
        folds = [fold._replace(held=fold.held[:: 1 + len(fold.held) // MAX_JUDGED_ROWS]) for fold in folds]
        tell("fitting the head")
        candidates = []
        if kind == "kernel" or (
            kind == "auto" and problem.n_classes <= MAX_AUTO_KERNEL_CLASSES and not problem.similarity
        ):
            candidates.append(Candidate(_kernel_maker(problem, Z, order)))
            if kind == "auto" and folds and _can_widen(problem, embed):
                wide = _widening(problem.X, embed)(problem.X)
                candidates.append(Candidate(_kernel_maker(problem, wide, order), is_wide=True))
        # On a short table the kernel head is nearly always the better, and so few rows cannot tell when it is not.
        if kind == "knn" or not candidates or (kind == "auto" and len(Z) > EXACT_ROWS):
            counts = [k] if k else NEIGHBORS if folds else [3]
            candidates += [Candidate(_knn_maker(problem, count)) for count in counts]
        best, calibration = _judged(candidates, problem, folds) if folds else (candidates[0], Calibration())
        if best.is_wide:
            widening = _widening(problem.X, embed)
            head = WideKernelHead(**vars(best.make(widening(problem.X), order)), widening=widening)
        else:
            head = best.make(Z, order)
        return replace(head, calibration=calibration) if problem.n_classes else head


def _judged(candidates: list[Candidate], problem: HeadProblem, folds: list[Fold]) -> tuple[Candidate, Calibration]:
    """The one with the least squared error on the held rows, once calibrated there."""
    outputs: list[list[Array]] = [[] for _ in candidates]
    for fold in folds:
        Z = fold.embed(problem.X)
        for candidate, parts in zip(candidates, outputs, strict=True):
            points = _widening(problem.X, fold.embed)(problem.X) if candidate.is_wide else Z
            parts.append(candidate.make(points, fold.train).outputs(points[fold.held]))
    held = np.concatenate([fold.held for fold in folds])
    calibrations = []
    losses = []
    for values in map(np.concatenate, outputs):
        calibrations.append(Calibration.fit(values, problem.y[held]) if problem.n_classes else Calibration())
        answers = calibrations[-1](values) if problem.n_classes else values
        losses.append(np.mean((answers - problem.outputs(held)) ** 2))
    best = int(np.argmin(losses))
    return candidates[best], calibrations[best]


def _can_widen(problem: HeadProblem, embed: Embed) -> bool:
    is_plain = isinstance(embed, Embedding) and not embed.normalize and isinstance(problem.X, np.ndarray)
    return is_plain and len(problem.y) <= EXACT_ROWS and problem.X.size <= MAX_WIDENED_ENTRIES


def _widening(X: Array, embed: Any) -> Widening:
    mean = (X / len(X)).sum(axis=0, dtype=np.float64)
    varying = varying_columns(X)
    spread = np.sqrt(embed(X).var(axis=0).sum() / max(varying.sum(), 1))
    return Widening(embedding=embed, mean=mean, scale=varying * spread / column_scales(X - mean))


def _kernel_maker(problem: HeadProblem, Z: Array, order: Array) -> Callable[[Array, Array], KernelHead]:
    setting = _best_kernel(problem, Z, order)
    return lambda points, rows: _kernel_head(problem, points, rows, *setting)


def _folds(problem: HeadProblem, order: Array, embed: Embed, refit: Callable[[Array], Embed]) -> list[Fold]:
    """On a long table one fold is enough, and the metric's own rows look no easier than others."""
    is_long = len(order) > EXACT_ROWS
    strata = np.argsort(np.argsort(np.unique(problem.strata[order], return_index=True)[1]))[
        np.unique(problem.strata[order], return_inverse=True)[1]
    ]
    groups, times = (problem.some_of(values, order) for values in (problem.groups, problem.times))
    n_folds = max(N_FOLDS, len(order) // MAX_JUDGED_ROWS) if is_long else N_FOLDS
    n_folds = min(n_folds, 10)
    parts = inner_folds(strata, groups, times, n_folds, np.random.default_rng(0))
    folds = []
    for train, held in parts[-1:] if is_long else parts:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the fit on all rows has given its own
                is_vast = len(order) > NYSTROM_ROWS // 2
                folds.append(Fold(order[train], order[held], embed if is_vast else refit(order[train])))
        except ValueError:
            continue  # too few rows or classes for this learner
    return folds


def _knn_maker(problem: HeadProblem, k: int) -> Callable[[Array, Array], KnnHead]:
    def make(Z: Array, rows: Array) -> KnnHead:
        points, y = (Z, problem.y) if len(rows) == len(Z) else (Z[rows], problem.y[rows])
        return KnnHead(points=points, y=y, k=k, n_classes=problem.n_classes, similarity=problem.similarity)

    return make


def _best_kernel(problem: HeadProblem, Z: Array, order: Array) -> tuple[str, float, float]:
    """The kernel, relative bandwidth and ridge with the least squared error on left-out rows, in closed form.

    With A = (K + λI)⁻¹ and α = AY, a block B that is left out has the residuals (A_BB)⁻¹·α_B. A block is one row,
    the groups of a fold, or the latest rows.
    """
    rng = np.random.default_rng(0)
    rows = order[np.sort(rng.permutation(len(order))[:SELECTION_ROWS])]
    blocks = None
    if problem.groups is not None or problem.times is not None:
        groups, times = (problem.some_of(values, rows) for values in (problem.groups, problem.times))
        parts = inner_folds(np.zeros(len(rows), dtype=np.int64), groups, times, N_FOLDS if groups is None else 10, rng)
        blocks = [held for _, held in parts] or None
        if times is not None and parts:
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


def _kernel_head(problem: HeadProblem, Z: Array, rows: Array, kernel: str, width: float, ridge: float) -> KernelHead:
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
