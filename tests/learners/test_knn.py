import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from support import blobs

from robml.numerics import search
from robml.numerics.knn import NearestNeighbors


@pytest.mark.parametrize("size", [7, 512])
def test_matches_scikit_learn_where_nothing_ties(size, monkeypatch):
    monkeypatch.setattr(search, "QUERY_BLOCK", size)
    X, y = blobs(160, classes=2, apart=0.3)
    ours, peer = NearestNeighbors(X[:80], y[:80], 3), KNeighborsClassifier(3)
    assert np.array_equal(ours.predict(X[80:]), peer.fit(X[:80], y[:80]).predict(X[80:]))
    assert np.array_equal(ours.predict_left_out(), cross_val_predict(peer, X[:80], y[:80], cv=LeaveOneOut()))


def test_ties_ignore_row_order_class_names_and_units():
    rng = np.random.default_rng(0)
    X, y, queries = rng.integers(3, size=(40, 2)) * 1.0, rng.integers(3, size=40), rng.integers(4, size=(50, 2)) * 1.0
    expected = NearestNeighbors(X, y, 3).predict(queries)
    for _ in range(10):
        order, names = rng.permutation(40), rng.permutation(3)
        found = NearestNeighbors(X[order] * 0.1 + 7, names[y[order]], 3).predict(queries * 0.1 + 7)
        assert np.array_equal(found, names[expected])


def test_a_tied_vote_goes_to_the_nearest_class():
    assert NearestNeighbors(np.array([[0.0], [1.0], [3.0]]), np.arange(3), 3).predict(
        np.array([[1.2], [2.5]])
    ).tolist() == [1, 2]


def test_similarity_takes_the_highest_scores():
    points = np.array([[1.0], [10.0]])
    assert NearestNeighbors(points, np.arange(2), 1, similarity=True).predict(points[:1]).tolist() == [1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("most", [10**6, 100])
def test_tiles_find_the_exact_neighbours_in_order(dtype, most, monkeypatch):
    monkeypatch.setattr(search, "TILE", 64)
    monkeypatch.setattr(search, "MAX_CANDIDATES", most)
    rng = np.random.default_rng(0)
    # Far from the origin, with many ties, and with gaps that a single-precision product cannot see.
    points = (1000 + np.vstack([rng.integers(3, size=(300, 3)), 50 + 1e-3 * rng.normal(size=(200, 3))])).astype(dtype)
    lengths = cdist(points, points)
    np.fill_diagonal(lengths, np.inf)
    rows, found = search.Index(points).nearest(None, 4)
    assert np.array_equal(rows, np.argsort(lengths, axis=1, kind="stable")[:, :4])
    np.testing.assert_allclose(found, np.sort(lengths)[:, :4])


def test_vote_shares_and_means_match_scikit_learn():
    X, y = blobs(160)
    np.testing.assert_allclose(
        NearestNeighbors(X[:80], y[:80], 5).vote_shares(X[80:], 3),
        KNeighborsClassifier(5).fit(X[:80], y[:80]).predict_proba(X[80:]),
    )
    np.testing.assert_allclose(
        NearestNeighbors(X[:80], X[:80, 0], 5).means(X[80:]),
        KNeighborsRegressor(5).fit(X[:80], X[:80, 0]).predict(X[80:]),
    )
