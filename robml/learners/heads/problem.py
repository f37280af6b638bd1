"""What a head is fitted on: the training rows, their points in the learnt space, and inner folds."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robml.evaluation.splitters import inner_folds
from robml.learners.adapter import embedding_of, fit_estimator
from robml.learners.offer import Fold, offer_of
from robml.numerics import Array
from robml.numerics.column_blocks import Blocks
from robml.numerics.ordering import by_first_appearance, canonical_order
from robml.numerics.row_info import NO_INFO, RowInfo
from robml.predictors.embedding import Embedding

N_FOLDS = 3
LONG_FOLDS = 5
MAX_FOLDS = 10
LONG_ROWS = 5000  # beyond this, one fold is enough
VAST_ROWS = 50_000  # the most that a metric is fitted on again, for that fold
MAX_JUDGED_ROWS = 3000


class Inner(NamedTuple):
    """Answers for some training rows, each from a fit that did not see it."""

    rows: Array
    answers: Array  # probabilities, or numbers


@dataclass(frozen=True, kw_only=True)
class Training:
    """Rows to fit on."""

    X: Any
    y: Array  # class codes, or a numeric target
    n_classes: int  # 0 for a numeric target
    labels: Array  # y as the learner is given it
    info: RowInfo = NO_INFO
    columns: Any = None  # their names
    blocks: Blocks | None = None

    def take(self, rows: Array | slice) -> "Training":
        return replace(self, X=self.X[rows], y=self.y[rows], labels=self.labels[rows], info=self.info.take(rows))

    def fit(self, estimator: Any) -> Any:
        if hasattr(estimator, "with_blocks"):
            estimator.with_blocks(self.blocks)
        return fit_estimator(estimator, self.X, self.labels, self.info, self.columns)

    def embedding(self, fitted: Any) -> Embedding:
        found = embedding_of(fitted, self.X, self.columns)
        assert found is not None
        return found

    def warn_if_unweighted(self, is_weighted: bool) -> None:
        if not is_weighted and self.info.weights is not None and np.ptp(self.info.weights) > 0:
            warnings.warn(
                "this fit ignores row weights; the default model heeds them, on dense rows and up to 100 classes",
                stacklevel=3,
            )

    @property
    def strata(self) -> Array:
        if self.n_classes:
            return self.y
        return np.zeros(len(self.y), dtype=np.int64)

    def outputs(self, rows: Array) -> Array:
        """The labels one-hot, or the target as a column."""
        if not self.n_classes:
            return self.y[rows, None]
        return (self.y[rows, None] == np.arange(self.n_classes)).astype(np.float64)

    def inner_splits(self, long_rows: int = LONG_ROWS) -> list[tuple[Array, Array]]:
        """Rows to fit on and rows to judge by. Past `long_rows` there is one such split."""
        n = len(self.y)
        n_folds = N_FOLDS if n <= long_rows else min(max(LONG_FOLDS, n // MAX_JUDGED_ROWS), MAX_FOLDS)
        splits = inner_folds(by_first_appearance(self.strata), self.info, n_folds, np.random.default_rng(0))
        splits = splits if n <= long_rows else splits[-1:]
        splits = [(train, self.judged(train, held)) for train, held in splits]
        return [(train, held[:: 1 + len(held) // (MAX_JUDGED_ROWS + 1)]) for train, held in splits if len(held)]

    def judged(self, train: Array, held: Array) -> Array:
        """The held rows whose class the fold has seen. The others' errors would flatten every probability."""
        return held[np.isin(self.strata[held], self.strata[train])]


@dataclass(frozen=True, kw_only=True)
class HeadProblem(Training):
    """Training rows, and the metric that was fitted on them."""

    metric: Any
    build: Callable[[], Any]  # another such metric, not yet fitted
    k: int | None = None  # of a k-NN head, if it is stated
    given_folds: list[Fold] | None = None  # one, whose metric is `metric` itself
    may_widen: bool = True  # whether the standardised columns may stand beside the learnt space
    inner: list[Inner] = field(default_factory=list)  # gains the chosen head's answers on the folds

    @cached_property
    def embed(self) -> Embedding:
        return self.given_folds[0].embed if self.given_folds else self.embedding(self.metric)

    @cached_property
    def points(self) -> Array:
        return self.embed(self.X)

    @cached_property
    def order(self) -> Array:
        """The rows in an order that depends on their values alone, unless the table is long."""
        if len(self.y) > LONG_ROWS:
            return np.arange(len(self.y))
        keys = self.points if self.n_classes else np.column_stack([self.points, self.y])
        return canonical_order(keys, self.strata).rows

    @cached_property
    def folds(self) -> list[Fold]:
        """Inner folds, each with a metric that has not seen its held rows, since its own rows look easy."""
        folds = self.given_folds or offer_of(self.metric).folds or self._refitted_folds()
        folds = [fold._replace(held=self.judged(fold.train, fold.held)) for fold in folds]
        return [fold for fold in folds if len(fold.held)]

    def _refitted_folds(self) -> list[Fold]:
        order = self.order
        labelled = Training(X=None, y=self.y[order], n_classes=self.n_classes, labels=order, info=self.info.take(order))
        folds = []
        for train, held in labelled.inner_splits():
            try:
                folds.append(Fold(order[train], order[held], self._refitted(order[train])))
            except ValueError:
                continue  # too few rows or classes for this learner
        return folds

    def _refitted(self, rows: Array) -> Embedding:
        part = self.take(at_most_rows(rows, VAST_ROWS))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the fit on all rows has given its own
            return part.embedding(part.fit(self.build()))


def at_most_rows(rows: Array, count: int) -> Array:
    """So many of the rows, at random and in their order."""
    if len(rows) <= count:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))]
