"""L-BFGS, and what each solver reports when it cannot descend."""

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from robml import Outcome
from robml.learners.core.loss import Evaluation
from robml.learners.core.optimizers import lbfgs, projected_gradient
from robml.learners.sparse import minimize_diagonal

START = np.array([-1.2, 1.0, 0.5])
SOLVERS = {
    "lbfgs": lambda objective: lbfgs(objective, START, 200, 1e-10),
    "projected": lambda objective: projected_gradient(objective, lambda point: point, START, 200, 1e-10),
}


def test_lbfgs_finds_the_minimum_of_rosenbrocks_function():
    found = lbfgs(lambda x: (rosen(x), rosen_der(x)), START, 200, 1e-14, floor=1.0)
    assert found.outcome is Outcome.CONVERGED
    np.testing.assert_allclose(found.point, 1, atol=1e-5)
    assert lbfgs(lambda x: (rosen(x), rosen_der(x)), START, 3, 1e-14).outcome is Outcome.OUT_OF_ITERATIONS


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("objective", "outcome"),
    [
        (lambda x: (1 + x @ x, 2 * x), Outcome.CONVERGED),
        (lambda x: (1 + x @ x, -2 * x), Outcome.STALLED),
        (lambda x: (1 + x @ x, np.nan * x), Outcome.NOT_FINITE),
        (lambda x: (np.nan, x), Outcome.NOT_FINITE),
        (lambda x: (1.0 if np.array_equal(x, START) else np.nan, x), Outcome.NOT_FINITE),
    ],
)
def test_a_failed_line_search_is_not_convergence(solver, objective, outcome):
    assert SOLVERS[solver](objective).outcome is outcome


@pytest.mark.parametrize(("factor", "outcome"), [(-1.0, Outcome.STALLED), (np.nan, Outcome.NOT_FINITE)])
def test_the_diagonal_solver_says_so_too(factor, outcome):
    class Lying:
        def evaluate(self, Z, operand, smoothing):
            return Evaluation(float(np.vdot(Z, Z)), np.nan, factor * operand)

    assert minimize_diagonal(Lying(), np.eye(3), np.zeros(3), np.ones(3), 100, 1e-6).outcome is outcome
