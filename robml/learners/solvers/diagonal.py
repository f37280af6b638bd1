"""Minimise a loss of M = diag(w) plus a linear cost, over w ≥ 0, on a working set of columns."""

import numpy as np
import scipy.optimize

from robml.learners.losses import Loss
from robml.learners.losses.laplacian import evaluate
from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array

# Most weights reach zero within a few steps, after which their columns need not be multiplied.
STEPS_WHILE_WIDE = 10
NARROW = 48


def diagonal_objective(w: Array, loss: Loss, X: Array, costs: Array) -> tuple[float, Array]:
    used = np.flatnonzero(w > 0)
    Z = (X if len(used) == len(w) else np.take(X, used, axis=1)) * np.sqrt(w[used])
    value, _, product = evaluate(loss, Z, X, 0.0)
    return value + float(costs @ w), np.einsum("ij,ij->j", X, product) + costs


def minimize_diagonal(loss: Loss, X: Array, costs: Array, start: Array, max_iter: int, tol: float) -> Solution:
    """Bounded L-BFGS, with a look at every column before stopping."""
    w, n_iter, settled = start.copy(), 0, False
    value, gradient = diagonal_objective(w, loss, X, costs)
    while n_iter < max_iter:
        working = np.flatnonzero((w > 0) | (gradient < 0))
        if not working.size or (settled and not np.any((w == 0) & (gradient < -0.01 * costs))):
            return Solution(w, value, max(n_iter, 1), Outcome.CONVERGED)
        steps = STEPS_WHILE_WIDE if len(working) > NARROW else max_iter
        found = scipy.optimize.minimize(
            diagonal_objective,
            w[working],
            args=(loss, np.take(X, working, axis=1), costs[working]),
            jac=True,
            method="L-BFGS-B",
            bounds=scipy.optimize.Bounds(0.0, np.inf),
            options={"maxiter": min(steps, max_iter - n_iter), "ftol": tol, "gtol": 1e-3 * tol},
        )
        gain, settled = value - found.fun, found.status != 1
        w[working], n_iter = found.x, n_iter + max(found.nit, 1)
        value, gradient = diagonal_objective(w, loss, X, costs)
        if settled and gain <= tol:
            return Solution(w, value, n_iter, Outcome.CONVERGED)
    return Solution(w, value, n_iter, Outcome.OUT_OF_ITERATIONS)
