"""Learning from rows that are too many to copy: dense, sparse or memory-mapped, in minibatches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from robml.learners.core.arguments import check_flag, check_seed, generator
from robml.learners.core.base import MetricLearner
from robml.learners.core.offer import Traits
from robml.learners.core.optimizers import Solution
from robml.learners.core.sample import (
    column_scales,
    read_info,
    read_training,
    standardized,
    varying_columns,
    warn_of_outliers,
)
from robml.numerics import Array
from robml.numerics.column_scaling import Blocks
from robml.numerics.ordering import by_first_appearance, canonical_order
from robml.numerics.row_info import RowInfo, take
from robml.numerics.threads import map_in_order, single_threaded_blas
from robml.progress import printing_if

BATCH_ROWS = 1000
ROWS_PER_CLASS = 8  # at least, in a batch
STATISTICS_ENTRIES = 4_000_000
STATISTICS_ROWS = 5000
CHUNK_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class Stream:
    X: Any
    labels: Array  # classes, or a target's quantiles
    target: Array | None  # standardised
    info: RowInfo
    mean: Array  # zeros for sparse rows, which are scaled without centring
    inverse_scale: Array  # 0 for a constant column

    @classmethod
    def of(
        cls, X: Any, standardize: bool, rng: np.random.Generator, blocks: Blocks | None = None, **about: Any
    ) -> "Stream":
        n, p = X.shape
        if scipy.sparse.issparse(X):
            # A rare column's standard deviation is tiny, and dividing by it would make that column dominate.
            peak = np.zeros(p)
            for start in range(0, X.nnz, STATISTICS_ENTRIES):
                part = slice(start, start + STATISTICS_ENTRIES)
                np.maximum.at(peak, X.indices[part], np.abs(X.data[part]))
            mean = np.zeros(p)
            scale = peak if standardize else np.full(p, peak.max())
            varying = peak > 0
        else:
            some = X[np.sort(rng.choice(n, min(n, STATISTICS_ROWS), replace=False))].astype(np.float64)
            varying = varying_columns(some)
            mean = some.mean(axis=0)
            some -= mean
            scale = column_scales(some)
            warn_of_outliers(
                np.vstack([some, X.min(axis=0) - mean, X.max(axis=0) - mean]), np.full(p, np.inf), np.arange(p), None
            )
            # A column that is constant in the sample may still vary in a few rows, as a rare category does.
            for j in np.flatnonzero(~varying):
                if n > STATISTICS_ROWS and varying_columns(column := X[:, [j]].astype(np.float64))[0]:
                    varying[j] = True
                    scale[j] = np.ptp(column)
            if blocks is not None:
                scale = blocks.scales(scale * varying)
            scale = scale if standardize else np.full(p, np.sqrt(np.mean((scale * varying) ** 2)))
        if not varying.any():
            raise ValueError("all rows of X are identical, so no metric can tell the classes apart")
        return cls(X=X, mean=mean, inverse_scale=np.divide(1.0, scale, out=np.zeros(p), where=varying), **about)

    @property
    def is_sparse(self) -> bool:
        return scipy.sparse.issparse(self.X)

    def read(self, rows: Array) -> Any:
        """Read some rows, scaled, in single precision."""
        if len(rows) > CHUNK_ROWS and not self.is_sparse:
            return np.concatenate(list(map_in_order(self.read, np.array_split(rows, -(-len(rows) // CHUNK_ROWS)))))
        X = self.X[rows]
        if self.is_sparse:
            values = (X.data * self.inverse_scale[X.indices]).astype(np.float32)
            return scipy.sparse.csr_array((values, X.indices, X.indptr), X.shape)
        X = np.asarray(X)
        X -= self.mean.astype(X.dtype)
        X *= self.inverse_scale.astype(X.dtype)
        return X.astype(np.float32, copy=False)


class BatchDrawer:
    """Draws rows so that each has others of its class beside it, however many classes there are."""

    def __init__(self, labels: Array, rows: Array, rng: np.random.Generator) -> None:
        self.labels = labels
        self.rows = rows
        self.rng = rng

    @cached_property
    def _by_class(self) -> list[Array]:
        labels = self.labels[self.rows]
        ordered = self.rows[np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")]  # by radix
        return np.split(ordered, np.flatnonzero(np.diff(self.labels[ordered])) + 1)

    def __call__(self, size: int = BATCH_ROWS, per_class: int = ROWS_PER_CLASS) -> Array:
        if len(self.rows) <= size:
            return self.rows
        if len(self._by_class) * per_class <= size:
            return np.sort(self.rows[self.rng.choice(len(self.rows), size, replace=False)])
        # Small classes give all their rows, so more of them are taken.
        mean_size = np.mean(np.minimum(self._sizes, per_class))
        classes = self.rng.permutation(len(self._sizes))[: int(size / mean_size)]
        sizes = self._sizes[classes, None]
        # A run from a random start, in a random order of each class.
        places = (self.rng.integers(sizes) + np.arange(per_class)) % sizes
        places += (np.cumsum(self._sizes) - self._sizes)[classes, None]
        return np.sort(self._shuffled[places[np.arange(per_class) < sizes]])

    @cached_property
    def _sizes(self) -> Array:
        return np.array([len(members) for members in self._by_class])

    @cached_property
    def _shuffled(self) -> Array:
        return np.concatenate([self.rng.permutation(members) for members in self._by_class])


EXACT_ROWS = 3000
EXACT_ENTRIES = 60_000_000
# Sparse rows are made dense only below this many entries, where it costs nothing and gives the dense result.
TINY_ENTRIES = 250_000


class ScalableLearner(MetricLearner):
    random_state: Any
    verbose: bool
    traits = Traits(quotes_class_names=True, takes_large_input=True)

    def _check_arguments(self, n_features: int) -> None:
        check_seed(self.random_state)
        check_flag("verbose", bool(self.verbose) if isinstance(self.verbose, int) else self.verbose)

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        if n_rows <= EXACT_ROWS and n_rows * n_features <= EXACT_ENTRIES:
            return super()._floats_needed(n_rows, n_features) + 6.0 * n_rows**2
        return 8.0 * n_rows + 6.0 * n_features * (self.n_components or min(n_features, 256))

    def _streams(self, X: Any) -> bool:
        return scipy.sparse.issparse(X) or len(X) > EXACT_ROWS or X.size > EXACT_ENTRIES

    def _solve_stream(self, stream: Stream, rng: np.random.Generator) -> Solution:
        """L for the stream's scaled columns."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, groups: Any = None, times: Any = None) -> Self:
        """Learn the metric from rows and their classes or numeric target.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers. A long table is never copied: float32, sparse and memory-mapped rows stay as they are.
        y : array-like of shape (n_rows,)
            Labels of any one type, or numbers.
        groups : array-like of shape (n_rows,), optional
            A group's rows stay together wherever the fit holds rows out.
        times : array-like of shape (n_rows,), optional
            The rows that the fit holds out are then later than those that it learns from.

        Returns
        -------
        self
            The fitted learner.
        """
        self._forget()
        X, y = read_training(self, X, y, keep_format=True)
        if scipy.sparse.issparse(X) and X.shape[0] * X.shape[1] <= TINY_ENTRIES:
            X = X.toarray()
        info = read_info(len(y), groups, times)
        with printing_if(self.verbose):
            if self._streams(X):
                self._fit_stream(X, y, info)
            else:
                self._fit_rows(np.asarray(X, dtype=np.float64), y, info)
            self._describe(X)
        return self

    def _describe(self, X: Any) -> None:
        """Set the attributes that follow from the fitted map."""

    def _fit_stream(self, X: Any, y: Array, info: RowInfo) -> None:
        _, codes, target = self._read_y(y)
        self.check_setup(*X.shape)
        if isinstance(X, np.ndarray) and len(X) <= EXACT_ROWS and X.size <= EXACT_ENTRIES:
            order = canonical_order(X, codes)
            X = X[order.rows]
            target = take(target, order.rows)
            info = info.take(order.rows)
            labels = order.labels
        else:
            labels = by_first_appearance(codes)
        rng = generator(self.random_state)
        about = {
            "labels": labels,
            "target": None if target is None else standardized(target),
            "info": info,
        }
        with single_threaded_blas():
            stream = Stream.of(X, self.standardize, rng, self._blocks, **about)
            solution = self._solve_stream(stream, rng)
        self.mean_ = stream.mean
        self.scale_ = np.divide(1.0, stream.inverse_scale, out=np.ones(X.shape[1]), where=stream.inverse_scale > 0)
        L = solution.point * stream.inverse_scale
        self.components_ = np.pad(L, ((0, max((self.n_components or 0) - len(L), 0)), (0, 0)))
        self._record(solution)
