"""Awkward arrays: each gives the right result or one clear error."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from support import IRIS, LEARNERS, WINE, knn, odd_rows

import robml
from robml.numerics import memory

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=LEARNERS)
def learner(request):
    return request.param


def changed(X, place, value):
    X = X.astype(object if value is None else float)
    X[place] = value
    return X


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 1e-3,
        lambda X: X * 1e-200,
        lambda X: X * 1e200,
        lambda X: X * np.append(1e6, np.ones(12)),
        lambda X: X + 1e9,
        lambda X: np.column_stack([np.full(len(X), 0.1), X]),
        read_only,
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    ],
    ids=["small", "tiny", "huge", "one column", "offset", "constant", "read-only", "Fortran", "strided"],
)
def test_units_and_layout_do_not_matter(learner, change):
    X, y = change(WINE[0]), WINE[1].copy()
    assert np.array_equal(odd_rows(learner(), X, y), odd_rows(learner(), *WINE))
    assert np.array_equal(X, change(WINE[0]))
    assert np.array_equal(y, WINE[1])


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_narrow_types_do_not_wrap(learner, dtype):
    X = np.round(IRIS[0] * 10).astype(dtype)
    assert np.array_equal(odd_rows(learner(), X, IRIS[1]), odd_rows(learner(), X.astype(float), IRIS[1]))


@pytest.mark.parametrize("names", [["b", "c", "a"], [700, 3, 10], [-1, 1, 0]])
def test_labels_are_only_names(learner, names):
    names = np.array(names)
    assert np.array_equal(odd_rows(learner(), IRIS[0], names[IRIS[1]]), names[odd_rows(learner(), *IRIS)])


def test_a_sentinel_is_pointed_out(learner):
    with pytest.warns(UserWarning, match="column 0 .*9999"):
        assert np.isfinite(learner().fit(changed(WINE[0], (4, 0), 9999), WINE[1]).components_).all()


def test_copies_do_not_crowd_out_neighbours(learner):
    X, y = WINE
    fitted = learner().fit(np.repeat(X[::2], 4, axis=0), np.repeat(y[::2], 4))
    errors = [
        np.mean(predicted != y[1::2]) for predicted in (knn(fitted, X[::2], y[::2], X[1::2]), odd_rows(learner(), X, y))
    ]
    assert abs(errors[0] - errors[1]) <= 0.05


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.vstack([IRIS[0][::2], IRIS[0][:10:2]]), np.append(IRIS[1][::2], [1] * 5)),
        (WINE[0][np.r_[0:4, 60:64, 140:144]], np.repeat([0, 1, 2], 4)),
        (np.column_stack([IRIS[0], IRIS[0][:, 0] + IRIS[0][:, 1]]), IRIS[1]),
        (IRIS[0][:, :1], IRIS[1]),
    ],
    ids=["contradictions", "wide", "collinear", "one column"],
)
def test_fits_without_a_warning(learner, X, y):
    Z = learner().fit(X, y).transform(X)
    assert np.isfinite(Z).all()
    assert Z.std(axis=0).max() > 0


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_class_smaller_than_k(learner, size):
    X, y = IRIS[0][: 100 + size], IRIS[1][: 100 + size]
    if learner is robml.LocalMetric:
        learner = robml.LMNN  # which it fits first
    if learner is not robml.LMNN:
        assert np.isfinite(learner().fit(X, y).components_).all()
        return
    with pytest.warns(UserWarning, match=f"class 2 has {size}"):
        targets = learner().fit(X, y).target_neighbors_
    assert not np.any(targets == np.arange(len(y))[:, None])
    assert np.sum(targets[-1] >= 0) == size - 1


def test_a_constant_column_may_vary_later(learner):
    fitted = learner().fit(np.column_stack([IRIS[0], np.full(150, 0.1)]), IRIS[1])
    np.testing.assert_allclose(
        *(fitted.transform(np.column_stack([IRIS[0], np.full(150, value)])) for value in (0.1, 50))
    )


def test_far_apart_classes_do_not_collapse(learner):
    X, y = IRIS[0][:100] + 100 * IRIS[1][:100, None], IRIS[1][:100]
    assert np.array_equal(odd_rows(fitted := learner(), X, y), y[1::2])
    assert fitted.pair_distance(X[None, [0, 99]])[0] > 0.5


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (IRIS[0], np.zeros(150), "one class"),
        (IRIS[0], IRIS[0][:, 0], "continuous"),
        (np.tile(IRIS[0][0], (30, 1)), np.arange(30) % 3, "identical"),
        (changed(IRIS[0], (3, 1), np.nan), IRIS[1], "NaN"),
        (changed(IRIS[0], (3, 1), np.inf), IRIS[1], "infinity"),
        (IRIS[0], changed(IRIS[1], 7, np.nan), "missing label.*row 7"),
        (IRIS[0], changed(IRIS[1], 7, None), "missing label.*row 7"),
        (IRIS[0], ["a", "b"] * 74 + ["a", float("nan")], "missing label.*row 149"),
        (IRIS[0].reshape(75, 2, 4), IRIS[1][::2], "FromPairs"),
        (IRIS[0], IRIS[1][1:], "inconsistent numbers"),
        (IRIS[0][:, 0], IRIS[1], "2D array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_at_fit(learner, X, y, message):
    with pytest.raises(ValueError, match=message):
        learner().fit(X, y)


def test_sparse_rows_give_the_same_or_are_refused(learner):
    if learner in (robml.NCA, robml.AutoMetric):
        sparse = scipy.sparse.csr_array(IRIS[0])
        assert np.array_equal(odd_rows(learner(), sparse, IRIS[1]), odd_rows(learner(), *IRIS))
        return
    with pytest.raises(ValueError, match=r"sparse.*toarray"):
        learner().fit(scipy.sparse.csr_array(IRIS[0]), IRIS[1])


def test_refused_at_transform(learner):
    frame = pd.DataFrame(WINE[0], columns=list("abcdefghijklm"))
    with pytest.raises(ValueError, match="feature names"):
        learner().fit(frame, WINE[1]).transform(frame[frame.columns[::-1]])
    fitted = learner().fit(*WINE)
    with pytest.raises(ValueError, match=r"12 features.*13"):
        fitted.transform(WINE[0][:, :12])
    with pytest.raises(ValueError, match="NaN"):
        fitted.transform(changed(WINE[0], (0, 0), np.nan))


def test_refitting_cloning_and_numpy_scalars(learner):
    scalars = {name: np.array(value)[()] for name, value in learner().get_params().items() if value is not None}
    used = learner(**scalars).fit(*IRIS)
    for estimator in (used, clone(used), pickle.loads(pickle.dumps(used))):
        assert np.array_equal(odd_rows(estimator, *WINE), odd_rows(learner(), *WINE))
        assert estimator.get_params() == learner().get_params()


@pytest.mark.parametrize("learner", [learner for learner in LEARNERS if hasattr(learner(), "max_iter")])
def test_an_iteration_limit_is_reported(learner):
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        assert not learner(max_iter=1).fit(*WINE).converged_


def test_a_fit_too_large_for_memory_is_refused(learner, monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 1000)
    with pytest.raises(ValueError, match="GB of memory"):
        learner().fit(*WINE)


def test_n_components(learner):
    frame = learner(n_components=2).set_output(transform="pandas").fit_transform(*WINE)
    assert list(frame.columns) == [f"{learner.__name__.lower()}{j}" for j in range(2)]
    assert np.array_equal(frame, learner(n_components=2).fit_transform(*WINE))
    assert np.mean(odd_rows(learner(n_components=2), *WINE) != WINE[1][1::2]) < 0.2
    for count in (0, 14):
        with pytest.raises(ValueError, match=r"n_components.*1 to 13"):
            learner(n_components=count).fit(*WINE)
