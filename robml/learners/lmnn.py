"""Large-margin nearest neighbours (Weinberger & Saul), with Verma & Branson's penalty."""

from dataclasses import replace

import numpy as np

from robml.learners.arguments import check_count, check_frobenius, check_number
from robml.learners.base import MetricLearner
from robml.learners.losses.margin import MarginLoss
from robml.learners.sample import Sample
from robml.learners.solvers.large_margin import LargeMarginSolver
from robml.learners.solvers.solution import Solution
from robml.learners.span import row_span
from robml.learners.targets import target_neighbors


class LMNN(MetricLearner):
    """Minimise the mean over targets (i, j) of ½·d(i,j) + ½·Σₗ [1 + d(i,j) − d(i,l)]₊, plus Λ‖M‖_F².

    Parameters
    ----------
    n_neighbors : target neighbours for each row, fixed before the fit.
    regularizer : "frobenius" or None.
    strength : Λ.
    sigma_max : an upper limit on L's singular values, in the fitted coordinates; Verma & Branson's is 1.
    n_components : the number of output columns; below the optimum's rank the problem is not convex.
    standardize : scale the columns on the training rows, and fold the scaling into `components_`.
    max_iter, tol : the limit on L-BFGS steps, and the relative progress below which they stop.

    Attributes
    ----------
    target_neighbors_ : for each training row, its targets' row numbers; -1 where its class is too small.
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        regularizer: str | None = "frobenius",
        strength: float = 0.0,
        sigma_max: float | None = None,
        n_components: int | None = None,
        standardize: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.regularizer = regularizer
        self.strength = strength
        self.sigma_max = sigma_max
        self.n_components = n_components
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol

    def _check_arguments(self, n_features: int) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_frobenius(self.regularizer, self.strength)
        if self.sigma_max is not None:
            check_number("sigma_max", self.sigma_max, strict=True)
        if self.n_components is not None:
            check_count("n_components", self.n_components, 1, n_features)

    def _n_outputs(self, n_rows: int, n_features: int) -> int:
        return self.n_components or min(n_rows, n_features)

    def _solve(self, sample: Sample) -> Solution:
        targets = target_neighbors(sample, int(self.n_neighbors))
        self.target_neighbors_ = np.empty_like(targets)
        self.target_neighbors_[sample.rows] = np.where(targets >= 0, sample.rows[targets], -1)
        weight = 0.5 / (len(targets) * int(self.n_neighbors))
        span = row_span(sample.X)
        loss = MarginLoss(sample.labels, targets, weight, weight)
        solver = LargeMarginSolver(loss, span, float(self.strength), float(self.tol), int(self.max_iter))
        solution = solver.solve(self.n_components, self.sigma_max)
        return replace(solution, point=solution.point @ span.basis)
