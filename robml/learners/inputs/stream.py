"""Training rows that are too many to copy: dense, sparse or memory-mapped, read a batch at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from robml.learners.inputs.sample import column_scales, varying_columns, warn_of_outliers
from robml.numerics import Array
from robml.numerics.column_blocks import Blocks
from robml.numerics.row_info import RowInfo
from robml.numerics.threads import map_in_order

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
