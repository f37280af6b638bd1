"""Fitting a metric with its head. The default is a process on binned columns, and rotations where they help."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from robml.learners.auto import AutoMetric, is_embedding
from robml.learners.evidence import EvidenceMetric
from robml.learners.heads.problem import VAST_ROWS, HeadProblem, Inner, Training, at_most_rows
from robml.learners.heads.process import learn, overfits, process_head
from robml.learners.heads.selection import fit_head
from robml.learners.heads.trial import gain_from_rotating
from robml.learners.inputs.arguments import generator
from robml.learners.inputs.sample import refuse_identical
from robml.learners.offer import Fold
from robml.learners.scalable import EXACT_ROWS
from robml.learners.solvers.process import LONG_ROWS, Process, usable_rows
from robml.numerics import Array
from robml.numerics.threads import single_threaded_blas
from robml.predictors.heads import Head
from robml.predictors.mixture import MixedHead
from robml.progress import log

LEAST_ROWS = 20
MAX_CLASSES = 100
MAX_COLUMNS = 20_000
MAX_COLUMNS_PER_ROW = 5  # beyond it the evidence has far more weights than the rows can settle
WORTH_TRYING = 0.02  # the gain in the trial from which the rotations are fitted
WORTH_TRYING_IF_LONG = 0.1  # with more rows than the trial has, the process closes most of a small gap
DECISIVE = 0.5  # the gain from which, on a long table, the process's head is not worth its cost
MANY_CLASSES = 6
EVEN_PRIOR = 1.0  # the shares' prior is Beta(1 + this, 1 + this)
LEAST_SHARE = 0.1
MAX_COPIED_ENTRIES = 20_000_000


class Learnt(NamedTuple):
    metric: Any
    head: Head
    inner: Inner | None = None
    is_weighted: bool = False  # whether the head heeds the rows' weights


def fit_with_head(name: str, training: Training, build: Callable[[], Any], k: int | None = None) -> Learnt:
    """Fit the metric that `build()` gives, and the head of that name on it."""
    metric = build()
    is_free = name == "auto" and k is None
    with single_threaded_blas():
        if is_free and isinstance(metric, AutoMetric) and _suits_process(training):
            return _fit_default(training, build)
        if is_free and isinstance(metric, EvidenceMetric):
            process = training.fit(metric).offer().process
            return _process_alone(metric, process, training, _seed(metric))
        problem = _problem(training, build, k)
        head = fit_head(name, problem)
    return Learnt(problem.metric, head, next(iter(problem.inner), None))


def _suits_process(training: Training) -> bool:
    X = training.X
    if not isinstance(X, np.ndarray) or training.n_classes > MAX_CLASSES or X.shape[1] > MAX_COLUMNS:
        return False
    if training.info.weights is not None:
        return True
    if X.shape[1] > MAX_COLUMNS_PER_ROW * len(X):
        return False
    return len(X) >= LEAST_ROWS and np.ptp(training.y) > 0 and not (training.n_classes and is_embedding(X))


def _seed(metric: Any) -> int:
    return int(generator(metric.random_state).integers(2**31))


def _problem(training: Training, build: Callable[[], Any], k: int | None = None) -> HeadProblem:
    metric = build()
    splits = []
    if isinstance(metric, AutoMetric) and len(training.y) > EXACT_ROWS:
        splits = training.inner_splits(EXACT_ROWS)
    train, held = splits[0] if splits else (np.arange(0), np.arange(0))
    if isinstance(training.X, np.ndarray):
        # Minibatches need no more rows than these, and a copy of them all would double the memory.
        train_part = at_most_rows(train, max(VAST_ROWS, MAX_COPIED_ENTRIES // training.X.shape[1]))
    else:
        train_part = train
    if not splits or len(np.unique(training.strata[train_part])) < len(np.unique(training.strata)):
        return HeadProblem(**vars(training), metric=training.fit(metric), build=build, k=k)
    # One fit, without the fold, serves both the fold and the model.
    part = training.take(train_part)
    fold = Fold(train, held, part.embedding(part.fit(metric)))
    return HeadProblem(**vars(training), metric=metric, build=build, k=k, given_folds=[fold])


def _process_alone(metric: Any, process: Process, training: Training, seed: int) -> Learnt:
    log.info("fitting the head")
    rows = usable_rows(training.X, training.y, bool(training.n_classes), training.info.weights)
    usable = training.take(rows)
    head, inner = process_head(process, usable, usable.inner_splits() if training.n_classes else [], seed)
    return Learnt(metric, head, inner._replace(rows=np.arange(len(training.y))[rows][inner.rows]), is_weighted=True)


def _fit_default(training: Training, build: Callable[[], Any]) -> Learnt:
    metric = build()
    refuse_identical(training.X)
    metric.check_setup(*training.X.shape)
    seed = _seed(metric)
    rows = usable_rows(training.X, training.y, bool(training.n_classes), training.info.weights)
    usable = training.take(rows)
    log.info("fitting the evidence metric")
    process = learn(usable, seed)
    gain = _gain_from_rotations(process, usable)
    is_long = len(usable.y) > LONG_ROWS
    if gain > (WORTH_TRYING_IF_LONG if is_long else WORTH_TRYING):
        learnt = _fit_both(None if is_long and DECISIVE < gain < math.inf else process, usable, build, seed)
        if learnt.inner is None:
            return learnt
        return learnt._replace(inner=learnt.inner._replace(rows=np.arange(len(training.y))[rows][learnt.inner.rows]))
    return _process_alone(
        metric._adopt(process, training.X, training.labels, training.columns), process, training, seed
    )


def _gain_from_rotations(process: Process, training: Training) -> float:
    """The trial's gain; infinite where it cannot judge: a process that overfits, or many classes on its few rows."""
    if training.info.weights is not None:
        return 0.0  # they take no weights
    if overfits(process, training):
        return math.inf
    if training.n_classes < MANY_CLASSES:
        return gain_from_rotating(process, training)
    if len(training.y) > LONG_ROWS and (gain := gain_from_rotating(process, training)) > DECISIVE:
        return gain
    return math.inf


def _fit_both(process: Process | None, training: Training, build: Callable[[], Any], seed: int) -> Learnt:
    # The process has the columns as they stand, so the other member need not.
    problem = replace(_problem(training, build), may_widen=False)
    rotated = fit_head("auto", problem)
    if process is None or not problem.inner:
        return Learnt(problem.metric, rotated, next(iter(problem.inner), None))
    splits = [(fold.train, fold.held) for fold in problem.folds]
    binned, (held, ours) = process_head(process, training, splits, seed)
    theirs = problem.inner[0].answers
    share = _best_share(ours, theirs, training.y[held])
    if share < LEAST_SHARE:
        return Learnt(problem.metric, rotated, Inner(held, theirs))
    if share > 1 - LEAST_SHARE:
        return Learnt(problem.metric, binned, Inner(held, ours))
    head = MixedHead(parts=[binned, rotated], shares=[share, 1 - share], embedding=problem.embed)
    return Learnt(problem.metric, head, Inner(held, share * ours + (1 - share) * theirs))


def _best_share(first: Array, second: Array, y: Array) -> float:
    """The first member's share in the mixture: its posterior mean, given the held rows' labels."""
    shares = np.linspace(0.01, 0.99, 99)
    if first.ndim == 2:
        first, second = (values[np.arange(len(y)), y] for values in (first, second))
        logs = np.log(second + shares[:, None] * (first - second) + 1e-12).sum(axis=1)
    else:
        errors = (second + shares[:, None] * (first - second) - y) / np.abs(y).max(initial=1e-300)
        logs = -0.5 * len(y) * np.log(np.mean(errors**2, axis=1) + 1e-30)
    logs += EVEN_PRIOR * np.log(shares * (1 - shares))
    return float(np.average(shares, weights=np.exp(logs - logs.max())))
