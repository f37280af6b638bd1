"""Verma & Branson's classifier-based learner: L fitted jointly with the network of their Lemma 6."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from robml.learners.arguments import check_count, check_frobenius, check_number, check_seed, generator
from robml.learners.base import MetricLearner
from robml.learners.losses.network import NetworkLoss, network_scores, pack
from robml.learners.sample import Sample, read_rows
from robml.learners.solvers.lbfgs import Objective
from robml.learners.solvers.projected import minimize_in_stages, onto_l1_balls, onto_spectral_ball
from robml.learners.solvers.solution import Solution
from robml.learners.span import row_span
from robml.numerics import Array

# The ramp is flat on mistakes, so the hinge finds the start.
STAGES = ((False, 0.5), (True, 0.5), (True, 0.1))


class NetMetric(ClassifierMixin, MetricLearner):
    """Minimise the mean ramp loss min(1, [1 − λ·y·score]₊) plus Λ‖M‖_F². The answer is a local optimum.

    The score is Σₖ wₖ·tanh(vₖ·L(x − mean)), with ‖w‖₁ ≤ 1, ‖vₖ‖₁ ≤ 1, σ_max(L) ≤ 1 and no biases. With more
    than two classes each has its own network against the rest, and all share L.

    Parameters
    ----------
    n_hidden : hidden units in each network.
    regularizer : "frobenius" or None.
    strength : Λ.
    slope : λ; a row's loss is 0 once its score passes 1/λ.
    standardize : scale the columns on the training rows, and fold the scaling into `components_`.
    max_iter, tol : the limit on projected gradient steps, and the relative progress below which they stop.
    random_state : the seed of the starting weights.

    Attributes
    ----------
    hidden_weights_, output_weights_ : v and w, with one network for each of `classes_`, or a single one for
        the second of two.
    """

    def __init__(
        self,
        n_hidden: int = 4,
        regularizer: str | None = "frobenius",
        strength: float = 0.0,
        slope: float = 2.0,
        standardize: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.regularizer = regularizer
        self.strength = strength
        self.slope = slope
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _check_arguments(self, n_features: int) -> None:
        check_count("n_hidden", self.n_hidden, 1, 10_000)
        check_frobenius(self.regularizer, self.strength)
        check_number("slope", self.slope, strict=True)
        check_seed(self.random_state)

    def _n_outputs(self, n_rows: int, n_features: int) -> int:
        return 1

    def _solve(self, sample: Sample) -> Solution:
        span, n_classes = row_span(sample.X), len(sample.class_names)
        signs = np.where(sample.labels[:, None] == np.arange(1 if n_classes == 2 else n_classes), 1.0, -1.0)
        # The networks see one direction for each hidden unit, so L needs no more rows than that.
        width = min(len(span.basis), int(self.n_hidden) * signs.shape[1])
        loss = NetworkLoss(span.coordinates, signs, int(self.n_hidden), width, float(self.slope), float(self.strength))

        def project(point: Array) -> Array:
            L, hidden, output = loss.unpack(point)
            return pack(onto_spectral_ball(L), onto_l1_balls(hidden), onto_l1_balls(output))

        stages: list[Objective] = [partial(loss, clip=clip, smoothing=smoothing) for clip, smoothing in STAGES]
        found = minimize_in_stages(stages, project, self._start(loss), int(self.max_iter), float(self.tol))
        L, hidden, output = loss.unpack(found.point)
        if n_classes == 2:
            self.hidden_weights_, self.output_weights_ = (hidden, output * (1.0 if sample.class_codes[0] else -1.0))
        else:
            places = np.argsort(sample.class_codes)
            self.hidden_weights_, self.output_weights_ = hidden[places], output[places]
        return replace(found, point=L @ span.basis, objective=loss(found.point, clip=True, smoothing=0.0)[0])

    def _start(self, loss: NetworkLoss) -> Array:
        """Each row of L near one class's mean, and each hidden unit reading the row that suits it best."""
        rng, n_networks = generator(self.random_state), loss.signs.shape[1]
        means = loss.signs.T @ loss.X
        means /= np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-300)
        L = means[np.arange(loss.n_components) % n_networks]
        L = onto_spectral_ball(L + 0.1 * rng.standard_normal(L.shape) / np.sqrt(L.shape[1]))
        L /= max(1.0, float(np.std(loss.X @ L.T)))
        fit = loss.signs.T @ loss.X @ L.T
        fit /= np.maximum(np.abs(fit).sum(axis=1, keepdims=True), 1e-300)
        hidden = fit[:, None, :] + 0.3 * rng.standard_normal((n_networks, loss.n_hidden, len(L))) / len(L)
        return pack(L, hidden, np.full((n_networks, loss.n_hidden), 1.0 / loss.n_hidden))

    def decision_function(self, X: Any) -> Array:
        """Each network's score, in [−1, 1]; with two classes, one that is positive for the second."""
        check_is_fitted(self, "components_")
        scores = self.scores_of(read_rows(self, X))
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def scores_of(self, X: Array) -> Array:
        """Rows × networks, for an array that has been checked."""
        return network_scores(self._map(X - self.mean_), self.hidden_weights_, self.output_weights_)

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
