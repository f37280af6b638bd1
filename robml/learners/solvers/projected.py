"""Spectral projected gradient, for smooth losses on simple sets.

References
----------
E. G. Birgin, J. M. Martínez and M. Raydan. Nonmonotone spectral projected gradient methods on convex sets.
SIAM Journal on Optimization 10(4), 2000.
"""

import math
from collections.abc import Callable

import numpy as np

from robml.learners.solvers.lbfgs import ARMIJO, FIRST_STEP, Objective, blame, has_descended
from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array

WINDOW = 10  # steps over which progress is judged
NONMONOTONE = 5  # a step must beat the worst of this many recent values
MAX_TRIALS = 40  # in one line search
OBJECTIVE_FLOOR = 0.1


def minimize(
    objective: Objective, project: Callable[[Array], Array], start: Array, max_iter: int, tol: float
) -> Solution:
    """Minimise a non-negative function. Stops once it is near 0, or WINDOW steps together gain little."""
    point = project(start)
    value, gradient = objective(point)
    best = point
    recent = [value]
    records = [value]  # the least value so far, after each step

    def ended(n_iter: int, outcome: Outcome) -> Solution:
        return Solution(point=best, objective=records[-1], n_iter=n_iter, outcome=outcome)

    step = FIRST_STEP * float(np.linalg.norm(point) / (np.linalg.norm(gradient) or 1.0))
    for iteration in range(1, max_iter + 1):
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            return ended(iteration - 1, Outcome.NOT_FINITE)
        outcome = Outcome.CONVERGED
        for _ in range(MAX_TRIALS):
            trial = project(point - step * gradient)
            value, new_gradient = objective(trial)
            move = trial - point
            satisfies_armijo = value <= max(recent[-NONMONOTONE:]) + ARMIJO * min(float(np.vdot(gradient, move)), 0.0)
            if satisfies_armijo:
                break
            outcome = blame(recent[-1], value, float(np.vdot(new_gradient, move)), outcome)
            step /= 4.0
        else:
            return ended(iteration, outcome)
        unmoved = not has_descended(recent[-1], value) and not has_descended(value, recent[-1])
        if unmoved and outcome is not Outcome.CONVERGED:
            return ended(iteration, outcome)
        # Barzilai and Borwein's step sᵀs/sᵀy.
        curvature = float(np.vdot(move, new_gradient - gradient))
        step = min(float(np.vdot(move, move)) / curvature, 1e3 * step) if curvature > 0 else 4.0 * step
        point = trial
        gradient = new_gradient
        if value < records[-1]:
            best = point
        recent.append(value)
        records.append(min(value, records[-1]))
        gain = records[-WINDOW - 1] - records[-1] if iteration >= WINDOW else math.inf
        if min(gain, records[-1]) <= tol * (records[-1] + OBJECTIVE_FLOOR) or not move.any():
            return ended(iteration, Outcome.CONVERGED)
    return ended(max_iter, Outcome.OUT_OF_ITERATIONS)


def minimize_in_stages(
    objectives: list[Objective], project: Callable[[Array], Array], start: Array, max_iter: int, tol: float
) -> Solution:
    """Each objective starts from the answer to the one before, within one budget of steps."""
    point = start
    n_iter = 0
    for objective in objectives:
        found = minimize(objective, project, point, max_iter - n_iter, tol)
        point = found.point
        n_iter = n_iter + found.n_iter
    return Solution(point=point, objective=found.objective, n_iter=n_iter, outcome=found.outcome)


def onto_spectral_box(M: Array, cap: float = math.inf, pinned: bool = False) -> Array:
    """The nearest matrix with eigenvalues in [0, 1] and ‖M‖_F² ≤ cap; if `pinned`, the largest is 1."""
    values, vectors = np.linalg.eigh(M)
    free = np.maximum(values[: len(values) - pinned], 0.0)
    room = cap - pinned
    if np.sum(np.minimum(free, 1.0) ** 2) > room:
        # With the t largest at 1, the rest shrink by a common factor; the true factor is the largest of these.
        rest = np.cumsum(free * free)[::-1]
        left = np.maximum(room - np.arange(len(free)), 0.0)
        free = free * np.sqrt(np.max(left[rest > 0] / rest[rest > 0]))
    values = np.append(np.minimum(free, 1.0), np.ones(int(pinned)))
    return (vectors * values) @ vectors.T


def onto_spectral_ball(L: Array) -> Array:
    """The nearest matrix with σ_max ≤ 1."""
    squares, axes = np.linalg.eigh(L @ L.T)
    return L if squares[-1] <= 1.0 else (axes / np.sqrt(np.maximum(squares, 1.0))) @ (axes.T @ L)


def onto_l1_balls(rows: Array) -> Array:
    """Each vector along the last axis, moved to the nearest point with ‖·‖₁ ≤ 1."""
    sizes = np.abs(rows)
    excess = np.cumsum(-np.sort(-sizes, axis=-1), axis=-1) - 1.0
    cut = np.max(excess / np.arange(1, rows.shape[-1] + 1), axis=-1, keepdims=True)
    return np.sign(rows) * np.maximum(sizes - np.maximum(cut, 0.0), 0.0)
