"""ITML's solvers. Both minimise a LogDet divergence under slack limits on the lengths of given vectors.

`signs` is +1 for a vector that must be short and −1 for one that must be long. With multipliers λ, the
optimum has S = M₀⁻¹ + Σ sign·λ·vvᵀ and moved limits ξ with 1/ξ = 1/limit − sign·λ/γ.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.optimize

from robml.learners.solvers import lbfgs
from robml.learners.solvers.bregman import DIVERGED, project_until_settled
from robml.learners.solvers.solution import Outcome, Solution
from robml.learners.span import factor
from robml.numerics import Array

PRIMAL_STEPS = 300


@dataclass(frozen=True)
class Limits:
    vectors: Array
    signs: Array
    limits: Array
    gamma: float

    @cached_property
    def unit_vectors(self) -> Array:
        """The vectors, scaled so that every limit is 1."""
        return self.vectors / np.sqrt(self.limits)[:, None]

    def ratios(self, L: Array) -> Array:
        return np.sum((self.vectors @ L.T) ** 2, axis=1) / self.limits

    def can_hold(self, L: Array, tolerance: float) -> bool:
        return math.isfinite(self.gamma) or bool(np.max(self.signs * (self.ratios(L) - 1.0)) <= tolerance)

    def slack_cost(self, L: Array) -> float:
        """γ times the divergence of the least limits that L meets. Hard limits have none."""
        if math.isinf(self.gamma):
            return 0.0
        ratios = self.ratios(L)
        broken = np.maximum(ratios[self.signs * (ratios - 1.0) > 0], 1e-300)
        return self.gamma * float(np.sum(broken - np.log(broken) - 1.0))


def project_in_turn(problem: Limits, tol: float, max_iter: int) -> Solution:
    """Bregman projections from the identity (Davis et al., Algorithm 1). The point is M's factor."""
    M, n_iter, change = project_until_settled(
        problem.vectors, problem.signs, problem.limits, problem.gamma, tol, max_iter
    )
    outcome = Outcome.STALLED if math.isnan(change) else Outcome.OUT_OF_ITERATIONS
    try:
        L = np.linalg.cholesky(M).T
        divergence = float(np.trace(M) - 2.0 * np.log(L.diagonal()).sum() - len(M))
    except np.linalg.LinAlgError:
        L, divergence = factor(M), math.inf
        L = np.vstack([L, np.zeros((len(M) - len(L), len(M)))])
    if change < tol:
        # Under contradictory hard limits the multipliers grow steadily, so their relative change falls too.
        outcome = Outcome.CONVERGED if problem.can_hold(L, 100 * tol) else Outcome.STALLED
    return Solution(L, divergence + problem.slack_cost(L), n_iter, outcome)


def solve_scalar(problem: Limits, prior: float, strength: float) -> Solution:
    """With one dimension and soft limits, the optimum is the root of a rising function."""
    ratios = problem.vectors[:, 0] ** 2 / problem.limits

    def slope(log_m: float) -> float:
        m = math.exp(log_m)
        excess = ratios * m - 1.0
        return m / prior - 1.0 + 2.0 * strength * m * m + problem.gamma * excess[problem.signs * excess > 0].sum()

    log_m, info = scipy.optimize.brentq(slope, math.log(prior) - 100, math.log(prior) + 100, full_output=True)
    L, m = np.full((1, 1), math.exp(log_m / 2)), math.exp(log_m)
    objective = m / prior - math.log(m / prior) - 1.0 + strength * m * m + problem.slack_cost(L)
    return Solution(L, objective, info.iterations, Outcome.CONVERGED)


def penalized_eigenvalues(s: Array, strength: float) -> Array:
    """The m that minimise s·m − ln m + Λm², in a form that does not cancel."""
    total = np.abs(s) + np.sqrt(s * s + 8.0 * strength)
    return np.where(s > 0, 2.0 / total, total / (4.0 * strength))


def _descend_primal(problem: Limits, prior: Array, strength: float, max_iter: int) -> tuple[Array, int]:
    """For soft limits: the signed multipliers, times their limits, that a descent on L ends at; and its steps."""
    unit, root = problem.unit_vectors, np.sqrt(penalized_eigenvalues(1.0 / prior, strength))

    def pulls(L: Array) -> Array:
        ratios = np.maximum(problem.ratios(L), 1.0 / DIVERGED)
        return np.where(problem.signs * (ratios - 1.0) > 0, problem.gamma * (1.0 - 1.0 / ratios), 0.0)

    def objective(relative: Array) -> tuple[float, Array]:
        L = relative * root
        M = L.T @ L
        value = np.sum(L * L / prior) - 2.0 * np.linalg.slogdet(relative)[1] + strength * np.vdot(M, M)
        slope = L / prior + L @ (2.0 * strength * M + (unit.T * pulls(L)) @ unit)
        return float(value) + problem.slack_cost(L), 2.0 * (slope * root - np.linalg.pinv(relative).T)

    found = lbfgs.minimize(objective, np.eye(len(prior)), max_iter, 1e-13, floor=1.0)
    return pulls(found.point * root), found.n_iter


def maximize_dual(problem: Limits, prior: Array, strength: float, tol: float, max_iter: int) -> Solution:
    """The same problem plus Λ‖M‖_F², for the diagonal `prior`, through its smooth dual."""
    unit, signs, gamma = problem.unit_vectors, problem.signs, problem.gamma
    inverse = np.diag(1.0 / prior)
    # The dual's curvature at zero, by which the multipliers are scaled.
    steps = 1.0 / np.sqrt(((unit * unit) @ penalized_eigenvalues(1.0 / prior, strength)) ** 2 + 1.0 / gamma + 1e-2)

    def primal(x: Array) -> tuple[Array, Array, Array]:
        s, axes = np.linalg.eigh(inverse + (unit.T * (signs * steps * x)) @ unit)
        return s, penalized_eigenvalues(s, strength), axes

    def negative_dual(x: Array) -> tuple[float, Array]:
        s, m, axes = primal(x)
        pull = signs * steps * x
        slack = -pull.sum() if math.isinf(gamma) else gamma * np.log1p(-pull / gamma).sum()
        lengths = (unit @ axes) ** 2 @ m
        value = np.sum(s * m - np.log(m) + strength * m * m - 1.0) + np.log(prior).sum() + slack
        return -float(value), signs * steps * (1.0 / (1.0 - pull / gamma) - lengths)

    def factor_and_objective(x: Array) -> tuple[Array, float]:
        _, m, axes = primal(x)
        L = (axes * np.sqrt(m)).T
        divergence = np.sum(L * L / prior) - np.log(m).sum() + np.log(prior).sum() - len(m)
        return L, float(divergence + strength * m @ m + problem.slack_cost(L))

    highest = np.where(signs > 0, min(gamma * (1.0 - 1e-7), DIVERGED), DIVERGED) / steps
    x, n_iter, ftol = np.zeros(len(signs)), 0, 10.0 * tol**2
    # With more limits than M has entries, the dual is ill-conditioned and the primal is the smaller problem.
    if math.isfinite(gamma) and len(prior) ** 2 <= len(signs):
        pulls, n_iter = _descend_primal(problem, prior, strength, min(PRIMAL_STEPS, max_iter // 2))
        x = min(x, np.minimum(signs * pulls / steps, highest), key=lambda start: negative_dual(start)[0])
    while True:
        options = {"maxiter": max_iter - n_iter, "ftol": ftol, "gtol": 0.0, "maxls": 40}
        bounds = scipy.optimize.Bounds(0.0, highest)
        found = scipy.optimize.minimize(negative_dual, x, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        x, n_iter, ftol = found.x, n_iter + max(found.nit, 1), ftol / 100.0
        L, objective = factor_and_objective(x)
        gap = objective + found.fun
        if abs(gap) <= tol * objective:
            return Solution(L, objective, n_iter, Outcome.CONVERGED, max(gap, 0.0))
        if n_iter >= max_iter or ftol < 1e-18:
            outcome = Outcome.OUT_OF_ITERATIONS if n_iter >= max_iter else Outcome.STALLED
            return Solution(L, objective, n_iter, outcome, abs(gap))
