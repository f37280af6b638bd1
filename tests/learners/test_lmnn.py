import numpy as np
import oracles
import pytest
from support import IRIS, WINE, blobs, with_noise

from robml import LMNN
from robml.learners import lmnn
from robml.learners.peers import metric_learn
from robml.numerics import blocks


@pytest.mark.parametrize(("n", "p"), [(30, 4), (45, 6), (12, 15)])
@pytest.mark.parametrize(("strength", "sigma_max"), [(0, None), (0.1, None), (1, None), (0, 0.3), (0.1, 0.3)])
def test_reaches_the_optimum_of_a_convex_solver(n, p, strength, sigma_max):
    X, y = blobs(n, p)
    learner = LMNN(strength=strength, sigma_max=sigma_max, standardize=False).fit(X, y)
    objective, M = oracles.lmnn_objective(X, y, strength), learner.get_mahalanobis_matrix()
    best = oracles.optimum(objective, p, sigma_max and sigma_max**2)[0]
    assert learner.objective_ == pytest.approx(oracles.value(objective, M), rel=1e-8, abs=1e-10)
    assert learner.objective_ == pytest.approx(best, rel=1e-3, abs=3e-4)
    assert learner.set_params(tol=1e-6).fit(X, y).objective_ == pytest.approx(best, rel=5e-4, abs=1e-6)
    assert np.linalg.norm(learner.components_, 2) <= (sigma_max or np.inf) * (1 + 1e-9)


@pytest.mark.parametrize("noise", [0, 10])
def test_is_as_good_as_metric_learn(noise):
    X, y = with_noise(WINE[0][::3], noise), WINE[1][::3]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = metric_learn.LMNN(n_neighbors=3, max_iter=300, random_state=0).fit(X, y)
    theirs = oracles.value(oracles.lmnn_objective(X, y, 0), peer.get_mahalanobis_matrix())
    assert LMNN().fit(X, y).objective_ <= 1.001 * theirs + 1e-4


@pytest.mark.parametrize(("strength", "unit"), [(0, 1), (0.1, 1), (0.1, 1e30), (0, 1e-30)])
@pytest.mark.parametrize("far", [0, 1e4])
def test_single_precision_reaches_the_objective_of_double(monkeypatch, strength, unit, far):
    X, y = blobs(240, 30, apart=0.5)
    X[y == 0, 0] += far
    learner = LMNN(strength=strength, standardize=False)
    single = learner.fit(X * unit, y).objective_
    assert learner.converged_
    monkeypatch.setattr(lmnn, "SINGLE_PRECISION_PRODUCTS", np.inf)
    assert single == pytest.approx(learner.fit(X * unit, y).objective_, rel=3e-3)


def test_targets_are_the_nearest_rows_of_the_class():
    X, y = blobs(30)
    found = LMNN(standardize=False).fit(X, y).target_neighbors_
    assert [(i, j) for i, row in enumerate(found) for j in row] == oracles.nearest_targets(X, y)


def test_directions_outside_the_span_get_no_weight():
    X, y = blobs(12, 30)
    outside = np.linalg.svd(X - X.mean(axis=0))[2][12:]
    assert np.abs(LMNN(standardize=False).fit(X, y).components_ @ outside.T).max() < 1e-10


def test_n_components_limits_the_rank_and_costs_objective():
    full, line = LMNN().fit(*WINE), LMNN(n_components=1).fit(*WINE)
    assert line.transform(WINE[0]).shape == (178, 1)
    assert line.objective_ > full.objective_


def test_the_penalty_shrinks_the_matrix():
    norms = [
        np.linalg.norm(LMNN(strength=s, standardize=False).fit(*IRIS).get_mahalanobis_matrix()) for s in (0, 0.1, 1)
    ]
    assert norms[0] > norms[1] > norms[2]


@pytest.mark.parametrize("apart", [0.3, 2.0])
def test_a_working_set_of_impostors_finds_the_same_optimum(monkeypatch, apart):
    X, y = blobs(400, 6, apart=apart)
    dense = LMNN().fit(X, y)
    monkeypatch.setattr(lmnn, "WORKING_SET_ROWS", 10)
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 20_000)
    screened = LMNN(standardize=False).fit(X / X.std(axis=0), y)
    true = oracles.value(oracles.lmnn_objective(X / X.std(axis=0), y, 0), screened.get_mahalanobis_matrix())
    assert screened.objective_ == pytest.approx(true, rel=1e-8)
    assert screened.objective_ == pytest.approx(dense.objective_, rel=2e-3)
