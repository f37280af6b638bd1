"""The papers' datasets: robml beside metric-learn, mlpack and scikit-learn."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from benchmarks.tools import DATASETS, alone, as_good, knn_error, lmnn_objective, split_of, timed, verdict
from robml import ITML, LMNN, SparseMetric
from robml.api import make_plan
from robml.evaluation.splitters import Rows
from robml.fitting.split import Parts
from robml.learners.peers import metric_learn
from robml.numerics import Array

CASES = list(itertools.product(DATASETS, (0, 50, 500)))


def mlpack_lmnn(train: Rows) -> Array:
    import mlpack

    return mlpack.lmnn(input_=train.X.copy(), labels=train.y.copy(), k=3, optimizer="lbfgs")["output"].T


@cache
def _metric_learn_lmnn(name: str, noise_dim: int) -> tuple[float, Array]:
    seconds, peer = timed(metric_learn.LMNN(n_neighbors=3, random_state=0).fit, *split_of(name, noise_dim).train)
    return seconds, peer.components_


def _metric_learn_itml(ours: ITML, train: Rows, columns: Any = slice(None)) -> tuple[float, Array]:
    signs = np.where(train.y[ours.pairs_[:, 0]] == train.y[ours.pairs_[:, 1]], 1, -1)
    peer = metric_learn.ITML(max_iter=ours.max_iter, tol=ours.tol)
    seconds, _ = timed(peer.fit, train.X[:, columns][ours.pairs_], signs, bounds=ours.bounds_)
    return seconds, peer.components_


def _compare(
    name: str, dim: int, parts: Parts, fits: list[tuple[float, Array]], objective: Callable[[Array], float]
) -> list[tuple[float, bool]]:
    """Print one case, our fit first. For each peer: its time over ours, and whether our objective is as good."""
    rows = [(seconds, objective(L), knn_error(L, parts.train, parts.test)) for seconds, L in fits]
    (our_seconds, our_value, _), *peers = rows
    outcomes = [(seconds / our_seconds, as_good(our_value, value)) for seconds, value, _ in peers]
    cells = " | ".join(f"{seconds:7.3f} {value:8.4f} {error:.3f}" for seconds, value, error in rows)
    print(f"{name:10} {dim:3}  {cells}  ", *(f"{ratio:5.1f}×" for ratio, _ in outcomes), flush=True)
    return outcomes


def _mean_verdict(peer: str, outcomes: Sequence[tuple[float, bool]], target: float) -> None:
    ratios, good = zip(*outcomes, strict=True)
    verdict(f"against {peer}, geometric mean", statistics.geometric_mean(ratios), target, all(good))


def lmnn() -> None:
    """seconds, objective and test error of robml | metric-learn | mlpack"""
    LMNN().fit(*split_of("iris", 50).train)  # compiles, in both precisions
    outcomes = []
    for name, dim in CASES:
        parts = split_of(name, dim)
        seconds, ours = timed(LMNN(standardize=False).fit, *parts.train)
        fits = [(seconds, ours.components_), _metric_learn_lmnn(name, dim), timed(mlpack_lmnn, parts.train)]
        outcomes.append(_compare(name, dim, parts, fits, partial(lmnn_objective, train=parts.train)))
    learn, pack = zip(*outcomes, strict=True)
    _mean_verdict("metric-learn", learn, 200)
    _mean_verdict("mlpack", pack, 30)
    verdict("against mlpack, worst case", min(ratio for ratio, _ in pack), 2, all(good for _, good in pack))


def _itml_objective(L: Array, ours: ITML, train: Rows) -> float:
    first, second = ours.pairs_.T
    similar = train.y[first] == train.y[second]
    ratios = np.sum(((train.X[first] - train.X[second]) @ L.T) ** 2, axis=1) / np.where(similar, *ours.bounds_)
    broken = ratios[(ratios > 1) == similar]
    return float(np.sum(L * L) - 2 * np.linalg.slogdet(L)[1] - len(L) + np.sum(broken - np.log(broken) - 1))


def itml() -> None:
    """the same pairs, limits and tolerance; seconds, objective and test error of robml | metric-learn"""
    ITML().fit(*split_of("iris", 0).train)
    outcomes = []
    for name, dim in CASES:
        parts = split_of(name, dim)
        seconds, ours = timed(ITML(standardize=False).fit, *parts.train)
        fits = [(seconds, ours.components_), _metric_learn_itml(ours, parts.train)]
        outcomes += _compare(name, dim, parts, fits, partial(_itml_objective, ours=ours, train=parts.train))
    _mean_verdict("metric-learn", outcomes, 20)


def one_split() -> None:
    """every LMNN and ITML fit of one split of iris_noise; metric-learn has no penalty, so it fits without one"""
    plan = make_plan("iris_noise", ["splits.repeats=1"])
    recipes = plan.setup().shared.recipes
    ours = 0.0
    theirs = 0.0
    good = True
    for task in plan.tasks():
        recipe = recipes[task.arguments[1]]
        dim = task.labels["noise_dim"]
        if recipe.algorithm not in ("lmnn", "itml"):
            continue
        train = split_of("iris", dim).train
        for choice in recipe.candidates():
            seconds, fit = timed(recipe.build(choice, 0).fit, *train)
            ours += seconds
        if recipe.algorithm == "lmnn":
            seconds, L = _metric_learn_lmnn("iris", dim)
            good &= bool(recipe.tune) or as_good(lmnn_objective(fit.components_, train), lmnn_objective(L, train))
        else:
            # metric-learn refuses a singular prior, so it gets the prior's one column.
            seconds = _metric_learn_itml(fit, train, fit.components_.any(axis=0))[0]
        theirs += seconds * task.fits
    print(f"robml {ours:.2f} s, metric-learn {theirs:.0f} s")
    verdict("against metric-learn", theirs / ours, 50, good)


def _wide_sparse_fit() -> float:
    return timed(SparseMetric().fit, *split_of("ionosphere", 10_000).train)[0]


def sparse() -> None:
    """500 noise columns, standardised, means of five splits; seconds and test error of SparseMetric | NCA"""
    SparseMetric().fit(*split_of("iris", 0).train)
    for name in DATASETS:
        rows = []
        for split in range(5):
            parts = split_of(name, 500, split)
            mean = parts.train.X.mean(axis=0)
            scale = parts.train.X.std(axis=0) + 1e-300
            train, test = (Rows((rows.X - mean) / scale, rows.y) for rows in (parts.train, parts.test))
            fits = [timed(learner.fit, *train) for learner in (SparseMetric(), NeighborhoodComponentsAnalysis())]
            rows.append([(seconds, knn_error(fit.components_, train, test)) for seconds, fit in fits])
        ours, theirs = np.mean(rows, axis=0)
        print(f"{name:10}  {ours[0]:.3f} {ours[1]:.3f} | {theirs[0]:.3f} {theirs[1]:.3f}")
        verdict(f"{name} against NCA", theirs[0] / ours[0], 1, ours[1] < theirs[1])
    seconds, megabytes = alone(_wide_sparse_fit)
    print(f"ionosphere with 10,000 noise columns: {seconds:.1f} s, {megabytes:.0f} MB")
