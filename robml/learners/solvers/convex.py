"""Minimise a convex loss plus c‖M‖ over positive semidefinite M, with a proof of how close the answer is.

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
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robml.learners.losses.base import Loss, exact_value
from robml.learners.penalties import Norm
from robml.learners.solvers import lbfgs
from robml.learners.solvers.factored import factored_objective, trim
from robml.learners.solvers.solution import Outcome, Solution
from robml.learners.span import factor, scale_free_factor
from robml.numerics import Array

MAX_ROUNDS = 200
# Gaps are relative to the objective, or to this where the data is separable and the optimum is about 0.
OBJECTIVE_FLOOR = 1e-4
# Round r may take FIRST_STEPS + r·MORE_STEPS steps of L-BFGS.
FIRST_STEPS = 50
MORE_STEPS = 30
MEMORY = 20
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
# Relative sizes below which an entry of M is tried at zero.
THRESHOLDS = (1e-1, 3e-2, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)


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
    n_iter: int = 0


class LowerBound(NamedTuple):
    value: float
    smoothing_error: float  # the exact loss minus its minorant
    missing: Array  # rows that K lacks


class ConvexSolver:
    """For a loss of the rows X, of shape (n, p), with c = `strength`, down to a relative duality gap of `tol`."""

    def __init__(self, loss: Loss, X: Array, norm: Norm, strength: float, tol: float, rescales: bool = False) -> None:
        if not loss.convex:
            raise TypeError(f"a duality gap needs a convex loss, and this {type(loss).__name__} is not convex")
        self.loss = loss
        self.X = X
        self.norm = norm
        self.strength = strength
        self.tol = tol
        self.rescales = rescales
        variances, axes = np.linalg.eigh(X.T @ X / len(X))
        spread = np.maximum(variances, 1e-14 * variances[-1]) + 3.0 * strength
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
            if state.upper - state.lower <= self.tol * max(state.lower, OBJECTIVE_FLOOR):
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
            L = K @ self.whitening
            M = L.T @ L
            maximizer = self.norm.project(state.dual + state.penalty * M)
            change = maximizer - state.dual
            value = np.vdot(maximizer, M) - 0.5 * np.vdot(change, change / state.penalty)
            gradient = (L @ (maximizer + maximizer.T)) @ self.whitening.T
            return self.strength * float(value), self.strength * gradient

        def barrier(K: Array) -> tuple[float, Array]:
            # A slight reward for size leaves the true slope positive definite, which rounding cannot undo.
            share = 2.0 * state.size / (state.size + float(np.vdot(K, K)))
            return 2.0 * state.barrier * state.size * share, (-2.0 * state.barrier * share**2) * K

        objective = factored_objective(self.whitened, self.loss, state.smoothing, augmented_lagrangian, barrier)
        found = lbfgs.minimize(objective, state.K, steps, state.inner_tolerance * state.accuracy**2, memory=MEMORY)
        K = found.point
        state.K = trim(K, K @ K.T, TRIM_SHARE * state.accuracy * min(state.upper, float(np.vdot(K, K))))
        state.n_iter += found.n_iter
        return found

    def _dual_step(self, state: State) -> None:
        """Y ← project(Y + ρM). Keep M, with its exact zeros, if it is the best so far."""
        L = state.K @ self.whitening
        M = L.T @ L
        shifted = state.dual + state.penalty * M
        state.dual = self.norm.project(shifted)
        if self.norm.rotation_invariant or self.strength == 0:
            value = self._exact_objective(M, L)
        else:
            # By complementary slackness, M is zero where Y lies inside the dual ball.
            inside = shifted == state.dual
            M, value = prune(L, inside, self.mean_squares, self._exact_objective, PRUNE_SHARE * state.accuracy)
        if self.rescales and value < 1.05 * state.upper:
            M, value = self._rescaled(M, value, state.smoothing)
        if value < state.upper * (1 - 1e-9):
            state.best = M
            state.upper = value

    def _rescaled(self, M: Array, value: float, smoothing: float) -> tuple[Array, float]:
        """Where nearly all margins are met, a rounded hinge pushes them too far, and a smaller M is better."""
        if self.strength * self.norm.value(M) < 0.5 * value:
            return M, value
        L = scale_free_factor(M)
        best = M
        for share in (0.25, 0.375, 0.45, 0.5):
            scale = 1 / (1 + share * smoothing)
            if (found := self._exact_objective(scale * M, math.sqrt(scale) * L)) >= value:
                break
            best = scale * M
            value = found
        return best, value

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
        _, minorant, product = self.loss.evaluate(Z, self.whitened, state.smoothing)
        slope = self.whitened.T @ product
        intercept = minorant - float(np.vdot(K @ slope, K))
        slope += self.strength * self.whitening @ state.dual @ self.whitening.T
        values, vectors = np.linalg.eigh((slope + slope.T) / 2)
        lacking = np.flatnonzero(values < 0)[: 4 + len(K) // 2]
        lengths = np.sqrt(0.01 * state.size * np.minimum(-values[lacking], 1.0) / max(len(lacking), 1))
        if values[0] < 0:
            intercept *= self._feasible_share((vectors * values) @ vectors.T, state.dual)
        return LowerBound(
            value=intercept,
            smoothing_error=exact_value(self.loss, Z) - minorant,
            missing=(vectors[:, lacking] * lengths).T,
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
