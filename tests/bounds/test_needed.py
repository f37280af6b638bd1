"""The rows that would make a vacuous bound informative, and the papers' variants that bounds rest on."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from support import blobs

import robml

X, y = blobs(200, 3, classes=2, apart=3)
X /= np.linalg.norm(X, axis=1).max()
BALL = {"center": np.zeros(3), "radius": 1.0}


def test_the_rows_needed_bring_the_bound_to_its_baseline():
    apart = 0.3 * X + np.outer(1.4 * y - 0.7, [1, 0, 0])
    row = robml.certify(robml.Euclidean(standardize=False).fit(apart, y), apart, y, bounds=["dimension"], **BALL).iloc[
        0
    ]
    assert row["status"] == "vacuous"
    again = robml.bounds.dimension(pairs=int(row["rows_needed"]) // 2, features=3, radius=1.0)
    assert row["empirical"] + again.gap == pytest.approx(row["baseline"], rel=0.01)


def test_the_uniform_prior_shares_delta_among_the_columns():
    wide = np.hstack([X, np.zeros((200, 47))])
    fit = robml.Euclidean(standardize=False).fit(wide, y)
    row = robml.certify(fit, wide, y, bounds=["srm"], prior="uniform", center=np.zeros(50), radius=1.0).iloc[0]
    d = np.ceil(np.sum(fit.get_mahalanobis_matrix() ** 2) - 1e-9)
    expected = robml.bounds.complexity(pairs=100, complexity=d, radius=1.0, delta=0.05 / 50)
    assert row["value"] - row["empirical"] == pytest.approx(expected.gap)


def test_sigma_max_can_be_an_equality():
    limited, exact = (
        np.linalg.norm(
            robml.LMNN(sigma_max=1, sigma_exact=flag, strength=1, standardize=False).fit(100 * X, y).components_, 2
        )
        for flag in (False, True)
    )
    assert limited < 0.9
    assert exact == pytest.approx(1)


def test_a_kernel_may_be_a_function_and_is_bounded_only_with_its_constants():
    def kernel(A, B):
        return rbf_kernel(A, B, gamma=2.0)

    own, named = (
        robml.PairMetric(standardize=False, **keys).fit(X[:40], y[:40])
        for keys in ({"kernel": kernel}, {"kernel": "rbf", "gamma": 2.0})
    )
    np.testing.assert_allclose(*(fit.pair_distance(X[40:60].reshape(10, 2, 3)) for fit in (own, named)), atol=1e-3)
    laplace = robml.PairMetric(kernel="laplace", standardize=False).fit(X[:40], y[:40])
    values = [
        robml.certify(fit, X[:40], y[:40], bounds=["robustness"], **BALL)["status"].item() for fit in (own, laplace)
    ]
    assert values[0] in ("not_applicable", "assumption_unmet")
    assert values[1] == "vacuous"
