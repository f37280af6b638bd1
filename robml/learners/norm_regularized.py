"""What Bellet & Habrard's convex learners share: a mean loss plus c‖M‖."""

from dataclasses import replace

import numpy as np

from robml.learners.base import MetricLearner
from robml.learners.inputs.arguments import check_choice, check_number
from robml.learners.inputs.sample import Sample
from robml.learners.losses.base import Loss
from robml.learners.losses.penalties import NORMS
from robml.learners.solvers.convex import ConvexSolver
from robml.learners.solvers.solution import Solution
from robml.learners.solvers.span import row_span, scale_free_factor
from robml.numerics import Array


class NormRegularizedLearner(MetricLearner):
    regularizer: str
    strength: float
    passes_over_pairs = 400

    def _check_arguments(self, n_features: int) -> None:
        check_choice("regularizer", self.regularizer, *NORMS)
        check_number("strength", self.strength)

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        whole = 0.0 if NORMS[self.regularizer].rotation_invariant else 40.0 * n_features**2
        return super()._floats_needed(n_rows, n_features) + whole

    def _solver(self, loss: Loss, X: Array) -> ConvexSolver:
        return ConvexSolver(loss, X, NORMS[self.regularizer], float(self.strength), float(self.tol))

    def _minimize(self, loss: Loss, X: Array, in_span: bool = True) -> Solution:
        """L for the columns of X. Sets `gap_` and `norm_`."""
        norm = NORMS[self.regularizer]
        span = row_span(X, centred=not loss.similarity) if norm.rotation_invariant and in_span else None
        solution = self._solver(loss, span.coordinates if span else X).solve(int(self.max_iter))
        M = solution.point
        self.gap_ = solution.gap
        self.norm_ = norm.value(M)
        self._zeros = None if norm.rotation_invariant else M == 0
        L = scale_free_factor(M)
        return replace(solution, point=L @ span.basis if span else L)

    def _reduce(self, L: Array, sample: Sample) -> Array:
        self._zeros = None
        return super()._reduce(L, sample)

    def _to_user_units(self, L: Array, sample: Sample) -> Array:
        self._columns = sample.columns
        return super()._to_user_units(L, sample)

    def get_mahalanobis_matrix(self) -> Array:
        """Return M = LᵀL, with exact zeros where the norm put them.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            In the units of X; with a kernel, in its kernel-PCA coordinates instead.
        """
        M = super().get_mahalanobis_matrix()
        if self._zeros is not None:
            M[np.ix_(self._columns, self._columns)] *= ~self._zeros
        return M
