"""The convex solver, with two shortcuts for losses on triplets. Neither touches the proof of the gap.

**Following the path.** As the smoothing s falls, the optimum moves along a line, M(s) ≈ M(0) + s·M′, so each sharper
hinge starts from a prediction. The lower bound is off by about s², and the objective by about s. Once the bound is
close, a few short descents along the path therefore close the gap, where a full round at each s would be slow.

**A proxy for a long table.** Descent runs on a cheap estimate f̃ of the loss f, corrected by one pass over all rows in
each round so that it has f's value and gradient at the round's start M₀:

    f̃(M) + f(M₀) − f̃(M₀) + ⟨∇f(M₀) − ∇f̃(M₀), M − M₀⟩

References
----------
E. L. Allgower and K. Georg. Numerical Continuation Methods: An Introduction. Springer, 1990.

O. Shamir, N. Srebro and T. Zhang. Communication-efficient distributed optimization using an approximate Newton-type
method. ICML, 2014.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from robml.learners.losses.base import Loss
from robml.learners.losses.penalties import Norm
from robml.learners.solvers.convex import SMOOTHING_DIVISOR, ConvexSolver, LowerBound, State
from robml.learners.solvers.factored import Penalty, factored_objective
from robml.learners.solvers.solution import Outcome, Solution
from robml.learners.solvers.span import factor, scale_free_factor
from robml.numerics import Array

# A sprint is up to SPRINT_STAGES descents of SPRINT_STEPS steps. It is tried when the gap is within SPRINT_GAP
# tolerances, and SPRINT_EVERY steps have passed since the last.
SPRINT_STAGES = 4
SPRINT_STEPS = 25
SPRINT_GAP = 10.0
SPRINT_EVERY = 200
# The proxy is dropped after PROXY_PATIENCE rounds in a row that leave more than PROXY_PROGRESS of the least gap so far.
PROXY_PATIENCE = 2
PROXY_PROGRESS = 0.8


@dataclass
class Proxy:
    loss: Loss
    offset: float = 0.0  # the correction is offset + ⟨slope, KᵀK⟩
    slope: Array | None = None
    least_gap: float = math.inf
    slow_rounds: int = 0

    def correction(self, K: Array) -> tuple[float, Array]:
        pulled = np.zeros_like(K) if self.slope is None else K @ self.slope
        return self.offset + float(np.vdot(pulled, K)), 2.0 * pulled


class TripletSolver(ConvexSolver):
    """For one call of `solve`. `proxy` is a cheap estimate of the loss, on the same rows."""

    def __init__(
        self, loss: Loss, X: Array, norm: Norm, strength: float, tol: float, proxy: Loss | None = None
    ) -> None:
        super().__init__(loss, X, norm, strength, tol)
        self.proxy = Proxy(proxy) if proxy else None
        self.blunter: Array | None = None  # KᵀK at the last smoothing
        self.last_sprint = 0

    def _offer(self, state: State, M: Array, value: float) -> None:
        """Where nearly all margins are met, a rounded hinge pushes them too far, and a smaller M is better."""
        super()._offer(state, M, value)
        if value > 1.05 * state.upper or self.strength * self.norm.value(M) < 0.5 * value:
            return
        L = scale_free_factor(M)
        for share in (0.25, 0.375, 0.45, 0.5):
            scale = 1 / (1 + share * state.smoothing)
            if (found := self._exact_objective(scale * M, math.sqrt(scale) * L)) >= value:
                break
            value = found
            super()._offer(state, scale * M, value)

    def _tighten(self, state: State, bound: LowerBound, stopped_early: bool) -> None:
        smoothing = state.smoothing
        super()._tighten(state, bound, stopped_early)
        # Under the other norms the dual variable is still moving too, and the optimum follows no line.
        if state.smoothing < smoothing and self.norm.rotation_invariant and not self.proxy:
            state.K, self.blunter = _predict(state.K, self.blunter)

    def _closes_gap(self, state: State, bound: LowerBound, max_iter: int) -> bool:
        is_due = self.last_sprint + SPRINT_EVERY <= state.n_iter <= max_iter - SPRINT_STAGES * SPRINT_STEPS
        if is_due and self.blunter is not None and self.tol < self._relative_gap(state) < SPRINT_GAP * self.tol:
            self._sprint(state)
        return super()._closes_gap(state, bound, max_iter)

    def _sprint(self, state: State) -> None:
        """Run ahead along the path for a better M, and leave the rest of the state where it was."""
        ahead = replace(state)
        blunter = self.blunter
        for _ in range(SPRINT_STAGES):
            ahead.smoothing /= SMOOTHING_DIVISOR
            ahead.K, blunter = _predict(ahead.K, blunter)
            if self._primal_step(ahead, SPRINT_STEPS).outcome is Outcome.NOT_FINITE:
                break
            self._dual_step(ahead)
            if self._relative_gap(ahead) <= self.tol:
                break
        state.best = ahead.best
        state.upper = ahead.upper
        state.n_iter = ahead.n_iter
        self.last_sprint = ahead.n_iter

    def _objective(self, state: State, *penalties: Penalty) -> Penalty:
        if self.proxy is None:
            return super()._objective(state, *penalties)
        return factored_objective(self.whitened, self.proxy.loss, state.smoothing, self.proxy.correction, *penalties)

    def _primal_step(self, state: State, steps: int) -> Solution:
        K = state.K
        found = super()._primal_step(state, steps)
        # The true objective is never negative, so the correction has outweighed a proxy that is too flat.
        if self.proxy and (found.outcome is Outcome.NOT_FINITE or found.objective <= 0):
            self.proxy = None
            state.K = K
            return super()._primal_step(state, max(steps - found.n_iter, 1))
        return found

    def _lower_bound(self, state: State) -> LowerBound:
        bound = super()._lower_bound(state)
        if self.proxy:
            self._review(self.proxy, state, bound)
        # A direction in which K already reaches further would only make each step dearer.
        lengths = np.linalg.norm(bound.missing, axis=1)
        is_new = lengths**2 > np.linalg.norm(state.K @ bound.missing.T, axis=0)
        return bound._replace(missing=bound.missing[is_new])

    def _review(self, proxy: Proxy, state: State, bound: LowerBound) -> None:
        """Correct the proxy at K, or drop it if it has stopped paying."""
        gap = state.upper - max(state.lower, bound.value)
        proxy.slow_rounds = proxy.slow_rounds + 1 if gap > PROXY_PROGRESS * proxy.least_gap else 0
        proxy.least_gap = min(proxy.least_gap, gap)
        if proxy.slow_rounds == PROXY_PATIENCE:
            self.proxy = None
            return
        value, _, product = proxy.loss.evaluate(self.whitened @ state.K.T, self.whitened, state.smoothing)
        proxy.slope = bound.loss_slope - self.whitened.T @ product
        proxy.offset = bound.loss - value - float(np.vdot(state.K @ proxy.slope, state.K))


def _predict(K: Array, blunter: Array | None) -> tuple[Array, Array]:
    """K for the next smoothing, on the line through the last optimum and this one; and this one, as KᵀK."""
    gram = K.T @ K
    if blunter is None:
        return K, gram
    return factor(gram + (gram - blunter) / SMOOTHING_DIVISOR)[: len(K)], gram
