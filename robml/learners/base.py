"""What every metric learner shares: `fit` produces L, and everything else follows from it."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted

from robml.learners.arguments import check_count, check_flag, check_number
from robml.learners.sample import Sample, prepare, read_labelled, read_rows
from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array
from robml.numerics.memory import require_memory
from robml.numerics.threads import single_threaded_blas


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Subclasses check their arguments in `_check_arguments` and find L in `_solve`."""

    standardize: bool

    def _check_arguments(self, n_features: int) -> None:
        """Raise ValueError for a bad argument."""

    def _solve(self, sample: Sample) -> Solution:
        """L for the sample's used, scaled columns."""
        raise NotImplementedError

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        return 6.0 * n_rows * n_features + 30.0 * min(n_rows, n_features) ** 2

    def _keeps_constant_columns(self) -> bool:
        return not self.standardize

    def _n_outputs(self, n_rows: int, n_features: int) -> int:
        """L is padded with zero rows up to this many, so that the output's width is predictable."""
        return min(n_rows, n_features)

    def check_setup(self, n_rows: int, n_features: int) -> None:
        """Raise ValueError if the arguments are bad, or a fit of this size cannot fit in memory."""
        check_flag("standardize", self.standardize)
        if hasattr(self, "max_iter"):
            check_count("max_iter", self.max_iter)
            check_number("tol", self.tol, strict=True)
        self._check_arguments(n_features)
        what = f"{type(self).__name__} on {n_rows:,} rows and {n_features:,} columns"
        require_memory(self._floats_needed(n_rows, n_features), what, "use less data, or SparseMetric")

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metric from rows X and their classes y."""
        for stale in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, stale)
        X, self.classes_, codes = read_labelled(self, X, y)
        self.check_setup(*X.shape)
        names = getattr(self, "feature_names_in_", None)
        with single_threaded_blas():
            sample = prepare(X, self.classes_, codes, self.standardize, self._keeps_constant_columns(), names)
            self.mean_, self.scale_ = X[0].copy(), np.ones(X.shape[1])
            self.mean_[sample.columns], self.scale_[sample.columns] = sample.mean, sample.scale
            solution = self._solve(sample)
        if not np.isfinite(solution.point).all():
            raise ValueError(f"{type(self).__name__} overflowed; use standardize=True or milder arguments")
        self.components_ = self._to_user_units(solution.point, sample)
        self.n_iter_, self.objective_ = solution.n_iter, float(solution.objective)
        self.converged_ = solution.outcome is Outcome.CONVERGED
        self._warn_of(solution)
        return self

    def _to_user_units(self, L: Array, sample: Sample) -> Array:
        n_rows = max(len(L), self._n_outputs(len(sample.X), self.n_features_in_))
        if L.shape == (n_rows, self.n_features_in_):
            return L / sample.scale if self.standardize else L
        components = np.zeros((n_rows, self.n_features_in_))
        components[: len(L), sample.columns] = L / sample.scale
        return components

    def _warn_of(self, solution: Solution) -> None:
        name = type(self).__name__
        if not self.converged_:
            limited = solution.outcome is Outcome.OUT_OF_ITERATIONS
            advice = "raise max_iter or tol" if limited else "raise tol, standardise, or soften its limits"
            message = (
                f"{name} did not converge: it {solution.outcome.value} "
                f"(max_iter={self.max_iter}, tol={self.tol}); {advice}"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif not solution.point.any():
            message = (
                f"{name} learned M = 0, so all distances are zero: "
                f"strength={getattr(self, 'strength', None)} is too large for this data"
            )
            warnings.warn(message, stacklevel=3)

    def _map(self, X: Array) -> Array:
        return X @ self.components_.T

    def _map_differences(self, first: Array, second: Array) -> Array:
        return (first - second) @ self.components_.T

    def transform(self, X: Any) -> Array:
        """The rows in the learned space, where the metric is Euclidean."""
        check_is_fitted(self, "components_")
        return self._map(read_rows(self, X))

    def get_mahalanobis_matrix(self) -> Array:
        """M = LᵀL, in the units of X."""
        check_is_fitted(self, "components_")
        return self.components_.T @ self.components_

    def _split_pairs(self, pairs: Any) -> tuple[Array, Array]:
        check_is_fitted(self, "components_")
        pairs = check_array(pairs, dtype=np.float64, allow_nd=True, ensure_2d=False, input_name="pairs")
        if pairs.shape[1:] != (2, self.n_features_in_):
            raise ValueError(f"pairs must have shape (n_pairs, 2, {self.n_features_in_}); got {pairs.shape}")
        return pairs[:, 0], pairs[:, 1]

    def pair_distance(self, pairs: Any) -> Array:
        """The distance, not squared, within each pair of an (n_pairs, 2, n_features) array."""
        return np.linalg.norm(self._map_differences(*self._split_pairs(pairs)), axis=1)

    def pair_score(self, pairs: Any) -> Array:
        """A score for each pair that is higher for more similar rows."""
        return -self.pair_distance(pairs)

    def get_metric(self) -> Callable[..., float]:
        """A function `metric(u, v, squared=False)` of two rows, which later fits leave unchanged."""
        check_is_fitted(self, "components_")
        return _Metric(copy.deepcopy(self))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class _Metric:
    """A class, not a closure, so that a k-NN model which holds it can be pickled."""

    def __init__(self, learner: MetricLearner) -> None:
        self._learner = learner

    def __call__(self, u: Any, v: Any, squared: bool = False) -> float:
        rows = np.asarray([u, v], dtype=np.float64).reshape(2, 1, -1)
        if rows.shape[2] != self._learner.n_features_in_ or not np.isfinite(rows).all():
            raise ValueError(f"u and v must each hold {self._learner.n_features_in_} finite numbers")
        square = float(np.sum(self._learner._map_differences(rows[0], rows[1]) ** 2))
        return square if squared else square**0.5
