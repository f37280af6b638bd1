"""The base of learners that turn to minibatches when the rows are many, sparse, or embeddings."""

from typing import Any, Self

import numpy as np
import scipy.sparse

from robml.learners.base import MetricLearner
from robml.learners.inputs.arguments import check_flag, check_seed, generator
from robml.learners.inputs.sample import read_info, read_training, standardized
from robml.learners.inputs.stream import Stream
from robml.learners.offer import Traits
from robml.learners.solvers.solution import Solution
from robml.numerics import Array
from robml.numerics.ordering import by_first_appearance, canonical_order
from robml.numerics.row_info import RowInfo, take
from robml.numerics.threads import single_threaded_blas
from robml.progress import printing_if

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
