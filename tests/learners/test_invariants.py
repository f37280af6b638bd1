"""What holds for every learner, and the scikit-learn contract."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import IRIS, LEARNERS, NOT_REPEATS, WINE, blobs

import robml
from robml.fitting.classes import import_class
from robml.learners.registry import ALGORITHMS
from robml.numerics import blocks

VARIANTS = [
    *(learner() for learner in LEARNERS),
    robml.Euclidean(),
    robml.LMNN(strength=0.1, sigma_max=0.5, n_components=2),
    robml.ITML("rank_one"),
    robml.ITML(strength=0.1),
    robml.PairMetric("l1", loss="logistic"),
    robml.PairMetric("trace", form="bilinear"),
    robml.TripletMetric("l21", triplets="neighbors"),
    robml.ClippedMetric("triplet"),
    robml.ClippedMetric(regularizer="srm"),
    robml.SparseMetric(refine=True),
]
NOT_LINEAR = [
    robml.DefaultMetric(),
    robml.EvidenceMetric(),
    robml.PairMetric(kernel="laplace"),
    robml.PairMetric(kernel="rbf"),
    robml.PairMetric(kernel="poly", degree=2),
]
X, y = IRIS[0][::2], IRIS[1][::2]
PAIRS = IRIS[0][np.random.default_rng(0).integers(150, size=(30, 2))]


@pytest.mark.parametrize("learner", VARIANTS + NOT_LINEAR, ids=repr)
def test_a_refit_row_order_and_class_names_change_nothing(learner):
    expected = clone(learner).fit(X, y).pair_distance(PAIRS)
    order, names = np.random.default_rng(1).permutation(len(y)), np.array(["zebra", "ant", "moth"])
    assert expected.max() > 0
    assert np.array_equal(clone(learner).fit(X, y).pair_distance(PAIRS), expected)
    # The default's space holds each class's probability in single precision, so their order shows in the rounding.
    rounding = 1e-4 if isinstance(learner, robml.DefaultMetric) else 0
    renamed = clone(learner).fit(X[order], names[y[order]]).pair_distance(PAIRS)
    np.testing.assert_allclose(renamed, expected, rtol=0, atol=rounding * expected.max())


@pytest.mark.parametrize("learner", VARIANTS + NOT_LINEAR, ids=repr)
def test_transform_distances_and_matrix_agree(learner):
    fitted = pickle.loads(pickle.dumps(clone(learner).fit(X, y)))
    expected = np.linalg.norm(fitted.transform(PAIRS[:, 0]) - fitted.transform(PAIRS[:, 1]), axis=1)
    np.testing.assert_allclose(fitted.pair_distance(PAIRS), expected, atol=1e-9)
    np.testing.assert_allclose([fitted.get_metric()(v, u) for u, v in PAIRS], expected, atol=1e-7)
    assert fitted.converged_
    if learner not in NOT_LINEAR:
        gaps = PAIRS[:, 0] - PAIRS[:, 1]
        np.testing.assert_allclose(
            np.sum(gaps @ fitted.get_mahalanobis_matrix() * gaps, axis=1), expected**2, atol=1e-8
        )


@pytest.mark.parametrize("learner", [robml.LMNN, robml.TripletMetric, robml.SparseMetric])
def test_the_number_of_threads_does_not_matter(learner, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 1)
    fits = []
    for threads in ("1", "3"):
        monkeypatch.setenv("ROBML_NUM_THREADS", threads)
        fits.append(learner().fit(*blobs(100)).components_)
    assert np.array_equal(*fits)


@pytest.mark.parametrize("learner", LEARNERS)
def test_defaults_classify_wine(learner):
    assert cross_val_score(make_pipeline(StandardScaler(), learner(), KNeighborsClassifier(3)), *WINE).mean() > 0.9


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_scikit_learn_checks(algorithm):
    check_estimator(import_class(algorithm)(), expected_failed_checks=NOT_REPEATS)


@pytest.mark.parametrize("learner", LEARNERS)
def test_grid_search_with_pandas_output(learner):
    frame = load_wine(as_frame=True).data
    pipeline = make_pipeline(learner(), KNeighborsClassifier(3)).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {f"{learner.__name__.lower()}__n_components": [4, 13]}, cv=2, error_score="raise")
    fitted = search.fit(frame, WINE[1]).best_estimator_[0]
    assert search.best_score_ > 0.85
    assert list(fitted.feature_names_in_) == list(frame.columns)
    assert list(fitted.transform(frame).columns) == list(fitted.get_feature_names_out())


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (robml.LMNN(n_neighbors=0), "n_neighbors must be a whole number from 1"),
        (robml.LMNN(n_neighbors=True), "n_neighbors"),
        (robml.LMNN(strength=float("nan")), "strength must be a finite number"),
        (robml.LMNN(regularizer="l1"), "regularizer must be one of 'frobenius', None"),
        (robml.LMNN(regularizer=None, strength=1), "strength=1 needs regularizer"),
        (robml.LMNN(standardize="no"), "standardize must be True or False"),
        (robml.ITML(gamma=0), "gamma must be a number above 0"),
        (robml.PairMetric("l2"), "regularizer must be one of .*'l21'"),
        (robml.PairMetric("l1", kernel="rbf"), "no meaning with kernel='rbf'"),
        (robml.PairMetric(gamma=1.0), "gamma=1.0 has no meaning"),
        (robml.PairMetric(kernel="rbf", degree=2), "degree=2 has no meaning"),
        (robml.TripletMetric(n_neighbors=3), "n_neighbors=3 has no meaning"),
        (robml.ClippedMetric(upper=2), "lower must be a finite number above 2"),
        (robml.ClippedMetric("triplet", lower=2), "lower=2 has no meaning"),
        (robml.ClippedMetric(regularizer="srm", strength=1), "strength=1 needs"),
        (robml.NetMetric(n_hidden=0), "n_hidden"),
        (robml.SparseMetric("high"), "strength.*'auto'"),
    ],
    ids=repr,
)
def test_a_bad_argument_is_named(learner, message):
    with pytest.raises(ValueError, match=message):
        learner.fit(X, y)


@pytest.mark.parametrize("learner", VARIANTS, ids=repr)
def test_only_a_learners_own_seed_matters(learner):
    distances = []
    for seed in (1, 2):
        np.random.seed(seed)
        distances.append(clone(learner).fit(X, y).pair_distance(PAIRS))
    assert np.array_equal(*distances)


@pytest.mark.parametrize("learner", [robml.NetMetric, robml.OnlineMetric])
def test_another_seed_gives_another_fit(learner):
    first, again, other = (learner(random_state=seed).fit(X, y).pair_distance(PAIRS) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_the_invariants_cover_the_registry():
    assert set(map(import_class, ALGORITHMS)) == {*map(type, VARIANTS + NOT_LINEAR), robml.PrototypeClassifier}
