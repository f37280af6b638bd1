"""The optimisers that learners share, and the `Solution` that each hands back.

References
----------
D. P. Kingma and J. Ba. Adam: a method for stochastic optimization. ICLR, 2015.
J. Nocedal and S. J. Wright. Numerical Optimization, second edition, chapters 3 and 7. Springer, 2006.
E. G. Birgin, J. M. Martínez and M. Raydan. Nonmonotone spectral projected gradient methods on convex sets.
SIAM Journal on Optimization 10(4), 2000.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined


class Outcome(Enum):
    """Why a solver stopped. Any outcome but CONVERGED makes `fit` warn.

    Examples
    --------
    >>> import robml
    >>> robml.Outcome.STALLED.value
    'could make no more progress'
    """

    CONVERGED = "converged"
    OUT_OF_ITERATIONS = "reached the iteration limit"
    STALLED = "could make no more progress"
    NOT_FINITE = "met a value that is not finite"


@dataclass(frozen=True)
class Solution:
    """What a solver hands back.

    Parameters
    ----------
    point : ndarray
        The minimiser. From `MetricLearner._solve` it is L, of shape (n_outputs, n_columns).
    objective : float
        Its value.
    n_iter : int
        The steps taken.
    outcome : Outcome
        Why they stopped.
    gap : float, default=nan
        An upper limit on objective − optimum, where the solver can prove one.

    Examples
    --------
    >>> import numpy as np, robml
    >>> robml.Solution(point=np.eye(2), objective=0.0, n_iter=1, outcome=robml.Outcome.CONVERGED).gap
    nan
    """

    point: Array
    objective: float
    n_iter: int
    outcome: Outcome
    gap: float = math.nan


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


def lbfgs(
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


PROJECTED_WINDOW = 10  # steps over which progress is judged
NONMONOTONE = 5  # a step must beat the worst of this many recent values
PROJECTED_TRIALS = 40  # in one line search
OBJECTIVE_FLOOR = 0.1


def projected_gradient(
    objective: Objective, project: Callable[[Array], Array], start: Array, max_iter: int, tol: float
) -> Solution:
    """Minimise a non-negative function. Stops once it is near 0, or PROJECTED_WINDOW steps together gain little."""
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
        for _ in range(PROJECTED_TRIALS):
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
        gain = records[-PROJECTED_WINDOW - 1] - records[-1] if iteration >= PROJECTED_WINDOW else math.inf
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
        found = projected_gradient(objective, project, point, max_iter - n_iter, tol)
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


def least_structural_risk(
    solve: Callable[[int], tuple[Solution, float, bool]], penalty: Callable[[float], float], most: float
) -> tuple[Solution, Solution]:
    """Try rising caps up to `most`, until the penalty alone exceeds the best sum. Returns the best fit, and the last.

    `solve(cap)` gives a fit, the d that it reached, and whether a higher cap would be of no use.
    """
    fits: list[Solution] = []
    cap = 1
    while not fits or (cap <= most and penalty(cap) < min(fit.objective for fit in fits)):
        fit, reached, is_last = solve(cap)
        fits.append(replace(fit, objective=fit.objective + penalty(reached * (1.0 - 1e-9))))
        if is_last:
            break
        cap = max(cap + 1, int(1.5 * cap))
    best = min(fits, key=lambda fit: fit.objective)
    return replace(best, n_iter=sum(fit.n_iter for fit in fits)), fits[-1]


class Adam:
    """Kingma and Ba's running moments of the gradient, which turn each gradient into a step."""

    def __init__(self, start: Array, first_moment: float, second_moment: float) -> None:
        self.betas = (first_moment, second_moment)
        self.mean = np.zeros_like(start)
        self.square = np.zeros_like(start)
        self.n_steps = 0

    def step(self, gradient: Array, rate: float, epsilon: Callable[[Array], float]) -> Array:
        """rate·m̂/(√v̂ + ε), where ε may depend on √v. The gradient is overwritten."""
        first, second = self.betas
        self.n_steps += 1
        self.mean += (1 - first) * (gradient - self.mean)
        gradient *= gradient
        self.square += (1 - second) * (gradient - self.square)
        root = np.sqrt(self.square, out=gradient)
        root += epsilon(root)
        unbiased = math.sqrt(1 - second**self.n_steps) / (1 - first**self.n_steps)
        return rate * unbiased * self.mean / root
