import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from support import blobs

from robml.numerics import blocks
from robml.numerics.knn import NearestNeighbors


@pytest.mark.parametrize("cells", [1, 10**6])
def test_matches_scikit_learn_where_nothing_ties(cells, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", cells)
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
