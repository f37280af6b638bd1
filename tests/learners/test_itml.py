import numpy as np
import oracles
import pytest
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import f_classif
from support import IRIS, WINE, blobs, odd_rows

from robml import ITML
from robml.learners.peers import metric_learn


@pytest.mark.parametrize(("n", "p"), [(30, 1), (30, 4), (8, 10)])
@pytest.mark.parametrize("strength", [0, 0.3])
@pytest.mark.parametrize("full_prior", [False, True])
def test_reaches_the_optimum_of_a_convex_solver(n, p, strength, full_prior):
    X, y = blobs(n, max(p, 2), classes=2)
    X, root = X[:, :p], np.random.default_rng(1).normal(size=(p, p))
    prior = root @ root.T / p + 0.5 * np.eye(p) if full_prior else np.eye(p)
    learner = ITML(
        prior if full_prior else "identity", 0.7, strength=strength, n_constraints=30, standardize=False
    ).fit(X, y)
    best, M = oracles.itml_objective(X, y, learner, prior)
    assert learner.objective_ == pytest.approx(best, rel=1e-3)
    assert np.linalg.norm(learner.get_mahalanobis_matrix() - M) < 0.03 * np.linalg.norm(M)


def assert_matches(ours, peer, X, y):
    ours.fit(X, y)
    signs = np.where(y[ours.pairs_[:, 0]] == y[ours.pairs_[:, 1]], 1, -1)
    peer.fit(X[ours.pairs_], signs, bounds=ours.bounds_)
    np.testing.assert_allclose(ours.get_mahalanobis_matrix(), peer.get_mahalanobis_matrix(), atol=1e-8)


def test_matches_metric_learn_on_the_same_pairs():
    assert_matches(ITML(standardize=False), metric_learn.ITML(), WINE[0] / WINE[0].std(axis=0), WINE[1])


@pytest.mark.parametrize(("p", "n_constraints"), [(2, 3), (3, 9), (8, 40), (17, 42), (38, 63), (90, 25)])
def test_matches_metric_learn_at_sizes_that_do_not_fill_a_batch(p, n_constraints):
    ours = ITML(n_constraints=n_constraints, standardize=False)
    assert_matches(ours, metric_learn.ITML(max_iter=ours.max_iter), *blobs(60, p, classes=2))


def test_pairs_and_limits_follow_davis_et_al():
    learner = ITML(standardize=False).fit(*WINE)
    assert len(learner.pairs_) == 20 * 3**2
    np.testing.assert_allclose(learner.bounds_, np.percentile(pdist(WINE[0], "sqeuclidean"), [5, 95]))


def test_rank_one_weighs_only_the_most_discriminating_column():
    M = ITML("rank_one").fit(*WINE).get_mahalanobis_matrix()
    best = np.argmax(f_classif(*WINE)[0])
    assert np.argwhere(M).tolist() == [[best, best]]


@pytest.mark.parametrize("strength", [0, 0.1])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_singular_prior_keeps_its_range(strength, standardize):
    root = np.random.default_rng(0).normal(size=(2, 4))
    prior = root.T @ root
    fitted = ITML(prior, strength=strength, standardize=standardize).fit(*IRIS)
    M = fitted.get_mahalanobis_matrix()
    assert fitted.converged_
    assert np.array_equal(prior, root.T @ root)
    assert np.linalg.matrix_rank(M, 1e-9) == 2
    assert np.abs(M @ np.linalg.svd(root)[2][2:].T).max() < 1e-9


@pytest.mark.parametrize(
    ("prior", "fault"),
    [
        (np.diag([1.0, 1, 1, -1]), "indefinite"),
        (np.diag([1e12, 1, 1, -1]), "indefinite"),
        (np.triu(np.ones((4, 4))), "symmetric"),
        (np.eye(3), "shape"),
        (np.zeros((4, 4)), "zeros"),
        (np.full((4, 4), np.nan), "NaN"),
        ("covariance", "rank_one"),
    ],
)
def test_a_bad_prior_is_named(prior, fault):
    with pytest.raises(ValueError, match=f"prior.*{fault}"):
        ITML(prior).fit(*IRIS)


def test_contradictory_hard_limits_stay_finite_and_say_so():
    with pytest.warns(ConvergenceWarning):
        python, numpy = odd_rows(ITML(gamma=float("inf")), *IRIS), odd_rows(learner := ITML(gamma=np.inf), *IRIS)
    assert np.array_equal(python, numpy)
    assert np.isfinite(learner.components_).all()
