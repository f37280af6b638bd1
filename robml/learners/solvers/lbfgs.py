"""L-BFGS with a compiled two-loop recursion. SciPy's spends more time on itself than these objectives take.

References
----------
J. Nocedal and S. J. Wright. Numerical Optimization, second edition, chapters 3 and 7. Springer, 2006.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined

Objective = Callable[[Array], tuple[float, Array]]
WINDOW = 5  # steps over which progress is judged
FIRST_STEP = 0.1  # the first move, as a share of the starting point's length
ARMIJO = 1e-4  # c₁ of the Wolfe conditions
CURVATURE = 0.9  # c₂
MAX_TRIALS = 30  # in one line search
ROUNDING = 1e-10  # a relative change of the objective that may be no more than rounding


class Step(NamedTuple):
    length: float
    point: Array
    value: float
    gradient: Array


def blame(value: float, new_value: float, new_slope: float, so_far: Outcome) -> Outcome:
    """Update the outcome to report if a line search finds no descent, after it has rejected one more trial.

    Past a true minimum or kink, a higher value comes with a rising slope. If the slope still falls at the
    shortest step whose rise can be measured, the gradient is not the objective's.
    """
    if not (math.isfinite(new_value) and math.isfinite(new_slope)):
        return Outcome.NOT_FINITE
    if new_value - value <= ROUNDING * abs(value):
        return so_far
    return Outcome.STALLED if new_slope < 0 else Outcome.CONVERGED


def has_descended(value: float, new_value: float) -> bool:
    return value - new_value > ROUNDING * abs(value)


def minimize(
    objective: Objective, start: Array, max_iter: int, tol: float, floor: float = 0.0, memory: int = 8
) -> Solution:
    """Minimise a non-negative function, which returns its value and its gradient in the shape of `start`.

    Works in the precision of `start`. Stops once the value is below tol·floor, or WINDOW steps together gain less
    than tol·(value + floor).
    """
    point = np.ascontiguousarray(start)
    value, gradient = objective(point)
    if not math.isfinite(value):
        return Solution(point=point, objective=value, n_iter=0, outcome=Outcome.NOT_FINITE)
    moves = np.empty((memory, point.size), point.dtype)  # s = the change of the point, for the last few steps
    changes = np.empty((memory, point.size), point.dtype)  # y = the change of the gradient
    curvatures = np.empty(memory)  # sᵀy
    stored = 0
    values = [value]
    steepness = math.sqrt(np.vdot(gradient, gradient))
    direction = gradient * (-FIRST_STEP * (math.sqrt(np.vdot(point, point)) or 1.0) / (steepness or 1.0))
    slope = float(np.vdot(gradient, direction))
    for iteration in range(1, max_iter + 1):
        step = _line_search(objective, point, direction, value, slope)
        if isinstance(step, Outcome):
            return Solution(point=point, objective=value, n_iter=iteration, outcome=step)
        point = step.point
        value = step.value
        values.append(value)
        gain = values[-WINDOW - 1] - value if iteration >= WINDOW else math.inf
        if value <= tol * floor or gain <= tol * (value + floor):
            return Solution(point=point, objective=value, n_iter=iteration, outcome=Outcome.CONVERGED)
        stored, slope = _next_direction(
            direction.ravel(), step.length, gradient.ravel(), step.gradient.ravel(), moves, changes, curvatures, stored
        )
        gradient = step.gradient
    return Solution(point=point, objective=value, n_iter=max_iter, outcome=Outcome.OUT_OF_ITERATIONS)


def _line_search(objective: Objective, point: Array, direction: Array, value: float, slope: float) -> Step | Outcome:
    """A step that meets the weak Wolfe conditions, or else the reason why there is none."""
    if not slope < 0:
        # The recursion divides by the gradient's length, so an exact zero also ends here, as NaN.
        return Outcome.CONVERGED if np.isfinite(objective(point)[1]).all() else Outcome.NOT_FINITE
    length = 1.0
    has_shrunk = False
    best = None
    outcome = Outcome.CONVERGED
    for _ in range(MAX_TRIALS):
        trial = point + direction if length == 1.0 else point + length * direction
        new_value, gradient = objective(trial)
        # f(x + td) ≤ f(x) + c₁·t·∇f(x)ᵀd
        satisfies_armijo = new_value <= value + ARMIJO * length * slope
        if satisfies_armijo:
            best = Step(length, trial, new_value, gradient)
            # ∇f(x + td)ᵀd ≥ c₂·∇f(x)ᵀd
            if has_shrunk or np.vdot(gradient, direction) >= CURVATURE * slope:
                break
            length *= 4.0
        elif best is not None:
            break
        else:
            outcome = blame(value, new_value, float(np.vdot(gradient, direction)), outcome)
            # The minimum of the parabola through f(x), its slope and the trial, as a share of this step.
            share = -0.5 * slope * length / (new_value - value - length * slope)
            length *= min(max(share, 0.1), 0.5) if math.isfinite(share) else 0.1
            has_shrunk = True
    if best is None or (outcome is not Outcome.CONVERGED and not has_descended(value, best.value)):
        return outcome
    return best


@inlined
def _dot(a: Array, b: Array) -> float:
    total = a.dtype.type(0)
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@inlined
def _add(target: Array, factor: float, source: Array) -> None:
    rounded = target.dtype.type(factor)
    for i in range(target.size):
        target[i] += rounded * source[i]


@compiled
def _next_direction(
    direction: Array,
    step: float,
    old: Array,
    gradient: Array,
    moves: Array,
    changes: Array,
    curvatures: Array,
    stored: int,
) -> tuple[int, float]:
    """Store the last step, and overwrite `direction` by the two-loop recursion."""
    memory = len(curvatures)
    curvature = step * (_dot(direction, gradient) - _dot(direction, old))
    if curvature > 0:
        move = moves[stored % memory]
        change = changes[stored % memory]
        for i in range(direction.size):
            move[i] = step * direction[i]
            change[i] = gradient[i] - old[i]
        curvatures[stored % memory] = curvature
        stored += 1
    if stored == 0:
        scale = step * np.sqrt(_dot(direction, direction) / _dot(gradient, gradient))
    else:
        last = (stored - 1) % memory
        scale = curvatures[last] / _dot(changes[last], changes[last])
    for i in range(direction.size):
        direction[i] = -gradient[i]
    shares = np.empty(memory)
    oldest = max(stored - memory, 0)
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
