"""Descent on a clipped loss, over M with eigenvalues in [0, 1] and a cap on ‖M‖_F²."""

from dataclasses import replace
from functools import partial

import numpy as np

from robml.learners.losses.base import Loss, exact_value
from robml.learners.solvers import lbfgs
from robml.learners.solvers.factored import at_unit_norm, factored_objective, preconditioner, squared_frobenius
from robml.learners.solvers.projected import OBJECTIVE_FLOOR, minimize_in_stages, onto_spectral_box
from robml.learners.solvers.solution import Solution
from robml.learners.solvers.span import Span, factor, scale_free_factor
from robml.numerics import Array


class ClippedSolver:
    """The limits on M seldom bind, so fast unconstrained descent goes first, and projection follows if needed."""

    def __init__(
        self,
        hinge: Loss,
        clipped: Loss,
        span: Span,
        strength: float,
        typical: float,
        pinned: bool,
        tol: float,
        max_iter: int,
    ) -> None:
        # The clipped loss is flat far from its limits, so the convex hinge finds the start.
        self.stages = [(hinge, 0.5), (clipped, 0.2), (clipped, 0.02)]
        self.X = span.coordinates
        self.strength = strength
        self.pinned = pinned
        self.tol = tol
        self.max_iter = max_iter
        self.free = self._descend_freely(span, typical)

    def _descend_freely(self, span: Span, typical: float) -> Solution:
        scaling = preconditioner(span, self.strength)[0]
        rows = self.X * scaling
        penalty = squared_frobenius(self.strength, scaling)
        L = np.eye(len(scaling)) * np.sqrt(typical * len(rows) / (2.0 * np.vdot(rows, rows)))
        n_iter = 0
        if self.pinned:
            # The largest singular value has a gradient only where it stands alone.
            L = np.diag(np.append(1.0, np.full(len(scaling) - 1, 0.5)) / scaling)
        for loss, smoothing in self.stages:
            objective = factored_objective(rows, loss, smoothing, penalty)
            objective = at_unit_norm(objective, scaling) if self.pinned else objective
            found = lbfgs.minimize(objective, L, self.max_iter - n_iter, self.tol, OBJECTIVE_FLOOR)
            L = found.point
            n_iter = n_iter + found.n_iter
            outcome = found.outcome
        L = L * scaling
        return Solution(
            point=L.T @ L / (np.linalg.norm(L, 2) ** 2 if self.pinned else 1.0),
            objective=np.nan,
            n_iter=n_iter,
            outcome=outcome,
        )

    def solve(self, cap: float) -> Solution:
        """The point is M."""
        found = self.free
        M = self.free.point
        excess = max(np.linalg.eigvalsh(M)[-1], np.sqrt(np.vdot(M, M) / cap))
        if excess > 1.0 + 1e-12:
            stages = [matrix_objective(loss, self.X, self.strength, smoothing) for loss, smoothing in self.stages]
            project = partial(onto_spectral_box, cap=cap, pinned=self.pinned)
            found = minimize_in_stages(stages, project, M, self.max_iter - found.n_iter, self.tol)
            found = replace(found, n_iter=found.n_iter + self.free.n_iter)
        loss = exact_value(self.stages[-1][0], self.X @ scale_free_factor(found.point).T)
        return replace(found, objective=loss + self.strength * float(np.vdot(found.point, found.point)))


def matrix_objective(loss: Loss, X: Array, strength: float, smoothing: float) -> lbfgs.Objective:
    """The function of M that gives the loss plus Λ‖M‖_F², and its gradient."""

    def objective(M: Array) -> tuple[float, Array]:
        value, _, product = loss.evaluate(X @ factor(M).T, X, smoothing)
        return value + strength * float(np.vdot(M, M)), X.T @ product + 2.0 * strength * M

    return objective
