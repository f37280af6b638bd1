"""Minimise a loss of M = diag(w) plus a linear cost, over w ≥ 0, on a working set of columns."""

import numpy as np
import scipy.optimize

from robml.learners.losses import Loss
from robml.learners.losses.laplacian import evaluate, exact_value
from robml.learners.relevance import ChanceCharge
from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array

# Most weights reach zero within a few steps, after which their columns need not be multiplied.
STEPS_WHILE_WIDE = 10
NARROW = 48


def diagonal_objective(w: Array, loss: Loss, X: Array, costs: Array) -> tuple[float, Array]:
    used = np.flatnonzero(w > 0)
    Z = (X if len(used) == len(w) else np.take(X, used, axis=1)) * np.sqrt(w[used]).astype(X.dtype)
    value, _, product = evaluate(loss, Z, X, 0.0)
    return value + float(costs @ w), np.einsum("ij,ij->j", X, product) + costs


def minimize_diagonal(
    loss: Loss, X: Array, costs: Array, start: Array, max_iter: int, tol: float, thorough: bool = True
) -> Solution:
    """Bounded L-BFGS. If `thorough`, it looks at every column before it stops."""
    w, n_iter, settled = start.copy(), 0, False
    value, gradient = diagonal_objective(w, loss, X, costs)
    while n_iter < max_iter:
        working = np.flatnonzero((w > 0) | (gradient < 0))
        if not working.size or (settled and not np.any((w == 0) & (gradient < -0.01 * costs))):
            return Solution(w, value, max(n_iter, 1), Outcome.CONVERGED)
        steps = min(STEPS_WHILE_WIDE if len(working) > NARROW else max_iter, max_iter - n_iter)
        known = value, gradient[working]
        found = _descend(loss, np.take(X, working, axis=1), costs[working], w[working], known, steps, tol)
        gain, settled = value - found.fun, found.status != 1
        w[working], n_iter = found.x, n_iter + max(found.nit, 1)
        if settled and (gain <= tol or not thorough or len(working) == len(w)):
            return Solution(w, float(found.fun), n_iter, Outcome.CONVERGED)
        value, gradient = diagonal_objective(w, loss, X, costs)
    return Solution(w, value, n_iter, Outcome.OUT_OF_ITERATIONS)


def _descend(
    loss: Loss, X: Array, costs: Array, start: Array, at_start: tuple[float, Array], steps: int, tol: float
) -> scipy.optimize.OptimizeResult:
    def objective(w: Array) -> tuple[float, Array]:
        return at_start if np.array_equal(w, start) else diagonal_objective(w, loss, X, costs)

    options = {"maxiter": steps, "ftol": tol, "gtol": 1e-3 * tol}
    bounds = scipy.optimize.Bounds(0.0, np.inf)
    return scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)


def drop_weak_columns(
    loss: Loss, X: Array, costs: Array, found: Solution, charge: ChanceCharge, max_iter: int, tol: float
) -> Solution:
    """Backward elimination of the charged columns that do not earn their charge. The last column always stays."""
    kept, w, value, n_iter = np.flatnonzero(found.point), found.point[found.point > 0], found.objective, found.n_iter
    outcome, batch = found.outcome, len(kept)
    while len(kept) > 1 and charge(kept) > 0 and outcome is Outcome.CONVERGED:
        columns, suspects = np.take(X, kept, axis=1), np.flatnonzero(charge.suspects[kept])
        without = w * (1.0 - np.eye(len(w))[suspects])
        harm = np.array([exact_value(loss, columns * np.sqrt(row)) + costs[kept] @ row for row in without]) - value
        # Columns can stand in for each other, so only half of the weak ones go before the rest are refitted.
        batch = max(1, min(batch, int(np.sum(harm < charge(kept) / len(suspects))) // 2))
        stay = np.delete(np.arange(len(kept)), suspects[np.argsort(harm, kind="stable")[:batch]])
        trial = minimize_diagonal(loss, columns[:, stay], costs[kept[stay]], w[stay], max_iter, tol)
        fewer = kept[stay][trial.point > 0]
        if fewer.size and trial.objective + charge(fewer) < value + charge(kept):
            kept, w, value, outcome = fewer, trial.point[trial.point > 0], trial.objective, trial.outcome
        elif batch == 1:
            break
        else:
            batch //= 2
        n_iter += trial.n_iter
    weights = np.zeros_like(found.point)
    weights[kept] = w
    return Solution(weights, value, n_iter, outcome)
