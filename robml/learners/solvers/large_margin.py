"""LMNN's solver: L-BFGS on L through ever sharper hinges, dropping directions as they die."""

import math
from functools import partial

import numpy as np

from robml.learners.losses.impostors import ImpostorSet
from robml.learners.losses.laplacian import Evaluation, evaluate
from robml.learners.losses.margin import MarginLoss
from robml.learners.solvers import lbfgs
from robml.learners.solvers.factored import Penalty, factored_objective, preconditioner, squared_frobenius, trim
from robml.learners.solvers.solution import Outcome, Solution
from robml.learners.span import Span, squared_singular_values
from robml.numerics import Array

WORKING_SET_ROWS = 1024
OBJECTIVE_FLOOR = 0.1
TRIM_EVERY = 25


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
        L, smoothing = self._start(), 1.0
        while True:
            # The rounded hinge is off by about smoothing², so that is how sharp it has to get.
            last = smoothing**2 <= 4.0 * self.tol
            L = self._descend(L, smoothing, thorough=last)
            if n_components is not None and len(L) > n_components:
                L = self._trim(L, n_components)
            elif last or self.outcome is not Outcome.CONVERGED or self._is_solved():
                break
            else:
                smoothing /= 4.0
        if sigma_max is not None:
            L = self._cap(L, smoothing, sigma_max, n_components)
        if sigma_max is not None or self.outcome is not Outcome.CONVERGED:
            self.impostors = None  # the working set was not checked at this L
        return Solution(L * self.scaling, self._objective(0.0)(L)[0], self.n_iter, self.outcome)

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
        if self.impostors and self.n_iter == 0:
            self.impostors.scan(self.rows @ L.T, smoothing)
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
        complete = self.impostors.scan(self.rows @ L.T, smoothing)
        if self.impostors.overflowed:
            self.impostors = None
            return False
        return complete and objective(L)[0] - before <= tolerance * (before + OBJECTIVE_FLOOR)

    def _cap(self, L: Array, smoothing: float, sigma_max: float, most: int | None) -> Array:
        """Enforce σ_max(L) ≤ sigma_max by an augmented Lagrangian, if the free optimum breaks it."""
        scaling = self.scaling / sigma_max
        if squared_singular_values(L * scaling)[-1] <= 1.0:
            return L
        identity, multiplier = np.eye(len(scaling)), np.zeros((len(scaling), len(scaling)))

        def clipped(L: Array) -> Array:
            _, singular, axes = np.linalg.svd(L * scaling, full_matrices=False)
            return np.minimum(singular, 1.0)[:, None] * axes / scaling

        def pressure(L: Array) -> Array:
            unit = L * scaling
            values, vectors = np.linalg.eigh(multiplier + stiffness * (unit.T @ unit - identity))
            return (vectors[:, values > 0] * values[values > 0]) @ vectors[:, values > 0].T

        def barrier(L: Array) -> tuple[float, Array]:
            force = pressure(L)
            return float(np.vdot(force, force)) / (2.0 * stiffness), 2.0 * (L * scaling) @ force * scaling

        objective = self._objective(smoothing)
        stiffness = objective(clipped(L))[0] + OBJECTIVE_FLOOR
        # The cap can call for directions that the free optimum had dropped.
        spare = math.sqrt(0.01 / len(scaling)) * self._start()
        L = clipped(np.vstack([clipped(L), spare]))[:most]
        while self.outcome is Outcome.CONVERGED:
            L = self._descend(L, smoothing, barrier)
            force, value = pressure(L), objective(L)[0]
            moved, multiplier = np.linalg.norm(force - multiplier) / stiffness, force
            if moved * np.linalg.norm(force) <= self.tol * (value + OBJECTIVE_FLOOR) and moved**2 <= self.tol:
                break
            stiffness *= 2.0
        return clipped(L)
