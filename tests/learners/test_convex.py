import numpy as np
import oracles
import pytest
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from support import WINE, blobs, odd_rows, with_noise

from robml import PairMetric, TripletMetric
from robml.learners import triplet

NORMS = list(oracles.NORMS)


def assert_optimal(learner, objective, loss_at_zero):
    M = learner.get_mahalanobis_matrix()
    best = oracles.optimum(objective, len(M))[0]
    assert learner.converged_
    assert learner.objective_ == pytest.approx(oracles.value(objective, M), rel=1e-7)
    assert learner.objective_ == pytest.approx(best, rel=1e-3)
    assert learner.objective_ - best - 1e-7 <= learner.gap_ <= 1e-3 * learner.objective_
    assert np.linalg.eigvalsh(M)[0] >= -1e-10
    assert learner.norm_ == pytest.approx(oracles.value(oracles.NORMS[learner.regularizer], M))
    assert learner.norm_ <= loss_at_zero / learner.strength


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("form", ["mahalanobis", "bilinear"])
@pytest.mark.parametrize(("n", "p", "strength"), [(24, 4, 0.02), (10, 12, 0.05)])
def test_pairs_reach_the_optimum(norm, loss, form, n, p, strength):
    X, y = blobs(n, p)
    learner = PairMetric(norm, strength, loss, form, standardize=False).fit(X, y)
    assert_optimal(learner, oracles.pair_objective(X, y, norm, strength, loss, form), 2)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("triplets", ["all", "neighbors"])
@pytest.mark.parametrize(("n", "p", "strength"), [(21, 4, 0.02), (21, 6, 0.001), (12, 14, 0.05)])
def test_triplets_reach_the_optimum(norm, triplets, n, p, strength):
    X, y = blobs(n, p)
    learner = TripletMetric(norm, strength, triplets, standardize=False).fit(X, y)
    assert_optimal(learner, oracles.triplet_objective(X, y, norm, strength, triplets), 1)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("group_rows", [3, 12])
def test_descent_on_groups_of_rows_reaches_the_optimum_of_all(monkeypatch, norm, group_rows):
    # Groups of three hold one row of each class, and are too poor a proxy to keep.
    monkeypatch.setattr(triplet, "GROUP_ROWS", group_rows)
    monkeypatch.setattr(triplet, "LEAST_GROUPS", 2)
    X, y = blobs(24, 4)
    learner = TripletMetric(norm, 0.02, standardize=False).fit(X, y)
    assert_optimal(learner, oracles.triplet_objective(X, y, norm, 0.02, "all"), 1)


def test_a_sprint_closes_the_gap_in_fewer_steps(monkeypatch):
    X, y = blobs(45, 30)
    sprinted = TripletMetric(strength=0.02).fit(X, y)
    monkeypatch.setattr(triplet, "SPRINT_GAP", 0.0)
    plain = TripletMetric(strength=0.02).fit(X, y)
    assert sprinted.converged_
    assert sprinted.n_iter_ < plain.n_iter_
    assert sprinted.objective_ - sprinted.gap_ <= plain.objective_
    assert plain.objective_ - plain.gap_ <= sprinted.objective_


@pytest.mark.parametrize(("kernel", "gram"), [("rbf", rbf_kernel), ("poly", polynomial_kernel)])
@pytest.mark.parametrize("norm", ["frobenius", "trace"])
def test_a_kernel_is_the_linear_form_in_any_root_of_its_gram_matrix(kernel, gram, norm):
    X, y = blobs(12)
    learner = PairMetric(norm, 0.05, kernel=kernel, gamma=0.2, standardize=False).fit(X, y)
    best = oracles.optimum(oracles.pair_objective(np.linalg.cholesky(gram(X, gamma=0.2)), y, norm, 0.05), 12)[0]
    assert learner.objective_ == pytest.approx(best, rel=1e-3)
    mapped = oracles.value(oracles.pair_objective(Z := learner.transform(X), y, norm, 0), np.eye(Z.shape[1]))
    assert mapped + 0.05 * learner.norm_ == pytest.approx(learner.objective_, rel=1e-6)


def test_a_kernel_puts_new_rows_of_one_ring_together():
    X, y = make_circles(120, noise=0.05, factor=0.4, random_state=0)
    learner = PairMetric(kernel="rbf").fit(X[::2], y[::2])
    Z, new = learner.transform(X[1::2]), y[1::2]
    centres = np.array([Z[new == label].mean(axis=0) for label in (0, 1)])
    assert np.array_equal(np.linalg.norm(Z[:, None] - centres, axis=2).argmin(axis=1), new)


def test_the_bilinear_form_scores_similar_pairs_high():
    learner = PairMetric(form="bilinear")
    assert np.mean(odd_rows(learner, *WINE) != WINE[1][1::2]) < 0.15
    same, other = learner.pair_score(WINE[0][[[0, 3], [0, 170]]])
    assert same > 1 > other


@pytest.mark.parametrize("learner", [PairMetric, TripletMetric])
def test_each_norm_gives_its_structure(learner):
    X, y = with_noise(WINE[0], 10), WINE[1]
    M = {norm: learner(norm, 0.2).fit(X, y).get_mahalanobis_matrix() for norm in NORMS}
    kept = {norm: np.flatnonzero(M[norm].any(axis=0)) for norm in NORMS}
    assert M["frobenius"].all()
    assert np.mean(M["l1"] == 0) > 0.75
    assert not M["l1"][np.ix_(kept["l1"], kept["l1"])].all()
    assert set(range(13, 23)) - set(kept["l21"])
    assert {0, 6, 9, 12} <= set(kept["l21"])
    assert M["l21"][np.ix_(kept["l21"], kept["l21"])].all()
    assert np.linalg.matrix_rank(M["trace"] * np.outer(X.std(axis=0), X.std(axis=0)), 1e-6) <= 3


@pytest.mark.parametrize("learner", [PairMetric, TripletMetric])
@pytest.mark.parametrize("norm", NORMS)
def test_a_strength_that_zeroes_the_matrix_is_reported(learner, norm):
    with pytest.warns(UserWarning, match="M = 0.*strength=1000"):
        assert not learner(norm, 1000).fit(*WINE).components_.any()
