"""EvidenceMetric and its heads, against finite differences and scikit-learn's Gaussian processes."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern, WhiteKernel
from sklearn.linear_model import LogisticRegression
from support import WINE, blobs, numerical_gradient, with_noise

import robml
from robml.learners.core.training import Training
from robml.learners.gp import classification, regression, solver
from robml.learners.gp.evidence import Kernel, evidence_loss
from robml.learners.gp.process import learn_process
from robml.numerics.kernel_solve import inverse_factor
from robml.numerics.row_info import NO_INFO, RowInfo


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("with_info", [False, True])
def test_the_gradient(outputs, with_info):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(15, 4)), rng.normal(size=(15, outputs))
    info = RowInfo(groups=np.arange(15) // 3, weights=rng.uniform(0.5, 2, 15)) if with_info else NO_INFO

    def loss(logs):
        values = np.exp(logs)
        return evidence_loss(Kernel(values[:4], values[4:8], *values[8:]), X, Y, info)

    point = rng.normal(-0.7, 0.3, 11)
    expected = numerical_gradient(lambda logs: loss(logs)[0], point)
    np.testing.assert_allclose(np.hstack(loss(point)[1]), expected, atol=1e-6)


def test_the_evidence_is_scikit_learns():
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(30, 3)), rng.normal(size=30), np.array([0.3, 1.0, 2.0])
    kernel = 0.7 * Matern(1 / w, nu=1.5) + 0.25 * DotProduct(1e-9) + WhiteKernel(0.2)
    theirs = GaussianProcessRegressor(kernel, optimizer=None).fit(X, y).log_marginal_likelihood_value_
    ours = evidence_loss(Kernel(w, np.full(3, 0.5), 0.7, 0.2), X, y[:, None], NO_INFO)[0]
    assert ours + 15 * np.log(2 * np.pi) == pytest.approx(-theirs, rel=1e-7)


class OnColumns(Matern):
    """Matérn's kernel on the first `width` columns, times `signal`, plus the inner product of the others."""

    def __init__(self, width, signal):
        super().__init__(nu=1.5, length_scale_bounds="fixed")
        self.width, self.signal = width, signal

    def __call__(self, A, B=None):
        B = A if B is None else B
        near = super().__call__(A[:, : self.width], B[:, : self.width])
        return self.signal * near + A[:, self.width :] @ B[:, self.width :].T + 1


@pytest.mark.parametrize(("n", "exact_rows", "tolerance"), [(30, 3000, 0.005), (300, 3000, 0.005), (1200, 900, 0.1)])
def test_predictions_are_scikit_learns(n, exact_rows, tolerance, monkeypatch):
    monkeypatch.setattr(solver, "EXACT_ROWS", exact_rows)
    X, y = make_friedman1(n + 50, 6, noise=1.0, random_state=0)
    y = (y - y[:n].mean()) / y[:n].std()
    rng = np.random.default_rng(0)
    training = Training(X=X[:n], y=y[:n], n_classes=0, labels=y[:n])
    process = learn_process(training, rng)
    head, rows, left_out = regression.regression_head(process, training, rng)
    Z = np.hstack([process.metric(X), process.additive(X)])
    kernel = OnColumns(len(process.metric.sources), process.kernel.signal)
    theirs = GaussianProcessRegressor(kernel, alpha=process.kernel.noise, optimizer=None)
    np.testing.assert_allclose(head.predict(X[n:]), theirs.fit(Z[:n], y[:n]).predict(Z[n:]), atol=tolerance)
    others = np.delete(np.arange(n), rows[0])
    assert left_out[0] == pytest.approx(theirs.fit(Z[others], y[others]).predict(Z[rows[:1]])[0], abs=tolerance)


def test_the_logistic_head_is_scikit_learns_regression_on_the_kernels_root():
    X, y = blobs(120, classes=2)
    rng = np.random.default_rng(0)
    process = learn_process(Training(X=X, y=y, n_classes=2, labels=y), rng)
    head = classification.logistic_head(process, X, y, NO_INFO, [], rng)[0]
    Z = np.hstack([process.metric(X), process.additive(X)])
    K = OnColumns(len(process.metric.sources), process.kernel.signal)(Z) - 1
    values, axes = np.linalg.eigh(
        classification.PRIOR / (process.kernel.noise / 4) * K + classification.INTERCEPT_PRIOR**2
    )
    root = axes * np.sqrt(values.clip(0))
    theirs = LogisticRegression(fit_intercept=False, tol=1e-8, max_iter=1000).fit(root, y).decision_function(root)
    np.testing.assert_allclose(head.outputs(X)[:, 0], theirs, atol=0.1)


def test_newtons_step_from_a_few_centres_reaches_the_exact_mode(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = (rng.logistic(size=500) < 3 * np.sin(2 * X[:, 0] * X[:, 1])).astype(int)
    training = Training(X=X, y=y, n_classes=2, labels=y)
    process = learn_process(training, rng)
    exact = classification.logistic_head(process, X, y, NO_INFO, [], rng)[0].outputs(X)
    monkeypatch.setattr(classification, "ALL_CENTERS", 100)
    monkeypatch.setattr(classification, "FEW_CENTERS", 15)
    start = classification.logistic_head(process, X, y, NO_INFO, [], rng)[0]
    stepped = classification.newton_step(process, training, start, 1.0, rng).head
    assert np.std(stepped.outputs(X) - exact) < np.std(start.outputs(X) - exact) / 4


def test_it_finds_the_columns_among_noise():
    X, y = WINE
    learner = robml.EvidenceMetric().fit(with_noise(X, 200), y)
    assert learner.feature_importances_[:13].sum() > 0.6


def test_it_follows_a_step_that_a_linear_map_cannot():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(900, 3))
    y = 1.0 * (X[:, 0] > 1) + 0.05 * rng.normal(size=900)
    assert robml.MetricRegressor(robml.EvidenceMetric()).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.93


@pytest.mark.parametrize("estimator", [robml.MetricClassifier, robml.MetricRegressor])
def test_threads_and_row_order_change_nothing(estimator, monkeypatch):
    X, y = blobs(900, 5, classes=2)
    answers = []
    for threads, order in (("1", slice(None)), ("2", slice(None, None, -1))):
        monkeypatch.setenv("ROBML_NUM_THREADS", threads)
        fit = estimator(robml.EvidenceMetric()).fit(X[order], y[order])
        answers.append(getattr(fit, "predict_proba", fit.predict)(X[:50]))
    np.testing.assert_allclose(*answers, atol=1e-12)


def test_weights_shift_the_probabilities_as_a_prior_would():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 2)), np.arange(600) % 2
    fit = robml.MetricClassifier().fit(X, y, sample_weight=np.where(y, 3.0, 1.0))
    assert fit.predict_proba(X)[:, 1].mean() == pytest.approx(0.75, abs=0.04)


def test_a_row_of_no_weight_plays_no_part():
    X, y = blobs(90)
    weights = np.arange(90) >= 10
    fits = [robml.MetricClassifier().fit(X, np.where(weights, y, label), sample_weight=weights) for label in (0, 1)]
    np.testing.assert_allclose(*(fit.predict_proba(X) for fit in fits), atol=1e-12)


def test_the_default_keeps_the_rotations_where_they_help():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 12))
    y = np.sin(X.sum(axis=1) / 2)
    default, diagonal = (
        robml.MetricRegressor(metric).fit(X[:600], y[:600]).score(X[600:], y[600:])
        for metric in (None, robml.EvidenceMetric())
    )
    assert default > max(diagonal, 0.95)


HARD = {
    "a class of two rows": lambda X, y: (X, np.where(np.arange(len(y)) < 2, 7, y)),
    "constant and copied columns": lambda X, y: (np.column_stack([X, X, np.ones(len(y))]), y),
    "repeated rows": lambda X, y: (np.repeat(X, 5, axis=0), np.repeat(y, 5)),
    "huge units": lambda X, y: (X * 1e150, y),
    "six rows": lambda X, y: (X[:6], y[:6]),
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("metric", [None, robml.EvidenceMetric()], ids=["default", "evidence"])
def test_hard_tables(name, metric):
    X, y = HARD[name](*blobs(60, apart=6))
    fit = robml.MetricClassifier(metric).fit(X, y)
    assert fit.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert fit.score(X, y) > 0.8


def test_a_thousand_classes():
    rng = np.random.default_rng(0)
    y = np.arange(4500) % 1000
    X = 30 * rng.normal(size=(1000, 4))[y] + rng.normal(size=(4500, 4))
    assert robml.MetricClassifier().fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.95


def test_a_failed_factorisation_is_retried_or_reported():
    assert np.isfinite(inverse_factor(np.ones((5, 5), np.float32))).all()
    with pytest.raises(ValueError, match="factoris"):
        inverse_factor(-np.eye(3))


@pytest.mark.parametrize("metric", [None, robml.LMNN()], ids=["default", "lmnn"])
def test_a_class_that_lies_in_one_group_flattens_no_probability(metric):
    X, y = blobs(120, apart=8)
    groups = np.where(y == 2, -1, np.arange(120) // 12)
    assert robml.MetricClassifier(metric).fit(X, y, groups=groups).predict_proba(X).max(axis=1).mean() > 0.9
