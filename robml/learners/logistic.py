"""The default learner from tuples: a logistic loss of distances that are not squared."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from robml.learners.core.base import MetricLearner
from robml.learners.core.factored import row_span
from robml.learners.core.offer import Traits
from robml.learners.core.optimizers import Outcome, Solution, lbfgs
from robml.learners.core.sample import Sample
from robml.numerics import Array

STRENGTH = 3.0
START_DISTANCE = 4.0  # the mean length of an edge at the start
SCALE_PRIOR = 0.02  # a slight pull of the identity's factor to its start, so that separable tuples have an optimum
FIELD_STRENGTH = 0.05  # labelled records are nearly separable, and a weak ridge then gives the widest margin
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

        found = lbfgs(objective, np.append(first * identity, START_DISTANCE), MAX_STEPS, TOLERANCE, floor=0.1)
        L = found.point[:-1].reshape(p, p)
        return replace(found, point=L @ span.basis if span else L)


class FieldMetric(LogisticMetric):
    """For records with text: one weight for each field, by logistic regression on the fields' squared distances.

    A full matrix on hashed n-grams would learn the training names themselves.
    """

    def _solve(self, sample: Sample) -> Solution:
        tuples = sample.tuples
        assert tuples is not None
        ids = np.arange(sample.X.shape[1]) if sample.blocks is None else sample.blocks.ids
        squares = np.stack(
            [tuples.values(np.ascontiguousarray(sample.X[:, ids == field])) for field in range(ids.max() + 1)], axis=2
        )
        features = np.column_stack([np.einsum("ie,ief->if", tuples.signs, squares), -tuples.signs.sum(axis=1)])
        pulls = np.append(np.full(squares.shape[2], FIELD_STRENGTH), 0.0)

        def objective(point: Array) -> tuple[float, Array]:
            t = features @ point
            value = tuples.weights @ np.logaddexp(0.0, t) + pulls @ point**2
            return float(value), features.T @ (tuples.weights * expit(t)) + 2 * pulls * point

        start = np.append(np.ones(squares.shape[2]), squares.sum(axis=2).mean()) / squares.shape[2]
        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(start))
        roots = np.sqrt(found.x[ids])
        outcome = Outcome.OUT_OF_ITERATIONS if found.status == 1 else Outcome.CONVERGED
        L = np.diag(roots)[roots > 0] if roots.any() else np.zeros((1, len(roots)))
        return Solution(point=L, objective=found.fun / len(features), n_iter=found.nit, outcome=outcome)
