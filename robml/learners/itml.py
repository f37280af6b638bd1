"""Information-theoretic metric learning (Davis et al. 2007), with Verma & Branson's regularisers."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from robml.learners.arguments import check_choice, check_count, check_frobenius, check_number, check_seed, generator
from robml.learners.base import MetricLearner
from robml.learners.priors import checked_prior, prior_factor
from robml.learners.sample import Sample
from robml.learners.solvers.logdet import Limits, maximize_dual, penalized_eigenvalues, project_in_turn, solve_scalar
from robml.learners.solvers.solution import Solution
from robml.learners.span import row_span
from robml.numerics import Array
from robml.numerics.blocks import squared_distances, squared_norms

PERCENTILE_ROWS = 1000
# A squared distance below this share of the mean is a rounded zero.
_ZERO = 1e-13


class ITML(MetricLearner):
    """Minimise the LogDet divergence to a prior, plus γ times that of the slack limits, plus Λ‖M‖_F².

    Random pairs of one class must be nearer than the 5th percentile of the prior's squared distances, and
    the others farther than the 95th. M stays within the prior's range.

    Parameters
    ----------
    prior : "identity"; "rank_one" for all weight on the column with the highest F statistic; or a positive
        semidefinite array in the units of X.
    gamma : γ; infinity makes the limits hard, and they can then contradict each other.
    regularizer : "frobenius" or None.
    strength : Λ.
    n_constraints : how many random pairs; None means 20·classes².
    standardize : scale the columns on the training rows, and fold the scaling into `components_`.
    max_iter, tol : the limit on sweeps, and the multipliers' relative change below which they stop. With a
        penalty: the limit on L-BFGS steps, and the relative duality gap to reach.
    random_state : the seed of the pairs.

    Attributes
    ----------
    pairs_ : the row numbers of each pair, those of one class first.
    bounds_ : the two limits on squared distances.
    """

    def __init__(
        self,
        prior: Any = "identity",
        gamma: float = 1.0,
        regularizer: str | None = "frobenius",
        strength: float = 0.0,
        n_constraints: int | None = None,
        standardize: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.prior = prior
        self.gamma = gamma
        self.regularizer = regularizer
        self.strength = strength
        self.n_constraints = n_constraints
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _check_arguments(self, n_features: int) -> None:
        if isinstance(self.prior, str) or self.prior is None:
            check_choice("prior", self.prior, "identity", "rank_one")
        else:
            checked_prior(self.prior, n_features)
        check_number("gamma", self.gamma, strict=True, finite=False)
        check_frobenius(self.regularizer, self.strength)
        if self.n_constraints is not None:
            check_count("n_constraints", self.n_constraints, 1, 10_000_000)
        check_seed(self.random_state)

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        whole = 0.0 if isinstance(self.prior, str) and self.prior == "rank_one" else 4.0 * n_features**2
        return super()._floats_needed(n_rows, n_features) + whole

    def _keeps_constant_columns(self) -> bool:
        return not (self.standardize and isinstance(self.prior, str))

    def _n_outputs(self, n_rows: int, n_features: int) -> int:
        return n_features if isinstance(self.prior, str) and self.prior == "identity" else 1

    def _solve(self, sample: Sample) -> Solution:
        G, strength = prior_factor(self.prior, sample), float(self.strength)
        points = sample.X if G is None else sample.X @ G.T
        problem = self._draw_limits(sample, points)
        if G is not None and strength > 0:
            _, singular, basis = np.linalg.svd(G, full_matrices=False)
            vectors = problem.vectors @ np.linalg.pinv(basis @ G.T, rcond=0.0)
            found = self._minimize(replace(problem, vectors=vectors), singular**2)
            return replace(found, point=found.point @ basis)
        size = points.shape[1]
        if size <= 1.25 * min(len(points) - 1, len(problem.vectors)):
            found = self._minimize(problem, np.ones(size))
            return found if G is None else replace(found, point=found.point @ G)
        # M differs from a multiple of the prior only within the span of the pairs.
        basis = (row_span(points) if len(points) <= len(problem.vectors) else row_span(problem.vectors, False)).basis
        found = self._minimize(replace(problem, vectors=problem.vectors @ basis.T), np.ones(len(basis)))
        outside = float(penalized_eigenvalues(np.ones(1), strength)[0]) if strength > 0 else 1.0
        L = basis.T @ ((found.point - math.sqrt(outside) * np.eye(len(basis))) @ basis)
        L[np.diag_indices(size)] += math.sqrt(outside)
        extra = (size - len(basis)) * (outside - math.log(outside) - 1.0 + strength * outside**2)
        return replace(found, point=L if G is None else L @ G, objective=found.objective + extra)

    def _minimize(self, problem: Limits, prior: Array) -> Solution:
        if len(prior) == 1 and math.isfinite(self.gamma):
            return solve_scalar(problem, float(prior[0]), float(self.strength))
        if self.strength > 0:
            return maximize_dual(problem, prior, float(self.strength), float(self.tol), int(self.max_iter))
        return project_in_turn(problem, float(self.tol), int(self.max_iter))

    def _draw_limits(self, sample: Sample, points: Array) -> Limits:
        n, labels, rng = len(points), sample.labels, generator(self.random_state)
        zero = _ZERO * float(np.vdot(points, points)) / n
        count = int(self.n_constraints or min(20 * len(sample.class_names) ** 2, 1_000_000))
        first = rng.integers(n, size=count)
        pairs = np.column_stack([first, (first + rng.integers(1, n, size=count)) % n])
        pairs = pairs[np.argsort(labels[pairs[:, 0]] != labels[pairs[:, 1]], kind="stable")]
        vectors = points[pairs[:, 0]] - points[pairs[:, 1]]
        # No metric in the prior's range can move a pair that the prior puts at distance zero.
        movable = squared_norms(vectors) > zero
        if not movable.any():
            raise ValueError("prior puts every drawn pair at distance zero; change it, or raise n_constraints")
        pairs, vectors = pairs[movable], vectors[movable]
        some = points if n <= PERCENTILE_ROWS else points[rng.permutation(n)[:PERCENTILE_ROWS]]
        norms = squared_norms(some)
        distances = squared_distances(some, some, norms, norms)[np.tri(len(some), k=-1, dtype=bool)]
        distances.sort()
        distances = distances[np.searchsorted(distances, zero, side="right") :]
        if not distances.size:
            distances = np.sort(squared_norms(vectors))
        places = np.array([0.05, 0.95]) * (len(distances) - 1)
        self.bounds_ = np.array([np.interp(at % 1, (0, 1), distances[[int(at), math.ceil(at)]]) for at in places])
        self.pairs_ = sample.rows[pairs]
        similar = labels[pairs[:, 0]] == labels[pairs[:, 1]]
        return Limits(vectors, np.where(similar, 1.0, -1.0), np.where(similar, *self.bounds_), float(self.gamma))
