import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, make_circles
from support import IRIS, WINE, distances, knn, odd_rows, with_noise

from robml import PrototypeClassifier, SparseMetric
from robml.bounds import compression
from robml.learners import sparse


def xor(seed):
    X = np.random.default_rng(seed + 100).uniform(-1, 1, (500, 2))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


def rings(seed):
    return make_circles(500, noise=0.1, factor=0.5, random_state=seed)


@pytest.mark.parametrize("problem", [xor, rings])
def test_finds_columns_that_matter_only_jointly(problem):
    errors = []
    for seed in range(3):
        X, y = problem(seed)
        X = with_noise(X, 100, seed)
        learner = SparseMetric().fit(X[:350], y[:350])
        errors.append(np.mean(knn(learner, X[:350], y[:350], X[350:]) != y[350:]))
    assert np.mean(errors) <= 0.15


def test_noise_does_not_hurt_on_a_table_that_robml_does_not_ship():
    X, y = load_breast_cancer(return_X_y=True)
    clean, noisy = (np.mean(odd_rows(SparseMetric(), rows, y) != y[1::2]) for rows in (X, with_noise(X, 300)))
    assert noisy <= clean + 0.02 < 0.1


def test_names_its_columns_and_reports_its_objective():
    frame = load_iris(as_frame=True).data
    learner = SparseMetric().fit(frame, IRIS[1])
    assert set(learner.kept_columns_) == {"petal length (cm)", "petal width (cm)"}
    assert list(learner.kept_columns_.values()) == sorted(learner.weights_[learner.weights_ > 0], reverse=True)
    M = learner.get_mahalanobis_matrix()
    np.testing.assert_allclose(M, np.diag(learner.weights_ / IRIS[0].var(axis=0)))
    odds = np.exp(-distances(IRIS[0], M)) * (1 - np.eye(150))
    wrong = (odds * (IRIS[1][:, None] != IRIS[1])).sum(axis=1) / odds.sum(axis=1)
    assert learner.objective_ == pytest.approx(wrong.mean() + 0.12 * np.sqrt(np.log(5) / 150) * learner.weights_.sum())


def test_refining_fills_in_the_kept_columns_only():
    X = with_noise(WINE[0], 30)
    plain, refined = SparseMetric().fit(X, WINE[1]), SparseMetric(refine=True).fit(X, WINE[1])
    kept = plain.weights_ > 0
    assert np.array_equal(refined.get_mahalanobis_matrix() != 0, np.outer(kept, kept))
    assert refined.objective_ < plain.objective_


def test_a_long_table_is_searched_on_a_sample(monkeypatch):
    monkeypatch.setattr(sparse, "SEARCH_ROWS", 200)
    monkeypatch.setattr(sparse, "MAX_ANCHORS", 300)
    X, y = rings(0)
    assert set(SparseMetric().fit(with_noise(X, 10), y).kept_) == {0, 1}


def test_a_strength_that_drops_every_column_is_reported():
    with pytest.warns(UserWarning, match="M = 0"):
        assert SparseMetric(100).fit(*IRIS).kept_columns_ == {}


@pytest.mark.parametrize(("data", "most"), [(IRIS, 0.33), (WINE, 0.40)])
def test_prototypes_are_the_classifier_that_the_bound_describes(data, most):
    rows = np.random.default_rng(0).permutation(len(data[1]))[: round(0.7 * len(data[1]))]
    X, y = with_noise(data[0], 500)[rows], data[1][rows]
    found = PrototypeClassifier().fit(X, y)
    powers = np.log2(found.weights_) / 2
    assert powers[0] == 0
    assert set(powers) <= set(range(-16, 16))
    used = X[:, found.columns_]
    predicted = y[found.rows_][np.argmin(((used[:, None] - used[found.rows_]) ** 2) @ found.weights_, axis=1)]
    assert np.array_equal(found.predict(X), predicted)
    errors = int(np.delete(predicted != y, found.rows_).sum())
    sizes = {"rows": len(y), "features": X.shape[1], "columns": len(powers), "prototypes": len(found.rows_)}
    assert found.bound_.value == compression(**sizes, errors=errors).value <= most
