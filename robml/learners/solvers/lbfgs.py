"""L-BFGS with a compiled recursion. SciPy's spends more time on itself than these objectives take."""

import math
from collections.abc import Callable

import numpy as np

from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined

Objective = Callable[[Array], tuple[float, Array]]
WINDOW = 5


def minimize(
    objective: Objective, start: Array, max_iter: int, tol: float, floor: float = 0.0, memory: int = 8
) -> Solution:
    """Minimise a non-negative function.

    Stops once it is below tol·floor, or WINDOW steps together gain less than tol·(value + floor).
    """
    point = np.ascontiguousarray(start)
    value, gradient = objective(point)
    if not math.isfinite(value):
        return Solution(point, value, 0, Outcome.NOT_FINITE)
    moves, changes = np.empty((memory, point.size)), np.empty((memory, point.size))
    curvatures, stored, values = np.empty(memory), 0, [value]
    length = math.sqrt(np.vdot(gradient, gradient))
    direction = gradient * (-0.1 * (math.sqrt(np.vdot(point, point)) or 1.0) / (length or 1.0))
    slope = float(np.vdot(gradient, direction))
    for iteration in range(1, max_iter + 1):
        found = _line_search(objective, point, direction, value, slope) if slope < 0 else None
        if found is None:
            return Solution(point, value, iteration, Outcome.CONVERGED)
        step, point, value, new_gradient = found
        values.append(value)
        gain = values[-WINDOW - 1] - value if iteration >= WINDOW else math.inf
        if value <= tol * floor or gain <= tol * (value + floor):
            return Solution(point, value, iteration, Outcome.CONVERGED)
        stored, slope = _next_direction(
            direction.ravel(), step, gradient.ravel(), new_gradient.ravel(), moves, changes, curvatures, stored
        )
        gradient = new_gradient
    return Solution(point, value, max_iter, Outcome.OUT_OF_ITERATIONS)


def _line_search(
    objective: Objective, point: Array, direction: Array, value: float, slope: float
) -> tuple[float, Array, float, Array] | None:
    """A step that meets the weak Wolfe conditions, or None where rounding leaves no descent."""
    step, shrunk, best = 1.0, False, None
    for _ in range(30):
        trial = point + direction if step == 1.0 else point + step * direction
        new_value, gradient = objective(trial)
        if new_value <= value + 1e-4 * step * slope:
            best = (step, trial, new_value, gradient)
            if shrunk or np.vdot(gradient, direction) >= 0.9 * slope:
                break
            step *= 4.0
        elif best is not None:
            break
        else:
            parabola = -0.5 * slope * step / (new_value - value - step * slope)
            step, shrunk = step * (min(max(parabola, 0.1), 0.5) if math.isfinite(parabola) else 0.1), True
    return best


@inlined
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@inlined
def _add(target: Array, factor: float, source: Array) -> None:
    for i in range(target.size):
        target[i] += factor * source[i]


@compiled
def _next_direction(
    direction: Array, step: float, old: Array, gradient: Array, moves: Array, changes: Array,
    curvatures: Array, stored: int,
) -> tuple[int, float]:  # fmt: skip
    """Record the last step, and overwrite `direction` by the two-loop recursion."""
    memory = len(curvatures)
    curvature = step * (_dot(direction, gradient) - _dot(direction, old))
    if curvature > 0:
        move, change = moves[stored % memory], changes[stored % memory]
        for i in range(direction.size):
            move[i], change[i] = step * direction[i], gradient[i] - old[i]
        curvatures[stored % memory] = curvature
        stored += 1
    if stored == 0:
        scale = step * np.sqrt(_dot(direction, direction) / _dot(gradient, gradient))
    else:
        last = (stored - 1) % memory
        scale = curvatures[last] / _dot(changes[last], changes[last])
    for i in range(direction.size):
        direction[i] = -gradient[i]
    shares, oldest = np.empty(memory), max(stored - memory, 0)
    for age in range(stored - 1, oldest - 1, -1):
        slot = age % memory
        shares[slot] = _dot(moves[slot], direction) / curvatures[slot]
        _add(direction, -shares[slot], changes[slot])
    for i in range(direction.size):
        direction[i] *= scale
    for age in range(oldest, stored):
        slot = age % memory
        _add(direction, shares[slot] - _dot(changes[slot], direction) / curvatures[slot], moves[slot])
    return stored, _dot(gradient, direction)
