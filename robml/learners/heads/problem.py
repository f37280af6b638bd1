"""What a head is fitted on: the training rows, their points in the learnt space, and inner folds."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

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
MAX_FOLDS = 10
LONG_ROWS = 5000  # beyond this, one fold is enough
VAST_ROWS = 50_000  # beyond this, the metric's own rows look no easier than others
MAX_JUDGED_ROWS = 3000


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

    def take(self, rows: Array) -> "Training":
        return replace(self, X=self.X[rows], y=self.y[rows], labels=self.labels[rows], info=self.info.take(rows))

    def fit(self, estimator: Any) -> Any:
        if hasattr(estimator, "with_blocks"):
            estimator.with_blocks(self.blocks)
        return fit_estimator(estimator, self.X, self.labels, self.info, self.columns)

    def embedding(self, fitted: Any) -> Embedding:
        found = embedding_of(fitted, self.X, self.columns)
        assert found is not None
        return found


@dataclass(frozen=True, kw_only=True)
class HeadProblem(Training):
    """Training rows, and the metric that was fitted on them."""

    metric: Any
    build: Callable[[], Any]  # another such metric, not yet fitted
    k: int | None = None  # of a k-NN head, if it is stated

    @cached_property
    def embed(self) -> Embedding:
        return self.embedding(self.metric)

    @cached_property
    def points(self) -> Array:
        return self.embed(self.X)

    @property
    def strata(self) -> Array:
        if self.n_classes:
            return self.y
        return np.zeros(len(self.y), dtype=np.int64)

    @cached_property
    def order(self) -> Array:
        """The rows in an order that depends on their values alone, unless the table is long."""
        if len(self.y) > LONG_ROWS:
            return np.arange(len(self.y))
        keys = self.points if self.n_classes else np.column_stack([self.points, self.y])
        return canonical_order(keys, self.strata).rows

    def outputs(self, rows: Array) -> Array:
        """The labels one-hot, or the target as a column."""
        if not self.n_classes:
            return self.y[rows, None]
        return (self.y[rows, None] == np.arange(self.n_classes)).astype(np.float64)

    @cached_property
    def folds(self) -> list[Fold]:
        """Inner folds, each with a metric that has not seen its held rows, since its own rows look easy."""
        folds = offer_of(self.metric).folds or self._refitted_folds()
        return [fold._replace(held=fold.held[:: 1 + len(fold.held) // MAX_JUDGED_ROWS]) for fold in folds]

    def _refitted_folds(self) -> list[Fold]:
        order = self.order
        is_long = len(order) > LONG_ROWS
        n_folds = min(max(N_FOLDS, len(order) // MAX_JUDGED_ROWS), MAX_FOLDS)
        strata = by_first_appearance(self.strata[order])
        places = inner_folds(strata, self.info.take(order), n_folds, np.random.default_rng(0))
        if is_long:
            places = places[-1:]
        folds = []
        for train, held in places:
            try:
                folds.append(Fold(order[train], order[held], self._refitted(order[train])))
            except ValueError:
                continue  # too few rows or classes for this learner
        return folds

    def _refitted(self, rows: Array) -> Embedding:
        if len(self.y) > VAST_ROWS:
            return self.embed
        part = self.take(rows)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the fit on all rows has given its own
            return part.embedding(part.fit(self.build()))
