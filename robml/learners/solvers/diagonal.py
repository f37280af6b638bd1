"""Minimise a loss of M = diag(w) plus a linear cost, over w ≥ 0, on a working set of columns."""

import numpy as np
import scipy.optimize

from robml.learners.losses.base import Loss, exact_value
from robml.learners.solvers.relevance import ExtendedBIC
from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array

# Most weights reach zero within a few steps, after which their columns need not be multiplied.
STEPS_WHILE_WIDE = 10
NARROW = 48
# The statuses of SciPy's L-BFGS-B.
_ITERATION_LIMIT = 1
_ABNORMAL = 2


def diagonal_objective(w: Array, loss: Loss, X: Array, costs: Array) -> tuple[float, Array]:
    used = np.flatnonzero(w > 0)
    Z = (X if len(used) == len(w) else np.take(X, used, axis=1)) * np.sqrt(w[used]).astype(X.dtype)
    value, _, product = loss.evaluate(Z, X, 0.0)
    return value + float(costs @ w), np.einsum("ij,ij->j", X, product) + costs


def minimize_diagonal(
    loss: Loss, X: Array, costs: Array, start: Array, max_iter: int, tol: float, thorough: bool = True
) -> Solution:
    """Bounded L-BFGS. If `thorough`, it looks at every column before it stops."""
    w = start.copy()
    n_iter = 0
    settled = False
    value, gradient = diagonal_objective(w, loss, X, costs)
    while n_iter < max_iter:
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return Solution(point=w, objective=value, n_iter=n_iter, outcome=Outcome.NOT_FINITE)
        working = np.flatnonzero((w > 0) | (gradient < 0))
        if not working.size or (settled and not np.any((w == 0) & (gradient < -0.01 * costs))):
            return Solution(point=w, objective=value, n_iter=max(n_iter, 1), outcome=Outcome.CONVERGED)
        steps = min(STEPS_WHILE_WIDE if len(working) > NARROW else max_iter, max_iter - n_iter)
        known = value, gradient[working]
        found = _descend(loss, np.take(X, working, axis=1), costs[working], w[working], known, steps, tol)
        gain = value - found.fun
        settled = found.status != _ITERATION_LIMIT
        w[working] = found.x
        n_iter = n_iter + max(found.nit, 1)
        if settled and (not gain > tol or not thorough or len(working) == len(w)):
            return Solution(point=w, objective=float(found.fun), n_iter=n_iter, outcome=_outcome(found, tol))
        value, gradient = diagonal_objective(w, loss, X, costs)
    return Solution(point=w, objective=value, n_iter=n_iter, outcome=Outcome.OUT_OF_ITERATIONS)


def _outcome(found: scipy.optimize.OptimizeResult, tol: float) -> Outcome:
    """An abnormal exit is a failed line search, which is harmless only where the projected gradient is about 0."""
    if not (np.isfinite(found.fun) and np.isfinite(found.jac).all()):
        return Outcome.NOT_FINITE
    projected = np.minimum(found.jac, found.x)
    if found.status == _ABNORMAL and np.abs(projected).max() > np.sqrt(tol):
        return Outcome.STALLED
    return Outcome.CONVERGED


def _descend(
    loss: Loss, X: Array, costs: Array, start: Array, at_start: tuple[float, Array], steps: int, tol: float
) -> scipy.optimize.OptimizeResult:
    def objective(w: Array) -> tuple[float, Array]:
        return at_start if np.array_equal(w, start) else diagonal_objective(w, loss, X, costs)

    options = {"maxiter": steps, "ftol": tol, "gtol": 1e-3 * tol}
    bounds = scipy.optimize.Bounds(0.0, np.inf)
    return scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)


def drop_weak_columns(
    loss: Loss, X: Array, costs: Array, found: Solution, charge: ExtendedBIC, max_iter: int, tol: float
) -> Solution:
    """Backward elimination of the charged columns that do not earn their charge. The last column always stays."""
    kept = np.flatnonzero(found.point)
    w = found.point[found.point > 0]
    value = found.objective
    n_iter = found.n_iter
    outcome = found.outcome
    batch = len(kept)
    while len(kept) > 1 and charge(kept) > 0 and outcome is Outcome.CONVERGED:
        columns = np.take(X, kept, axis=1)
        suspects = np.flatnonzero(charge.suspects[kept])
        without = w * (1.0 - np.eye(len(w))[suspects])
        harm = np.array([exact_value(loss, columns * np.sqrt(row)) + costs[kept] @ row for row in without]) - value
        # Columns can stand in for each other, so only half of the weak ones go before the rest are refitted.
        batch = max(1, min(batch, int(np.sum(harm < charge(kept) / len(suspects))) // 2))
        stay = np.delete(np.arange(len(kept)), suspects[np.argsort(harm, kind="stable")[:batch]])
        trial = minimize_diagonal(loss, columns[:, stay], costs[kept[stay]], w[stay], max_iter, tol)
        fewer = kept[stay][trial.point > 0]
        if fewer.size and trial.objective + charge(fewer) < value + charge(kept):
            kept = fewer
            w = trial.point[trial.point > 0]
            value = trial.objective
            outcome = trial.outcome
        elif batch == 1:
            break
        else:
            batch //= 2
        n_iter += trial.n_iter
    weights = np.zeros_like(found.point)
    weights[kept] = w
    return Solution(point=weights, objective=value, n_iter=n_iter, outcome=outcome)
