"""Minimise a convex loss plus c‖M‖ over positive semidefinite M, with a proof of how close the answer is.

Each round runs L-BFGS on a factor of M, with the hinge rounded and the norm replaced by its augmented
Lagrangian. The round's derivatives give an affine function below the objective. If its slope is positive
semidefinite, its value at M = 0 is a lower bound on the optimum; if not, the negative directions are
exactly those that the factor lacks, and they are added.
"""

import math

import numpy as np

from robml.learners.losses import Loss
from robml.learners.losses.laplacian import evaluate, exact_value
from robml.learners.penalties import Norm
from robml.learners.solvers import lbfgs
from robml.learners.solvers.factored import factored_objective, trim
from robml.learners.solvers.pruning import prune
from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array

MAX_ROUNDS = 200
# Gaps are relative to the objective, or to this where the data is separable and the optimum is about 0.
OBJECTIVE_FLOOR = 1e-4


class ConvexSolver:
    def __init__(self, loss: Loss, X: Array, norm: Norm, strength: float, tol: float) -> None:
        self.loss, self.X, self.norm, self.strength, self.tol = loss, X, norm, strength, tol
        variances, axes = np.linalg.eigh(X.T @ X / len(X))
        spread = np.maximum(variances, 1e-14 * variances[-1]) + 3.0 * strength
        # The solver's variable is K, with L = K·whitening.
        self.whitening = np.ascontiguousarray((axes / np.sqrt(spread)).T)
        self.rows = X @ self.whitening.T
        self.spreads = np.mean(X * X, axis=0) + strength if norm.entrywise else np.ones(1)
        self.multiplier = np.zeros((X.shape[1], X.shape[1]))
        self.stiffness: Array | float = 1.0
        self.smoothing, self.tilt, self.size = 1.0, 0.0, 1.0

    def solve(self, max_iter: int) -> Solution:
        """The solution's point is M, with the exact zeros that the norm calls for."""
        p = self.X.shape[1]
        best, upper = np.zeros((p, p)), exact_value(self.loss, np.zeros((len(self.X), 1)))
        K, lower, n_iter, accuracy = np.eye(p) / math.sqrt(2 * p), 0.0, 0, 0.1
        outcome, care = Outcome.STALLED, 0.1
        for round_number in range(MAX_ROUNDS):
            self.stiffness = self._stiffness(K) * min(3.0 * 1.5**round_number, 100.0)
            steps = min(max_iter - n_iter, 50 + 30 * round_number)
            found = lbfgs.minimize(self._objective(), K, steps, care * accuracy**2, memory=20)
            K, n_iter = found.point, n_iter + found.n_iter
            K = trim(K, K @ K.T, 1e-3 * accuracy * min(upper, float(np.vdot(K, K))))
            candidate, value = self._update_multiplier(K, accuracy)
            if value < upper * (1 - 1e-9):
                best, upper = candidate, value
            bound, rounding, missing = self._certify(K)
            lower = max(lower, bound)
            scale = max(lower, OBJECTIVE_FLOOR)
            if upper - lower <= self.tol * scale or n_iter >= max_iter:
                outcome = Outcome.CONVERGED if upper - lower <= self.tol * scale else Outcome.OUT_OF_ITERATIONS
                break
            # A sharper hinge is harder to descend, so it waits until this one is done with.
            if found.outcome is Outcome.CONVERGED:
                care *= 0.3 if accuracy == self.tol and found.n_iter < steps / 4 else 1.0
                accuracy = max(accuracy / 3.0, self.tol)
                if rounding > max(0.5 * accuracy * upper, 0.1 * (upper - lower)):
                    self.smoothing /= 2.5
            self.size = max(float(np.vdot(K, K)), 1e-2)
            self.tilt = 0.15 * accuracy * upper / self.size
            K = np.vstack([K, missing])
        return Solution(best, upper, n_iter, outcome, max(upper - lower, 0.0))

    def _stiffness(self, K: Array) -> Array | float:
        """The inverse of a typical entry of M, or of each entry if the norm allows."""
        diagonal = np.sum((K @ self.whitening) ** 2, axis=0) * self.spreads
        largest = max(float(diagonal.max()), 1e-100)
        if not self.norm.entrywise:
            return 1.0 / largest
        root = np.sqrt(self.spreads / (diagonal + 0.1 * largest))
        return np.outer(root, root)

    def _pressure(self, M: Array) -> tuple[Array, Array]:
        shifted = self.multiplier + self.stiffness * M
        return shifted, self.norm.project(shifted)

    def _objective(self) -> lbfgs.Objective:
        def norm_envelope(K: Array) -> tuple[float, Array]:
            L = K @ self.whitening
            M = L.T @ L
            force = self._pressure(M)[1]
            change = force - self.multiplier
            value = np.vdot(force, M) - 0.5 * np.vdot(change, change / self.stiffness)
            slope = (L @ (force + force.T)) @ self.whitening.T
            return self.strength * float(value), self.strength * slope

        def tilt(K: Array) -> tuple[float, Array]:
            # A slight reward for size leaves the true slope positive definite, which rounding cannot undo.
            share = 2.0 * self.size / (self.size + float(np.vdot(K, K)))
            return 2.0 * self.tilt * self.size * share, (-2.0 * self.tilt * share**2) * K

        return factored_objective(self.rows, lambda Z: evaluate(self.loss, Z, Z, self.smoothing), norm_envelope, tilt)

    def _update_multiplier(self, K: Array, accuracy: float) -> tuple[Array, float]:
        """Take the dual step, and return a feasible M with its exact objective."""
        L = K @ self.whitening
        M = L.T @ L
        shifted, self.multiplier = self._pressure(M)
        if self.norm.rotation_invariant or self.strength == 0:
            return M, self._exact(M, L)
        spreads = np.mean(self.X * self.X, axis=0)
        return prune(L, shifted == self.multiplier, spreads, self._exact, 0.1 * accuracy)

    def _exact(self, M: Array, L: Array) -> float:
        return exact_value(self.loss, self.X @ L.T) + self.strength * self.norm.value(M)

    def _certify(self, K: Array) -> tuple[float, float, Array]:
        """A lower bound on the optimum, what rounding the hinge costs, and rows that K lacks."""
        Z = self.rows @ K.T
        _, minorant, product = evaluate(self.loss, Z, self.rows, self.smoothing)
        slope = self.rows.T @ product
        intercept = minorant - float(np.vdot(K @ slope, K))
        slope += self.strength * self.whitening @ self.multiplier @ self.whitening.T
        values, vectors = np.linalg.eigh((slope + slope.T) / 2)
        lacking = np.flatnonzero(values < 0)[: 4 + len(K) // 2]
        lengths = np.sqrt(0.01 * self.size * np.minimum(-values[lacking], 1.0) / max(len(lacking), 1))
        if values[0] < 0:
            intercept *= self._repair((vectors * values) @ vectors.T)
        return intercept, exact_value(self.loss, Z) - minorant, (vectors[:, lacking] * lengths).T

    def _repair(self, slope: Array) -> float:
        """The factor by which the loss's minorant must shrink for the norm to cover its negative slope."""
        if self.strength == 0:
            return 0.0
        unwhitening = self.whitening / np.einsum("ij,ij->i", self.whitening, self.whitening)[:, None]
        slope = unwhitening.T @ slope @ unwhitening / self.strength
        if self.norm.rotation_invariant:
            values, vectors = np.linalg.eigh(self.multiplier - slope)
            return 1.0 / max(1.0, self.norm.dual((vectors * np.maximum(values, 0.0)) @ vectors.T))
        values, vectors = np.linalg.eigh(-slope)
        covers = [(vectors * np.maximum(values, 0.0)) @ vectors.T, max(values[-1], 0.0) * np.eye(len(values))]
        return 1.0 / max(1.0, min(self.norm.dual(self.multiplier + cover) for cover in covers))
