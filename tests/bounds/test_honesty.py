"""A bound is a guarantee only where it is one, and informative only where it says something."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import IRIS, blobs, invoke, knn, patients

import robml
from robml import bounds
from robml.bounds.tails import clopper_pearson
from robml.certificate import quantities

RNG = np.random.default_rng(0)
ORDER = RNG.permutation(150)
del RNG  # a test draws from a generator of its own
X, Y = IRIS[0][ORDER], IRIS[1][ORDER]


def certified(estimator, X, y, cut=100, **options):
    return robml.certify(
        estimator.fit(X[:cut].copy(), y[:cut]), X[:cut], y[:cut], X[cut:], y[cut:], **options
    ).set_index("bound")


def test_test_rows_refute_a_bound_that_paid_for_no_earlier_fit():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(300, 120)), rng.integers(2, size=300)
    mapped = robml.LMNN().fit(noise[:100], y[:100]).transform(noise)
    table = certified(robml.PrototypeClassifier(), mapped, y)
    assert table.loc["compression", "value"] < 0.3 < table.loc["compression", "test"]
    assert (table.loc["compression", "status"], "refute" in table.loc["compression", "note"]) == (
        "assumption_unmet",
        True,
    )
    assert "informative" not in set(
        certified(make_pipeline(robml.LMNN(), robml.PrototypeClassifier()), noise, y)["status"]
    )


def test_nothing_is_informative_on_noise():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(1200, 3)), rng.random(1200) < 0.12
    for estimator in (DummyClassifier(), robml.Euclidean()):
        table = certified(estimator, noise, y, cut=600)
        assert "informative" not in set(table["status"])
        assert table.loc["holdout_knn", "baseline"] == pytest.approx(y[600:].mean())


def test_a_bound_without_its_empirical_loss_is_a_gap():
    line = ["bound", "srm", "--pairs", 5000, "--complexity", 2.3, "--radius", 1.5, "--slope", 0.5]
    assert "informative" not in invoke(*line).output
    assert "this is the gap" in invoke(*line).output
    for extra, status in ((["--empirical", 0.1], "informative"), (["--empirical", 0.1, "--baseline", 0.2], "vacuous")):
        assert json.loads(invoke(*line, *extra, "--json").output)["status"] == status


def test_units_cannot_game_the_fitted_bounds():
    names = ["holdout_verification", "holdout_pair_fitted", "holdout_triplet_fitted"]
    tables = [certified(robml.ClippedMetric(), unit * X, Y, bounds=names) for unit in (1, 0.01, 100)]
    for table in tables:
        assert table["value"].tolist() == pytest.approx(tables[0]["value"].tolist(), rel=1e-3)


def test_verification_counts_distinct_held_out_pairs():
    row = certified(learner := robml.LMNN(), X, Y).loc["holdout_verification"]
    Z = learner.transform(X)
    rho, same = np.sum((Z[:, None] - Z) ** 2, axis=2), Y[:, None] == Y
    train, test = np.triu_indices(100, 1), tuple(100 + rows for rows in np.triu_indices(50, 1))
    errors = np.mean((rho[train] <= np.sort(rho[train])[:, None]) != same[train], axis=1)
    threshold = np.sort(rho[train])[errors.argmin() : errors.argmin() + 2].mean()
    assert row["empirical"] == pytest.approx(np.mean((rho[test] <= threshold) != same[test]))
    assert row["baseline"] == pytest.approx(same[test].mean())


def test_verification_holds_where_one_bad_row_spoils_all_its_pairs():
    bad = np.arange(31)
    values = np.array([bounds.holdout_verification(30, 1 - math.comb(30 - k, 2) / 435).value for k in bad])
    worst = max(
        scipy.stats.binom.pmf(bad, 30, q)[values < 1 - (1 - q) ** 2].sum() for q in np.linspace(0.001, 0.999, 2000)
    )
    assert 0.04 < worst <= 0.05


def test_the_bet_withstands_an_adversary_and_clopper_pearson_does_not():
    def worst_failure(limit, m=30):
        # Backward induction over the mistakes and the summed risks, in twentieths.
        sums = np.arange(20 * m + 1)
        chance = np.array([sums / (20 * m) > limit(errors, m) for errors in range(m + 1)], dtype=float)
        for _ in range(m):
            width = chance.shape[1] - 20
            chance = np.max(
                [p / 20 * chance[1:, p : p + width] + (1 - p / 20) * chance[:-1, p : p + width] for p in range(21)],
                axis=0,
            )
        return chance.item()

    assert worst_failure(lambda errors, m: bounds.progressive(m, errors).value) <= 0.05
    assert worst_failure(lambda errors, m: clopper_pearson(errors, m, math.log(0.05))) > 0.15


def test_progressive_returns_the_classifier_that_it_certifies():
    table = robml.certify(robml.SparseMetric().fit(X, Y), X, Y, bounds=["progressive"])
    classifier = table.attrs["progressive"]
    assert (len(classifier.estimators_), classifier.n_scored_) == (8, 120)
    assert table["value"].item() == bounds.progressive(120, classifier.errors_).value < 0.2
    drawn = np.mean([classifier.predict(X) == Y for _ in range(20)])
    assert drawn == pytest.approx(classifier.predict_proba(X)[np.arange(150), Y].mean(), abs=0.02)


def test_shift_covers_the_worst_target():
    rng = np.random.default_rng(0)
    source, wrong = np.full(50, 0.02), np.arange(50) < 5
    for _ in range(50):
        ratios = np.minimum(rng.uniform(0.5, 2, 50) + wrong, 3)
        target = source * ratios / (source @ ratios)
        error = target @ np.where(wrong, 1, 0.1)  # a tenth of the right labels turn wrong
        assert error <= bounds.shift(certificate=0.1, density_ratio=(target / source).max(), label_shift=0.1).value
    table = certified(robml.LMNN(), X, Y, density_ratio=1.2, label_shift=0.1)
    assert table.loc["shift", "value"] == pytest.approx(0.1 + 0.9 * 1.2 * table.loc["holdout_knn", "value"])
    assert "assumes, unchecked" in table.loc["shift", "note"]


def test_moves_count_the_rows_that_are_wrong_or_near_a_change():
    table = certified(learner := robml.LMNN(), X, Y, move=0.15, X_validation=X[100:] + 0.01)
    radii = robml.knn_radius(learner, X[:100], Y[:100], X[100:])
    errors = np.sum((knn(learner, X[:100], Y[:100], X[100:]) != Y[100:]) | (radii <= 0.15))
    assert (
        table.loc["holdout_robust", "value"]
        == bounds.holdout_robust(50, errors).value
        > table.loc["holdout_knn", "value"]
    )
    assert table.loc["robustness_worst_case", "empirical"] > table.loc["robustness", "empirical"]


def test_groups():
    frame = patients()
    rows, y, who = frame[list("abcd")].to_numpy(), frame["diagnosis"].to_numpy(), frame["patient_id"].to_numpy()
    table = certified(robml.LMNN(), rows, y, cut=120, groups=who[:120], groups_test=who[120:])
    assert list(table.index[table["status"].isin(["informative", "vacuous"])]) == ["holdout_group"]
    assert table.loc["holdout_group", "empirical"] == pytest.approx(table.loc["holdout_knn", "test"])
    assert table.loc["holdout_group", "value"] == pytest.approx(
        bounds.holdout_group(10, table.loc["holdout_knn", "test"]).value, abs=0.1
    )
    table = certified(robml.LMNN(), rows, y, cut=123, groups=who[:123], groups_test=who[123:])
    assert table.loc["holdout_group", "status"] == "assumption_unmet"


def test_certify_leaves_the_callers_arrays_alone():
    rows = X.copy()
    certified(StandardScaler(copy=False), rows, Y)
    assert np.array_equal(rows, X)


def test_a_pipeline_with_an_imputer():
    rng = np.random.default_rng(0)
    gappy = pd.DataFrame(X).mask(rng.random(X.shape) < 0.05)
    table = certified(make_pipeline(SimpleImputer(), robml.LMNN()), gappy, Y)
    assert table.loc[["holdout_knn", "srm_empirical"], "status"].tolist() == ["informative", "assumption_unmet"]


def test_many_classes_get_the_quick_prototypes():
    rows, y = blobs(600, 4, classes=100, apart=30)
    table = robml.certify(robml.Euclidean().fit(rows, y), rows, y)
    assert len(table.attrs["prototypes"].rows_) == 100
    assert table.attrs["prototypes"].score(rows, y) > 0.8


def test_many_rows_are_paired_disjointly(monkeypatch):
    rows, y = blobs(3000, 3, apart=2)
    names = ["holdout_pair", "holdout_triplet", "holdout_verification"]
    exact = certified(robml.Euclidean(), rows, y, bounds=names)
    monkeypatch.setattr(quantities, "MAX_PAIRED_ROWS", 100)
    sampled = certified(robml.Euclidean(), rows, y, bounds=names)
    assert (sampled["empirical"] != exact["empirical"]).all()
    np.testing.assert_allclose(sampled["empirical"], exact["empirical"], atol=0.03)
