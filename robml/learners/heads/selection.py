"""Choosing a head, and calibrating it, on inner folds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robml.learners.heads.kernel_ridge import best_kernel, kernel_head
from robml.learners.heads.problem import LONG_ROWS, HeadProblem, Inner
from robml.learners.inputs.sample import column_scales, varying_columns
from robml.learners.offer import Fold
from robml.numerics import Array
from robml.numerics.search import Index
from robml.predictors.calibration import Calibration
from robml.predictors.embedding import Embedding
from robml.predictors.heads import Head, KnnHead, WideKernelHead, Widening
from robml.predictors.registry import HEADS
from robml.progress import log

NEIGHBORS = (1, 3, 5, 9, 15, 25)
MAX_AUTO_KERNEL_CLASSES = 200
MAX_WIDENED_ENTRIES = 10_000_000


class Contender(NamedTuple):
    make: Callable[[Array, Array], Any]  # a head, from points and the rows to fit on
    is_wide: bool = False  # whether its points are a Widening's
    is_local: bool = False  # whether it answers from the nearest rows alone


def fit_head(name: str, problem: HeadProblem) -> Head:
    """Fit the head of that name on a fitted metric."""
    log.info("fitting the head")
    if name == "auto":
        return _fit_auto(problem)
    return HEADS[name].fit(problem)


def fit_knn(problem: HeadProblem) -> Head:
    return _best(problem, _knn_contenders(problem))


def fit_kernel(problem: HeadProblem) -> Head:
    return _best(problem, [_kernel_contender(problem, problem.points)])


def _fit_auto(problem: HeadProblem) -> Head:
    if problem.n_classes > MAX_AUTO_KERNEL_CLASSES or problem.embed.similarity:
        return fit_knn(problem)
    contenders = [_kernel_contender(problem, problem.points)]
    if problem.may_widen and problem.folds and _can_widen(problem):
        wide = _widening(problem, problem.embed)(problem.X)
        contenders.append(_kernel_contender(problem, wide)._replace(is_wide=True))
    # On a short table the kernel head is nearly always the better, and so few rows cannot tell when it is not.
    if len(problem.y) > LONG_ROWS:
        contenders += _knn_contenders(problem)
    return _best(problem, contenders)


def _kernel_contender(problem: HeadProblem, Z: Array) -> Contender:
    setting = best_kernel(problem, Z)
    return Contender(lambda points, rows: kernel_head(problem, points, rows, *setting))


def _knn_contenders(problem: HeadProblem) -> list[Contender]:
    def make(k: int, Z: Array, rows: Array) -> KnnHead:
        some = slice(None) if len(rows) == len(Z) else rows
        similarity = problem.embed.similarity
        return KnnHead(points=Z[some], y=problem.y[some], k=k, n_classes=problem.n_classes, similarity=similarity)

    if problem.k or not problem.folds:
        return [Contender(partial(make, problem.k or 3))]
    return [Contender(partial(make, k), is_local=not problem.embed.similarity) for k in NEIGHBORS]


def _best(problem: HeadProblem, contenders: list[Contender]) -> Head:
    """The contender that does best on the folds, fitted on all rows."""
    best = contenders[0]
    calibration = Calibration()
    if problem.folds:
        best, calibration = _judged(problem, contenders)
    if best.is_wide:
        widening = _widening(problem, problem.embed)
        head = WideKernelHead(**vars(best.make(widening(problem.X), problem.order)), widening=widening)
    else:
        head = best.make(problem.points, problem.order)
    if problem.n_classes:
        return replace(head, calibration=calibration)
    return head


def _judged(problem: HeadProblem, contenders: list[Contender]) -> tuple[Contender, Calibration]:
    """The contender with the least squared error on the held rows, and its calibration there."""
    outputs: list[list[Array]] = [[] for _ in contenders]
    for fold in problem.folds:
        Z = problem.points if fold.embed is problem.embed else fold.embed(problem.X)
        near = _near_rows(Z, fold) if any(contender.is_local for contender in contenders) else fold.train
        for contender, parts in zip(contenders, outputs, strict=True):
            points = _widening(problem, fold.embed)(problem.X) if contender.is_wide else Z
            parts.append(contender.make(points, near if contender.is_local else fold.train).outputs(points[fold.held]))
    held = np.concatenate([fold.held for fold in problem.folds])
    calibrations = []
    answers = []
    losses = []
    for values in map(np.concatenate, outputs):
        calibration = Calibration()
        if problem.n_classes:
            calibration = Calibration.fit(values, problem.y[held])
            values = calibration(values)
        calibrations.append(calibration)
        answers.append(values if problem.n_classes else values[:, 0])
        losses.append(np.mean((values - problem.outputs(held)) ** 2))
    best = int(np.argmin(losses))
    problem.inner.append(Inner(held, answers[best]))
    return contenders[best], calibrations[best]


def _near_rows(Z: Array, fold: Fold) -> Array:
    """The training rows that are a held row's neighbours, so that one search of a long table serves every k."""
    if len(fold.train) < 2 * max(NEIGHBORS) * len(fold.held):
        return fold.train
    return fold.train[np.unique(Index(Z[fold.train]).nearest(Z[fold.held], max(NEIGHBORS))[0])]


def _can_widen(problem: HeadProblem) -> bool:
    is_plain = type(problem.embed) is Embedding and not problem.embed.normalize and isinstance(problem.X, np.ndarray)
    return is_plain and len(problem.y) <= LONG_ROWS and problem.X.size <= MAX_WIDENED_ENTRIES


def _widening(problem: HeadProblem, embed: Any) -> Widening:
    X = problem.X
    mean = (X / len(X)).sum(axis=0, dtype=np.float64)
    varying = varying_columns(X)
    scales = column_scales(X - mean)
    n_blocks = varying.sum()
    if problem.blocks is not None:
        scales = np.where(varying, problem.blocks.scales(scales * varying), 1.0)
        n_blocks = len(np.unique(problem.blocks.ids[varying]))
    spread = np.sqrt(embed(X).var(axis=0).sum() / max(n_blocks, 1))
    return Widening(embedding=embed, mean=mean, scale=varying * spread / scales)
