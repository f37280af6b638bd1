import cvxpy as cp
import numpy as np
import pytest
from support import IRIS, WINE, blobs, distances

from robml import ClippedMetric, NetMetric
from robml.learners.core.optimizers import onto_l1_balls, onto_spectral_ball, onto_spectral_box


def clipped_loss(X, y, M):
    D = distances(X, M)
    return np.clip(np.where(y[:, None] == y, D - 0.5, 1.5 - D), 0, 1).mean()


@pytest.mark.parametrize("cap", [None, 1, 1.5])
@pytest.mark.parametrize("strength", [0, 0.05])
def test_clipped_keeps_its_limits_and_beats_random_feasible_matrices(cap, strength):
    X, y = blobs(45, 4)
    X /= 4
    learner = ClippedMetric(strength=strength, max_complexity=cap, standardize=False).fit(X, y)
    M = learner.get_mahalanobis_matrix()
    assert np.linalg.eigvalsh(M)[-1] <= 1 + 1e-9
    assert learner.complexity_ == pytest.approx(np.sum(M * M))
    assert learner.complexity_ <= (cap or 4) + 1e-9
    assert learner.objective_ == pytest.approx(clipped_loss(X, y, M) + strength * np.sum(M * M))
    rivals = [onto_spectral_box(A @ A.T, cap or 4) for A in np.random.default_rng(0).normal(size=(300, 4, 2))]
    assert learner.objective_ <= min(clipped_loss(X, y, A) + strength * np.sum(A * A) for A in rivals) + 1e-3


@pytest.mark.parametrize("cap", [None, 1])
def test_the_triplet_loss_without_a_margin_does_not_collapse(cap):
    learner = ClippedMetric("triplet", max_complexity=cap, standardize=False).fit(*IRIS)
    assert np.linalg.norm(learner.components_, 2) == pytest.approx(1)
    assert learner.objective_ < 0.01


def test_structural_risk_buys_complexity_only_when_it_is_cheap():
    y = np.arange(120) % 4
    X = 0.6 * np.eye(4)[y] + 0.03 * np.random.default_rng(0).normal(size=(120, 4))
    dear, cheap = (ClippedMetric(regularizer="srm", srm_weight=w, standardize=False).fit(X, y) for w in (10, 0.01))
    assert dear.complexity_ <= 1 + 1e-9 < 2 < cheap.complexity_
    assert dear.objective_ > clipped_loss(X, y, dear.get_mahalanobis_matrix()) + 1


def nearest(point, limits, **kind):
    variable = cp.Variable(point.shape, **kind)
    cp.Problem(cp.Minimize(cp.sum_squares(variable - point)), limits(variable)).solve(solver="CLARABEL")
    return variable.value


@pytest.mark.parametrize("seed", range(4))
def test_projections_match_a_convex_solver(seed):
    A = np.random.default_rng(seed).normal(size=(5, 5))
    box = nearest(A + A.T, lambda M: [M << np.eye(5), cp.sum_squares(M) <= 1.5], PSD=True)
    np.testing.assert_allclose(onto_spectral_box(A + A.T, 1.5), box, atol=1e-3)
    np.testing.assert_allclose(onto_spectral_ball(A[:2]), nearest(A[:2], lambda L: [cp.sigma_max(L) <= 1]), atol=1e-3)
    np.testing.assert_allclose(onto_l1_balls(A / 3), nearest(A / 3, lambda V: [cp.norm1(V, axis=1) <= 1]), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_network_is_the_one_of_lemma_6(classes):
    X, y = WINE[0][WINE[1] < classes], WINE[1][WINE[1] < classes]
    X, names = (X - X.mean(axis=0)) / X.std(axis=0), np.array(["c", "a", "b"])[y]
    net = NetMetric(standardize=False).fit(X, names)
    assert len(net.output_weights_) == (1 if classes == 2 else 3)
    for weights in (net.hidden_weights_, net.output_weights_):
        assert np.abs(weights).sum(axis=-1).max() <= 1 + 1e-9
    assert np.linalg.norm(net.components_, 2) <= 1 + 1e-9
    scores = np.column_stack(
        [
            np.tanh(X @ net.components_.T @ v.T) @ w
            for v, w in zip(net.hidden_weights_, net.output_weights_, strict=True)
        ]
    )
    np.testing.assert_allclose(net.decision_function(X), scores.squeeze(), atol=1e-9)
    signs = np.where(names[:, None] == net.classes_[-scores.shape[1] :], 1, -1)
    assert net.objective_ == pytest.approx(np.clip(1 - 2 * signs * scores, 0, 1).mean())
    assert net.score(X, names) > 0.93
