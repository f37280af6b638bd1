"""ITML's solvers. Both minimise a LogDet divergence under constraints on the lengths of given vectors.

`signs` is +1 for a vector that must be short and −1 for one that must be long. With dual variables λ, the
optimum has S = M₀⁻¹ + Σ sign·λ·vvᵀ and slack variables ξ with 1/ξ = 1/limit − sign·λ/γ. Without a penalty, M = S⁻¹,
and each Bregman projection adds a multiple of (Mv)(Mv)ᵀ to M.

References
----------
J. V. Davis, B. Kulis, P. Jain, S. Sra and I. S. Dhillon. Information-theoretic metric learning. International
Conference on Machine Learning, 2007.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.optimize

from robml.learners.solvers import lbfgs
from robml.learners.solvers.solution import Outcome, Solution
from robml.learners.solvers.span import factor
from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined

PRIMAL_STEPS = 300
FIRST_DUAL_STEPS = 20
DUAL_STEPS_GROWTH = 1.3
HARD = 100.0  # a larger γ is scaled like this one, or a short vector would have no curvature at all


@dataclass(frozen=True)
class Constraints:
    vectors: Array
    signs: Array
    limits: Array
    gamma: float
    weights: Array  # each constraint's slack costs gamma times this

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
        is_broken = self.signs * (ratios - 1.0) > 0
        broken = np.maximum(ratios[is_broken], 1e-300)
        return self.gamma * float(np.sum(self.weights[is_broken] * (broken - np.log(broken) - 1.0)))


def project_in_turn(problem: Constraints, tol: float, max_iter: int) -> Solution:
    """Bregman projections from the identity (Davis et al., Algorithm 1). The point is M's factor."""
    M, n_iter, change = project_until_settled(
        problem.vectors, problem.signs, problem.limits, problem.gamma * problem.weights, tol, max_iter
    )
    outcome = Outcome.STALLED if math.isnan(change) else Outcome.OUT_OF_ITERATIONS
    try:
        L = np.linalg.cholesky(M).T
        divergence = float(np.trace(M) - 2.0 * np.log(L.diagonal()).sum() - len(M))
    except np.linalg.LinAlgError:
        L = factor(M)
        divergence = math.inf
        L = np.vstack([L, np.zeros((len(M) - len(L), len(M)))])
    if change < tol:
        # Under contradictory hard limits the dual variables grow steadily, so their relative change falls too.
        outcome = Outcome.CONVERGED if problem.can_hold(L, 100 * tol) else Outcome.STALLED
    return Solution(point=L, objective=divergence + problem.slack_cost(L), n_iter=n_iter, outcome=outcome)


def solve_scalar(problem: Constraints, prior: float, strength: float) -> Solution:
    """With one dimension and soft limits, the optimum is the root of a rising function."""
    ratios = problem.vectors[:, 0] ** 2 / problem.limits

    def slope(log_m: float) -> float:
        m = math.exp(log_m)
        excess = ratios * m - 1.0
        return (
            m / prior
            - 1.0
            + 2.0 * strength * m * m
            + problem.gamma * (problem.weights * excess)[problem.signs * excess > 0].sum()
        )

    log_m, info = scipy.optimize.brentq(slope, math.log(prior) - 100, math.log(prior) + 100, full_output=True)
    L = np.full((1, 1), math.exp(log_m / 2))
    m = math.exp(log_m)
    objective = m / prior - math.log(m / prior) - 1.0 + strength * m * m + problem.slack_cost(L)
    return Solution(point=L, objective=objective, n_iter=info.iterations, outcome=Outcome.CONVERGED)


def penalized_eigenvalues(s: Array, strength: float) -> Array:
    """The m that minimise s·m − ln m + Λm², in a form that does not cancel."""
    total = np.abs(s) + np.sqrt(s * s + 8.0 * strength)
    return np.where(s > 0, 2.0 / total, total / (4.0 * strength))


def _descend_primal(problem: Constraints, prior: Array, strength: float, max_iter: int) -> tuple[Array, int]:
    """For soft limits: the signed dual variables, times their limits, that a descent on L ends at; and its steps."""
    unit = problem.unit_vectors
    root = np.sqrt(penalized_eigenvalues(1.0 / prior, strength))

    def pulls(L: Array) -> Array:
        ratios = np.maximum(problem.ratios(L), 1.0 / DIVERGED)
        return np.where(problem.signs * (ratios - 1.0) > 0, problem.gamma * problem.weights * (1.0 - 1.0 / ratios), 0.0)

    def objective(relative: Array) -> tuple[float, Array]:
        L = relative * root
        M = L.T @ L
        value = np.sum(L * L / prior) - 2.0 * np.linalg.slogdet(relative)[1] + strength * np.vdot(M, M)
        slope = L / prior + L @ (2.0 * strength * M + (unit.T * pulls(L)) @ unit)
        return float(value) + problem.slack_cost(L), 2.0 * (slope * root - np.linalg.pinv(relative).T)

    found = lbfgs.minimize(objective, np.eye(len(prior)), max_iter, 1e-13, floor=1.0)
    return pulls(found.point * root), found.n_iter


class PenalizedDual:
    """The dual of the same problem plus Λ‖M‖_F², for the diagonal `prior`. Its variables are λ·limit ≥ 0."""

    def __init__(self, problem: Constraints, prior: Array, strength: float) -> None:
        self.problem = problem
        self.prior = prior
        self.strength = strength
        self.gamma = problem.gamma * problem.weights
        self.highest = np.where(problem.signs > 0, np.minimum(self.gamma * (1.0 - 1e-7), DIVERGED), DIVERGED)

    def _spectra(self, duals: Array) -> tuple[Array, Array, Array]:
        """The eigenvalues of S and of M, and the eigenvectors that they share."""
        unit = self.problem.unit_vectors
        s, axes = np.linalg.eigh(np.diag(1.0 / self.prior) + (unit.T * (self.problem.signs * duals)) @ unit)
        return s, penalized_eigenvalues(s, self.strength), axes

    def negative(self, duals: Array) -> tuple[float, Array]:
        """Minus the dual function, and its gradient."""
        problem = self.problem
        s, m, axes = self._spectra(duals)
        pull = problem.signs * duals
        slack = -pull.sum() if math.isinf(problem.gamma) else self.gamma @ np.log1p(-pull / self.gamma)
        lengths = (problem.unit_vectors @ axes) ** 2 @ m
        value = np.sum(s * m - np.log(m) + self.strength * m * m - 1.0) + np.log(self.prior).sum() + slack
        return -float(value), problem.signs * (1.0 / (1.0 - pull / self.gamma) - lengths)

    def scales(self, duals: Array) -> Array:
        """About one over the root of the curvature along each variable."""
        _, m, axes = self._spectra(duals)
        lengths = (self.problem.unit_vectors @ axes) ** 2 @ m
        slacks = 1.0 / (1.0 - self.problem.signs * duals / self.gamma)
        return 1.0 / np.sqrt(lengths**2 + slacks**2 / np.minimum(self.gamma, HARD))

    def ascend(self, duals: Array, max_iter: int, ftol: float) -> tuple[Array, float, int]:
        """L-BFGS-B, scaled at its start. Returns the variables, the dual function and the steps."""
        scales = self.scales(duals)

        def scaled(x: Array) -> tuple[float, Array]:
            value, gradient = self.negative(scales * x)
            return value, scales * gradient

        options = {"maxiter": max_iter, "ftol": ftol, "gtol": 0.0, "maxls": 40}
        bounds = scipy.optimize.Bounds(0.0, self.highest / scales)
        found = scipy.optimize.minimize(
            scaled, duals / scales, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return scales * found.x, -float(found.fun), max(int(found.nit), 1)

    def primal(self, duals: Array) -> tuple[Array, float]:
        """M's factor, and its objective."""
        _, m, axes = self._spectra(duals)
        L = (axes * np.sqrt(m)).T
        divergence = np.sum(L * L / self.prior) - np.log(m).sum() + np.log(self.prior).sum() - len(m)
        return L, float(divergence + self.strength * m @ m + self.problem.slack_cost(L))


def maximize_dual(problem: Constraints, prior: Array, strength: float, tol: float, max_iter: int) -> Solution:
    """Ascend the smooth dual until the duality gap is under `tol`, relatively."""
    dual = PenalizedDual(problem, prior, strength)
    duals = np.zeros(len(problem.signs))
    n_iter = 0
    ftol = 10.0 * tol**2
    # With more limits than M has entries, the dual is ill-conditioned and the primal is the smaller problem.
    if math.isfinite(problem.gamma) and len(prior) ** 2 <= len(duals):
        pulls, n_iter = _descend_primal(problem, prior, strength, min(PRIMAL_STEPS, max_iter // 2))
        duals = min(duals, np.minimum(problem.signs * pulls, dual.highest), key=lambda start: dual.negative(start)[0])
    steps = FIRST_DUAL_STEPS
    while True:
        # Lengths change by orders of magnitude on the way, so the scaling is renewed, ever less often.
        duals, lower, taken = dual.ascend(duals, min(steps, max_iter - n_iter), ftol)
        n_iter += taken
        if taken < steps:
            ftol /= 100.0
        steps = math.ceil(steps * DUAL_STEPS_GROWTH)
        L, objective = dual.primal(duals)
        gap = objective - lower
        if abs(gap) <= tol * objective:
            return Solution(point=L, objective=objective, n_iter=n_iter, outcome=Outcome.CONVERGED, gap=max(gap, 0.0))
        if n_iter >= max_iter or ftol < 1e-18:
            outcome = Outcome.OUT_OF_ITERATIONS if n_iter >= max_iter else Outcome.STALLED
            return Solution(point=L, objective=objective, n_iter=n_iter, outcome=outcome, gap=abs(gap))


# Contradictory hard limits drive the dual variables to infinity; past this, M has no digits left.
DIVERGED = 1e9
BATCH = 4
# Rows are padded with zeros to a multiple of this, which spares the vector loops their scalar ends.
LANES = 4


def project_until_settled(
    vectors: Array, signs: Array, limits: Array, gammas: Array, tol: float, max_iter: int
) -> tuple[Array, int, float]:
    """From the identity. Returns M, the sweeps made, and the dual variables' last relative change or NaN."""
    count, size = vectors.shape
    # Zero vectors fill the last batch, and one more that only applies it.
    padded = np.zeros((count + 2 * BATCH, size + -size % LANES))
    padded[:count, :size] = vectors
    M = np.eye(size, padded.shape[1])
    state = np.column_stack([signs, limits, np.zeros(count), 1.0 / limits, gammas])  # sign, limit, dual, 1/ξ, γ
    n_iter, change = _sweep_until_settled(M, padded, state, tol, max_iter)
    return (M[:, :size] + M[:, :size].T) / 2, n_iter, change


@compiled
def _sweep_until_settled(M: Array, vectors: Array, state: Array, tol: float, max_iter: int) -> tuple[int, float]:
    change = np.inf
    for sweep in range(1, max_iter + 1):
        before = state[:, 2].copy()
        if not _sweep(M, vectors, state):
            return sweep, np.nan
        size = np.sqrt(np.sum(before**2)) + np.sqrt(np.sum(state[:, 2] ** 2))
        change = np.sum(np.abs(state[:, 2] - before)) / max(size, 1e-300)
        if change < tol:
            return sweep, change
    return max_iter, change


@inlined
def _project(state: Array, c: int, length: float) -> float:
    """Move constraint c's dual variable, and return that multiple; NaN once the numbers have run away."""
    sign = state[c, 0]
    limit = state[c, 1]
    dual = state[c, 2]
    gamma = state[c, 4]
    if not length > limit / DIVERGED**2 or dual * limit > DIVERGED:
        return np.nan
    step = min(dual, sign * (1.0 / length - state[c, 3]) / (1.0 + 1.0 / gamma))
    state[c, 2] -= step
    state[c, 3] += sign * step / gamma
    return sign * step / (1.0 - sign * step * length)


@inlined
def _sweep(M: Array, vectors: Array, state: Array) -> bool:
    """Project onto every constraint in turn. Each pass over M applies one batch and multiplies the next."""
    images = np.zeros((BATCH, M.shape[1]))
    pending = np.zeros((BATCH, M.shape[1]))
    weights = np.zeros(BATCH)
    for start in range(0, len(state) + BATCH, BATCH):
        _update_and_multiply(M, weights, pending, vectors[start : start + BATCH], images)
        weights[:] = 0.0
        for c in range(min(BATCH, len(state) - start)):
            image = images[c]
            vector = vectors[start + c]
            # M does not yet hold this batch's earlier projections.
            for earlier in range(c):
                share = weights[earlier] * _dot(images[earlier], vector)
                for j in range(len(image)):
                    image[j] += share * images[earlier, j]
            weights[c] = _project(state, start + c, _dot(image, vector))
            if np.isnan(weights[c]):
                return False
        images, pending = pending, images
    return True


@inlined
def _update_and_multiply(M: Array, weights: Array, U: Array, V: Array, images: Array) -> None:
    """M += Σ weight·uuᵀ, then images = VM. Written out for a batch of four, so that the sums stay in registers."""
    u0 = U[0]
    u1 = U[1]
    u2 = U[2]
    u3 = U[3]
    v0 = V[0]
    v1 = V[1]
    v2 = V[2]
    v3 = V[3]
    for i in range(len(M)):
        row = M[i]
        t0 = 0.0
        t1 = 0.0
        t2 = 0.0
        t3 = 0.0
        a0 = weights[0] * u0[i]
        a1 = weights[1] * u1[i]
        a2 = weights[2] * u2[i]
        a3 = weights[3] * u3[i]
        for j in range(len(row)):
            entry = row[j] + (a0 * u0[j] + a1 * u1[j] + a2 * u2[j] + a3 * u3[j])
            row[j] = entry
            t0 = t0 + entry * v0[j]
            t1 = t1 + entry * v1[j]
            t2 = t2 + entry * v2[j]
            t3 = t3 + entry * v3[j]
        images[0, i] = t0
        images[1, i] = t1
        images[2, i] = t2
        images[3, i] = t3


@inlined
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total
