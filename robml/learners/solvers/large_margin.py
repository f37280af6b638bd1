"""LMNN's solver: L-BFGS on L through ever sharper hinges, dropping directions as they die."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from robml.learners.losses.impostors import ImpostorSet
from robml.learners.losses.laplacian import Evaluation, evaluate
from robml.learners.losses.margin import MarginLoss
from robml.learners.solvers import lbfgs
from robml.learners.solvers.factored import Penalty, factored_objective, preconditioner, squared_frobenius, trim
from robml.learners.solvers.solution import Outcome, Solution
from robml.learners.solvers.spectral_cap import SpectralCap
from robml.learners.span import Span, squared_singular_values
from robml.numerics import Array

WORKING_SET_ROWS = 1024
OBJECTIVE_FLOOR = 0.1
TRIM_EVERY = 25
ROUGH_ANCHORS = 500


class LargeMarginSolver:
    def __init__(self, loss: MarginLoss, span: Span, strength: float, tol: float, max_iter: int) -> None:
        self.scaling, self.whitened = preconditioner(span, strength)
        self.rows = span.coordinates * self.scaling
        self.loss, self.tol, self.max_iter = loss, tol, max_iter
        self.penalties = [squared_frobenius(strength, self.scaling)] if strength > 0 else []
        self.impostors = ImpostorSet(loss) if len(self.rows) > WORKING_SET_ROWS else None
        self.n_iter, self.outcome, self._value = 0, Outcome.CONVERGED, math.inf

    def solve(self, n_components: int | None, sigma_max: float | None) -> Solution:
        """L in the span's coordinates."""

        def descend(L: Array, smoothing: float) -> Array:
            L = self._descend(L, smoothing, thorough=self._is_sharp(smoothing))
            return descend(self._trim(L, n_components), smoothing) if n_components and len(L) > n_components else L

        L = self._sharpen(descend, *((self._rough_answer(), 0.25) if self.impostors else (self._start(), 1.0)))
        if sigma_max is not None and squared_singular_values(L * self.scaling)[-1] > sigma_max**2:
            L = self._cap(L, sigma_max, n_components)
        if sigma_max is not None or self.outcome is not Outcome.CONVERGED:
            self.impostors = None  # the working set was not checked at this L
        return Solution(L * self.scaling, self._exact(L), self.n_iter, self.outcome)

    def _rough_answer(self) -> Array:
        """The optimum for a sample of rows, from which the working set starts small."""
        rows, loss = self.loss.sample(ROUGH_ANCHORS)
        objective = factored_objective(self.rows[rows], lambda Z: evaluate(loss, Z, Z, 1.0), *self.penalties)
        found = lbfgs.minimize(objective, self._start(), self.max_iter // 2, 3.0 * self.tol, OBJECTIVE_FLOOR)
        self.n_iter = found.n_iter
        L = self._trim(np.vstack([found.point, self._spare(0.05 * min(1.0, found.objective))]))
        self._scan(L, 0.25)
        return L

    def _scan(self, L: Array, smoothing: float) -> None:
        if self.impostors and not self.impostors.scan(self.rows @ L.T, smoothing):
            self.impostors = None  # every step then looks at all pairs, a block at a time

    def _exact(self, L: Array) -> float:
        return self._objective(0.0)(L)[0]

    def _is_sharp(self, smoothing: float) -> bool:
        # Where many margins are broken, the rounded hinge is off by about smoothing².
        return smoothing**2 <= 4.0 * self.tol

    def _sharpen(self, descend: Callable[[Array, float], Array], L: Array, smoothing: float) -> Array:
        """Descend on ever sharper hinges. Where margins are just met, each gains a quarter of the last."""
        value = math.inf
        while True:
            L = descend(L, smoothing)
            if self.outcome is not Outcome.CONVERGED or self._is_solved():
                return L
            if self._is_sharp(smoothing / 4.0):
                before, value = value, self._exact(L)
                if self._is_sharp(smoothing) and before - value <= 2.0 * self.tol * (value + 0.2 * OBJECTIVE_FLOOR):
                    return L
            smoothing /= 4.0

    def _start(self) -> Array:
        """A multiple of the identity that puts target neighbours about one margin apart."""
        anchors, places = np.nonzero(self.loss.targets >= 0)
        gaps = self.rows[anchors] - self.rows[self.loss.targets[anchors, places]]
        return np.eye(self.rows.shape[1]) / math.sqrt(max(np.vdot(gaps, gaps) / len(gaps), 1e-200))

    def _loss_of(self, Z: Array, smoothing: float) -> Evaluation:
        return self.impostors.evaluate(Z, smoothing) if self.impostors else evaluate(self.loss, Z, Z, smoothing)

    def _objective(self, smoothing: float, *extra: Penalty) -> Penalty:
        return factored_objective(self.rows, partial(self._loss_of, smoothing=smoothing), *self.penalties, *extra)

    def _is_solved(self) -> bool:
        # No objective is negative, so a value this small is within the tolerance of the optimum.
        return not self.impostors and self._value <= self.tol * OBJECTIVE_FLOOR

    def _trim(self, L: Array, most: int | None = None) -> Array:
        Z = self.rows @ L.T
        gram = Z.T @ Z / len(Z)
        return trim(L, gram, 0.1 * self.tol * min(1.0, float(np.trace(gram))), most)

    def _descend(self, L: Array, smoothing: float, *extra: Penalty, thorough: bool = True) -> Array:
        objective = self._objective(smoothing, *extra)
        while self.n_iter < self.max_iter:
            steps = TRIM_EVERY * (1 if self.whitened else 4) if len(L) > 32 else self.max_iter
            found = lbfgs.minimize(objective, L, min(steps, self.max_iter - self.n_iter), self.tol, OBJECTIVE_FLOOR)
            self.n_iter, self.outcome, self._value = (self.n_iter + found.n_iter, found.outcome, found.objective)
            if found.outcome is Outcome.NOT_FINITE:
                return L
            L = self._trim(found.point)
            tolerance = self.tol if thorough else 0.05
            if found.outcome is Outcome.CONVERGED and self._misses_nothing(L, objective, smoothing, tolerance):
                return L
        self.outcome = Outcome.OUT_OF_ITERATIONS
        return L

    def _misses_nothing(self, L: Array, objective: Penalty, smoothing: float, tolerance: float) -> bool:
        """The full check of a working set: impostors outside it add next to nothing."""
        if self.impostors is None:
            return True
        before = objective(L)[0]
        self._scan(L, smoothing)
        return objective(L)[0] - before <= tolerance * (before + OBJECTIVE_FLOOR)

    def _cap(self, L: Array, sigma_max: float, most: int | None) -> Array:
        """Go on from a free optimum that breaks σ_max(L) ≤ sigma_max."""
        cap = SpectralCap(self.scaling / sigma_max)
        cap.stiffness = self._exact(cap.clip(L)) + OBJECTIVE_FLOOR

        def descend(L: Array, smoothing: float) -> Array:
            # The cap can call for directions that were dropped without it.
            L, before = np.vstack([L, self._spare(1e-3 * smoothing)])[:most], math.inf
            while True:
                L = self._descend(L, smoothing, cap.penalty)
                moved, force = cap.update(L)
                if moved * force <= self.tol * (self._value + OBJECTIVE_FLOOR) and moved**2 <= self.tol:
                    return L
                if self.outcome is not Outcome.CONVERGED:
                    return L
                cap.stiffness, before = cap.stiffness * (2.0 if moved > 0.5 * before else 1.0), moved

        return cap.clip(self._sharpen(descend, cap.clip(L), 1.0))

    def _spare(self, weight: float) -> Array:
        """Faint rows in every direction: descent cannot bring back one that L has lost."""
        return math.sqrt(weight) * self._start()
