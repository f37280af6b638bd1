"""Bellet & Habrard's convex problem, a mean loss plus c‖M‖: its solver, and the base of its learners.

M is kept as LᵀL (the Burer–Monteiro factorisation), and the norm as max⟨Y, M⟩ over its dual ball. A round has
three steps:

1. L-BFGS on the factor, with the hinge smoothed and the norm replaced by its augmented Lagrangian.
2. The dual step Y ← project(Y + ρM), for the dual variable Y and the penalty parameter ρ.
3. A lower bound. The round's derivatives give an affine function below the objective. If its slope is positive
   semidefinite, its value at M = 0 bounds the optimum. If not, the negative eigenvectors are the directions that
   the factor lacks, and they are added to it.

References
----------
S. Burer and R. D. C. Monteiro. A nonlinear programming algorithm for solving semidefinite programs via low-rank
factorization. Mathematical Programming 95(2), 2003.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robml.learners.core.arguments import check_choice, check_number
from robml.learners.core.base import MetricLearner
from robml.learners.core.factored import Penalty, factor, factored_objective, row_span, scale_free_factor, trim
from robml.learners.core.loss import Loss, exact_value
from robml.learners.core.optimizers import Outcome, Solution, lbfgs
from robml.learners.core.penalties import NORMS, Norm
from robml.learners.core.sample import Sample
from robml.numerics import Array

# Relative sizes below which an entry of M is tried at zero.
THRESHOLDS = (1e-1, 3e-2, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)


def prune(
    L: Array, unneeded: Array, spreads: Array, objective: Callable[[Array, Array], float], allowance: float
) -> tuple[Array, float]:
    """Zero the faintest columns, then the faintest `unneeded` entries, and return M with its objective.

    Each step takes the highest threshold that raises the objective by no more than `allowance`, relatively.
    """
    M = L.T @ L
    value = objective(M, L)
    sizes = np.abs(M) * np.sqrt(np.outer(spreads, spreads))
    sizes /= max(sizes.max(), 1e-300)
    for threshold in THRESHOLDS:
        narrow = L * (sizes.diagonal() > threshold**2)
        if (found := objective(narrow.T @ narrow, narrow)) <= value * (1.0 + allowance):
            M = narrow.T @ narrow
            value = found
            break
    for threshold in (1.0, *THRESHOLDS):
        zero = unneeded & (sizes <= threshold)
        if not M[zero].any():
            break
        sparse, root = _with_zeros(M, zero)
        if (found := objective(sparse, root)) <= value * (1.0 + allowance):
            return sparse, found
    return M, value


def _with_zeros(M: Array, zero: Array) -> tuple[Array, Array]:
    """M with those entries at 0 and its diagonal raised just enough to stay semidefinite, and its factor."""
    used = np.flatnonzero(~zero.diagonal() & (M.diagonal() > 0))
    sparse = np.zeros_like(M)
    L = np.zeros((max(len(used), 1), len(M)))
    if used.size:
        block = np.where(zero | zero.T, 0.0, M)[np.ix_(used, used)]
        root = np.sqrt(block.diagonal())
        values, vectors = np.linalg.eigh(block / np.outer(root, root))
        negative = (vectors * root[:, None]) * np.sqrt(np.maximum(-values, 0.0))
        # Either raise suffices: a multiple of the diagonal, or diagonal dominance over the negative part.
        raises = (max(-values[0], 0.0) * root**2, np.abs(negative @ negative.T).sum(axis=1))
        block += np.diag(min(raises, key=np.sum))
        sparse[np.ix_(used, used)] = block
        part = factor(block / np.outer(root, root)) * root
        L = L[: len(part)]
        L[:, used] = part
    return sparse, L


MAX_ROUNDS = 200
# Gaps are relative to the objective, or to this where the data is separable and the optimum is about 0.
OBJECTIVE_FLOOR = 1e-4
# Round r may take FIRST_STEPS + r·MORE_STEPS steps of L-BFGS.
FIRST_STEPS = 50
MORE_STEPS = 30
# L-BFGS remembers MEMORY steps, or half as many where K is so large that reading them is much of a step.
MEMORY = 20
LARGE_FACTOR = 10_000
# In round r, ρ is min(FIRST_PENALTY·PENALTY_GROWTH^r, MAX_PENALTY) over a typical entry of M.
FIRST_PENALTY = 3.0
PENALTY_GROWTH = 1.5
MAX_PENALTY = 100.0
# After a round that converged, the target accuracy and, if it matters, the smoothing are divided by these.
ACCURACY_DIVISOR = 3.0
SMOOTHING_DIVISOR = 2.5
# The shares of the target accuracy that may be spent on dropping directions, on exact zeros, and on the barrier.
TRIM_SHARE = 1e-3
PRUNE_SHARE = 0.1
BARRIER_SHARE = 0.15


@dataclass
class State:
    """All that one round hands to the next."""

    K: Array  # (rank, p): the factor in whitened coordinates, so that L = K·whitening
    dual: Array  # (p, p): Y
    best: Array  # (p, p): the best feasible M so far
    upper: float  # its exact objective
    lower: float = 0.0  # the best lower bound on the optimum
    penalty: Array | float = 1.0  # ρ, for all entries or for each
    smoothing: float = 1.0  # the width over which the hinge is rounded
    accuracy: float = 0.1  # the relative accuracy that this round aims for
    inner_tolerance: float = 0.1  # L-BFGS stops at this times accuracy²
    barrier: float = 0.0  # the weight of a slight reward for the size of K
    size: float = 1.0  # ‖K‖_F² after the last round
    exact_loss: float = math.inf  # at K, since the last dual step
    n_iter: int = 0


class LowerBound(NamedTuple):
    value: float
    smoothing_error: float  # the exact loss minus its minorant
    missing: Array  # rows that K lacks
    loss: float  # the smoothed loss at K
    loss_slope: Array  # its gradient by KᵀK


class ConvexSolver:
    """For a loss of the rows X, of shape (n, p), with c = `strength`, down to a relative duality gap of `tol`."""

    def __init__(self, loss: Loss, X: Array, norm: Norm, strength: float, tol: float) -> None:
        if not loss.convex:
            raise TypeError(f"a duality gap needs a convex loss, and this {type(loss).__name__} is not convex")
        self.loss = loss
        self.X = X
        self.norm = norm
        self.strength = strength
        self.tol = tol
        covariance = X.T @ X / len(X)
        variances = covariance.diagonal()
        # In the coordinates of a span, whitening only scales the columns, which spares two products at each step.
        self.is_diagonal = np.allclose(covariance, np.diag(variances), rtol=0, atol=1e-14 * variances.max())
        variances, axes = (variances, np.eye(len(variances))) if self.is_diagonal else np.linalg.eigh(covariance)
        spread = np.maximum(variances, 1e-14 * variances.max()) + 3.0 * strength
        self.whitening = np.ascontiguousarray((axes / np.sqrt(spread)).T)
        self.whitened = X @ self.whitening.T
        self.mean_squares = np.mean(X * X, axis=0)

    def solve(self, max_iter: int) -> Solution:
        """The solution's point is M, with the exact zeros that the norm calls for."""
        n, p = self.X.shape
        state = State(
            K=np.eye(p) / math.sqrt(2 * p),
            dual=np.zeros((p, p)),
            best=np.zeros((p, p)),
            upper=exact_value(self.loss, np.zeros((n, 1))),
        )
        outcome = Outcome.STALLED
        for round_number in range(MAX_ROUNDS):
            growth = min(FIRST_PENALTY * PENALTY_GROWTH**round_number, MAX_PENALTY)
            state.penalty = self._inverse_entry_size(state.K) * growth
            steps = min(max_iter - state.n_iter, FIRST_STEPS + MORE_STEPS * round_number)
            descent = self._primal_step(state, steps)
            if descent.outcome is Outcome.NOT_FINITE:
                outcome = descent.outcome
                break
            self._dual_step(state)
            bound = self._lower_bound(state)
            state.lower = max(state.lower, bound.value)
            if self._closes_gap(state, bound, max_iter):
                outcome = Outcome.CONVERGED
                break
            if state.n_iter >= max_iter:
                outcome = Outcome.OUT_OF_ITERATIONS
                break
            # A sharper hinge is harder to descend, so it waits until descent on this one has ended.
            if descent.outcome is not Outcome.OUT_OF_ITERATIONS:
                self._tighten(state, bound, stopped_early=descent.n_iter < steps / 4)
            state.size = max(float(np.vdot(state.K, state.K)), 1e-2)
            state.barrier = BARRIER_SHARE * state.accuracy * state.upper / state.size
            state.K = np.vstack([state.K, bound.missing])
        gap = max(state.upper - state.lower, 0.0)
        return Solution(point=state.best, objective=state.upper, n_iter=state.n_iter, outcome=outcome, gap=gap)

    def _closes_gap(self, state: State, bound: LowerBound, max_iter: int) -> bool:
        return self._relative_gap(state) <= self.tol

    def _relative_gap(self, state: State) -> float:
        return (state.upper - state.lower) / max(state.lower, OBJECTIVE_FLOOR)

    def _inverse_entry_size(self, K: Array) -> Array | float:
        """One over a typical entry of M, or over each entry if the norm is a sum over entries."""
        spreads = self.mean_squares + self.strength if self.norm.entrywise else np.ones(1)
        diagonal = np.sum((K @ self.whitening) ** 2, axis=0) * spreads
        largest = max(float(diagonal.max()), 1e-100)
        if not self.norm.entrywise:
            return 1.0 / largest
        root = np.sqrt(spreads / (diagonal + 0.1 * largest))
        return np.outer(root, root)

    def _primal_step(self, state: State, steps: int) -> Solution:
        """Descend on K, then drop the directions that have died."""

        def augmented_lagrangian(K: Array) -> tuple[float, Array]:
            # c·max over Y′ in the dual ball of ⟨Y′, M⟩ − ‖Y′ − Y‖²/2ρ
            L = self._times(K, self.whitening)
            M = L.T @ L
            maximizer = self.norm.project(state.dual + state.penalty * M)
            change = maximizer - state.dual
            value = np.vdot(maximizer, M) - 0.5 * np.vdot(change, change / state.penalty)
            gradient = self._times(L @ (maximizer + maximizer.T), self.whitening.T)
            return self.strength * float(value), self.strength * gradient

        def barrier(K: Array) -> tuple[float, Array]:
            # A slight reward for size leaves the true slope positive definite, which rounding cannot undo.
            share = 2.0 * state.size / (state.size + float(np.vdot(K, K)))
            return 2.0 * state.barrier * state.size * share, (-2.0 * state.barrier * share**2) * K

        objective = self._objective(state, augmented_lagrangian, barrier)
        memory = MEMORY // 2 if state.K.size > LARGE_FACTOR else MEMORY
        found = lbfgs(objective, state.K, steps, state.inner_tolerance * state.accuracy**2, memory=memory)
        K = found.point
        state.K = trim(K, K @ K.T, TRIM_SHARE * state.accuracy * min(state.upper, float(np.vdot(K, K))))
        state.n_iter += found.n_iter
        return found

    def _times(self, rows: Array, whitening: Array) -> Array:
        return rows * whitening.diagonal().copy() if self.is_diagonal else rows @ whitening

    def _objective(self, state: State, *penalties: Penalty) -> Penalty:
        return factored_objective(self.whitened, self.loss, state.smoothing, *penalties)

    def _dual_step(self, state: State) -> None:
        """Y ← project(Y + ρM). Keep M, with its exact zeros, if it is the best so far."""
        L = state.K @ self.whitening
        M = L.T @ L
        shifted = state.dual + state.penalty * M
        state.dual = self.norm.project(shifted)
        state.exact_loss = exact_value(self.loss, self.X @ L.T)
        if self.norm.rotation_invariant or self.strength == 0:
            value = state.exact_loss + self.strength * self.norm.value(M)
        else:
            # By complementary slackness, M is zero where Y lies inside the dual ball.
            inside = shifted == state.dual
            M, value = prune(L, inside, self.mean_squares, self._exact_objective, PRUNE_SHARE * state.accuracy)
        self._offer(state, M, value)

    def _offer(self, state: State, M: Array, value: float) -> None:
        if value < state.upper * (1 - 1e-9):
            state.best = M
            state.upper = value

    def _tighten(self, state: State, bound: LowerBound, stopped_early: bool) -> None:
        if state.accuracy == self.tol and stopped_early:
            state.inner_tolerance *= 0.3
        state.accuracy = max(state.accuracy / ACCURACY_DIVISOR, self.tol)
        if bound.smoothing_error > max(0.5 * state.accuracy * state.upper, 0.1 * (state.upper - state.lower)):
            state.smoothing /= SMOOTHING_DIVISOR

    def _exact_objective(self, M: Array, L: Array) -> float:
        return exact_value(self.loss, self.X @ L.T) + self.strength * self.norm.value(M)

    def _lower_bound(self, state: State) -> LowerBound:
        """objective(M) ≥ intercept + ⟨slope, M⟩ for every M, and so ≥ intercept if the slope is semidefinite."""
        K = state.K
        Z = self.whitened @ K.T
        loss, minorant, product = self.loss.evaluate(Z, self.whitened, state.smoothing)
        loss_slope = self.whitened.T @ product
        intercept = minorant - float(np.vdot(K @ loss_slope, K))
        slope = loss_slope + self.strength * self.whitening @ state.dual @ self.whitening.T
        values, vectors = np.linalg.eigh((slope + slope.T) / 2)
        lacking = np.flatnonzero(values < 0)[: 4 + len(K) // 2]
        lengths = np.sqrt(0.01 * state.size * np.minimum(-values[lacking], 1.0) / max(len(lacking), 1))
        if values[0] < 0:
            intercept *= self._feasible_share((vectors * values) @ vectors.T, state.dual)
        return LowerBound(
            value=intercept,
            smoothing_error=state.exact_loss - minorant,
            missing=(vectors[:, lacking] * lengths).T,
            loss=loss,
            loss_slope=loss_slope,
        )

    def _feasible_share(self, slope: Array, dual: Array) -> float:
        """The factor by which the loss's minorant must shrink for a Y in the dual ball to cover its negative slope."""
        if self.strength == 0:
            return 0.0
        unwhitening = self.whitening / np.einsum("ij,ij->i", self.whitening, self.whitening)[:, None]
        slope = unwhitening.T @ slope @ unwhitening / self.strength
        if self.norm.rotation_invariant:
            values, vectors = np.linalg.eigh(dual - slope)
            return 1.0 / max(1.0, self.norm.dual((vectors * np.maximum(values, 0.0)) @ vectors.T))
        values, vectors = np.linalg.eigh(-slope)
        covers = [(vectors * np.maximum(values, 0.0)) @ vectors.T, max(values[-1], 0.0) * np.eye(len(values))]
        return 1.0 / max(1.0, min(self.norm.dual(dual + cover) for cover in covers))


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
