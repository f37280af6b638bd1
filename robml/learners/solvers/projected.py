"""Spectral projected gradient (Birgin, Martínez & Raydan), for smooth losses on simple sets."""

import math
from collections.abc import Callable

import numpy as np

from robml.learners.solvers.lbfgs import Objective
from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array

WINDOW = 10
OBJECTIVE_FLOOR = 0.1


def minimize(
    objective: Objective, project: Callable[[Array], Array], start: Array, max_iter: int, tol: float
) -> Solution:
    """Minimise a non-negative function. Stops once it is near 0, or WINDOW steps together gain little."""
    point = project(start)
    value, gradient = objective(point)
    best, recent, records = point, [value], [value]
    step = 0.1 * float(np.linalg.norm(point) / (np.linalg.norm(gradient) or 1.0))
    for iteration in range(1, max_iter + 1):
        for _ in range(40):
            trial = project(point - step * gradient)
            value, new_gradient = objective(trial)
            if value <= max(recent[-5:]) + 1e-4 * min(float(np.vdot(gradient, trial - point)), 0.0):
                break
            step /= 4.0
        else:
            return Solution(best, records[-1], iteration, Outcome.CONVERGED)
        move = trial - point
        curvature = float(np.vdot(move, new_gradient - gradient))
        step = min(float(np.vdot(move, move)) / curvature, 1e3 * step) if curvature > 0 else 4.0 * step
        point, gradient = trial, new_gradient
        best = point if value < records[-1] else best
        recent.append(value)
        records.append(min(value, records[-1]))
        gain = records[-WINDOW - 1] - records[-1] if iteration >= WINDOW else math.inf
        if min(gain, records[-1]) <= tol * (records[-1] + OBJECTIVE_FLOOR) or not move.any():
            return Solution(best, records[-1], iteration, Outcome.CONVERGED)
    return Solution(best, records[-1], max_iter, Outcome.OUT_OF_ITERATIONS)


def minimize_in_stages(
    objectives: list[Objective], project: Callable[[Array], Array], start: Array, max_iter: int, tol: float
) -> Solution:
    """Each objective starts from the answer to the one before, within one budget of steps."""
    point, n_iter = start, 0
    for objective in objectives:
        found = minimize(objective, project, point, max_iter - n_iter, tol)
        point, n_iter = found.point, n_iter + found.n_iter
    return Solution(point, found.objective, n_iter, found.outcome)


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
