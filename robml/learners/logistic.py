"""The default learner from tuples: a logistic loss of distances that are not squared."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from robml.learners.base import MetricLearner
from robml.learners.inputs.sample import Sample
from robml.learners.offer import Traits
from robml.learners.solvers import lbfgs
from robml.learners.solvers.solution import Solution
from robml.learners.solvers.span import row_span
from robml.numerics import Array

STRENGTH = 3.0
START_DISTANCE = 4.0  # the mean length of an edge at the start
SCALE_PRIOR = 0.02  # a slight pull of the identity's factor to its start, so that separable tuples have an optimum
MAX_STEPS = 200
TOLERANCE = 1e-3


class LogisticMetric(MetricLearner):
    """Minimises Σ w·ln(1 + exp(t)) + STRENGTH·‖L − sI‖², over L, the factor s and a threshold b, by L-BFGS.

    With d = ‖L(x − x′)‖, t is y·(d − b) for a pair, and the shorter edge's d minus the other's for a comparison.
    A distance that is not squared keeps one far pair from dominating.
    """

    traits = Traits(quotes_class_names=True, tuple_sizes=(2, 3, 4))

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        return 2.0 * n_rows * n_features + 30.0 * min(n_rows, n_features) ** 2

    def _solve(self, sample: Sample) -> Solution:
        tuples = sample.tuples
        assert tuples is not None
        span = row_span(sample.X) if sample.X.shape[1] >= len(sample.X) else None
        X = span.coordinates if span else sample.X
        p = X.shape[1]
        m = len(tuples.weights)
        shares = tuples.weights / m
        identity = np.eye(p)
        first = START_DISTANCE / max(float(np.sqrt(tuples.values(X)).mean()), 1e-100)
        offset_signs = tuples.signs.sum(axis=1)  # 0 for a comparison, which has no threshold

        def objective(point: Array) -> tuple[float, Array]:
            L = point[:-1].reshape(p, p)
            Z = X @ L.T.astype(X.dtype)
            lengths = np.sqrt(tuples.values(Z) + 1e-12)
            t = np.einsum("ie,ie->i", tuples.signs, lengths) - offset_signs * point[-1]
            slopes = shares * expit(t)
            gradient = tuples.product(slopes[:, None] * tuples.signs / lengths, Z).T @ X
            factor = np.trace(L) / p
            move = L - factor * identity + SCALE_PRIOR * (factor - first) * identity
            pull = L - factor * identity + SCALE_PRIOR**2 * (factor - first) * identity
            value = shares @ np.logaddexp(0.0, t) + STRENGTH / m * np.vdot(move, move)
            return float(value), np.append(gradient + 2 * STRENGTH / m * pull, -slopes @ offset_signs)

        found = lbfgs.minimize(objective, np.append(first * identity, START_DISTANCE), MAX_STEPS, TOLERANCE, floor=0.1)
        L = found.point[:-1].reshape(p, p)
        return replace(found, point=L @ span.basis if span else L)
