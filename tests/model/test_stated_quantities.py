"""A certified number, its estimate and its check are about one quantity, in the cases where they could part."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs, invoke, loans

import robml
from robml.model.guarantees import recall, set_promise, sure_promise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_classes_that_no_training_row_has_withhold_the_promise():
    X, y = blobs(500, apart=6)
    own = np.random.default_rng(0).random(500) < 0.15
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(own, [f"own {i}" for i in range(500)], y.astype(str)))
    assessment = robml.fit(frame, method="identity").assessment
    refused, kept = (set_promise(assessment, coverage, False, True) for coverage in (0.9, 0.6))
    assert refused.sentence.startswith("no promise")
    assert "of the held-out rows have a class that some training row has" in refused.warnings[0]
    assert kept.sentence.startswith("certified")


def in_groups(n_groups, seed):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), 10)
    is_hard = (rng.random(n_groups) < 0.08)[group]
    is_positive = is_hard | (np.arange(len(group)) % 10 == 0)
    x = rng.normal(size=len(group)) + 6 * (is_positive & ~is_hard)
    return pd.DataFrame({"clinic": group + 10_000 * seed, "x": x, "ill": np.where(is_positive, "yes", "no")})


def test_recall_in_groups_has_one_meaning():
    model = robml.fit(in_groups(600, 0), group="clinic", positive="yes", recall=0.8, method="evidence")
    rate = recall(model.assessment, model.assessment.decision.positive)
    assert rate.value > rate.least == 0.8
    new = in_groups(2000, 1)
    found = pd.Series(model.predict(new) == "yes")[new["ill"] == "yes"]
    assert found.groupby(new["clinic"]).mean().mean() > 0.8 > found.mean()
    assert model.check(new).refuted is False
    assert "the mean over the groups that have that class" in repr(model)


def test_sure_answers_pay_nothing_for_a_threshold():
    X, y = blobs(500, classes=2, apart=9)
    assessment = robml.fit(pd.DataFrame(X).add_prefix("x").assign(kind=y), recall=0.8, positive=0).assessment
    assert assessment.decided_delta < assessment.delta
    held = assessment.held_out
    limit = sure_promise(assessment, 0.05).limit
    assert np.all((held.predictions == held.probabilities.argmax(axis=1))[held.confidences >= limit])


def test_check_draws_groups_and_then_rows():
    def table(n_groups, seed):
        rng = np.random.default_rng(seed)
        is_large = rng.random(n_groups) < 0.2
        group = np.repeat(np.arange(n_groups), np.where(is_large, 20, 1))
        x = rng.normal(size=len(group)) + 3 * is_large[group]
        return pd.DataFrame({"site": group + 10**6 * seed, "x": x, "y": rng.integers(2, size=len(group))})

    model = robml.fit(table(2000, 0), group="site", method="identity")
    assert not model.check(table(12_000, 1).drop(columns="y")).drifted


def test_one_odd_label_does_not_hide_the_others(tmp_path):
    train, new = (loans(400, seed).drop(columns="status") for seed in (0, 1))
    robml.fit(train, method="identity").save(tmp_path / "m.robml")
    new.assign(amount=["pending", *(new["amount"][1:] + 1000)]).to_csv(tmp_path / "new.csv", index=False)
    result = invoke("check", tmp_path / "m.robml", tmp_path / "new.csv")
    assert (result.exit_code, "399 labelled rows" in result.output, "'pending'" in result.output) == (3, True, True)


def test_novelty_sees_what_the_encoding_hides():
    rng = np.random.default_rng(0)
    words = [
        "the",
        "old",
        "oak",
        "by",
        "a",
        "mill",
        "has",
        "lost",
        "its",
        "green",
        "leaves",
        "in",
        "this",
        "dry",
        "wind",
    ]
    frame = loans(400).drop(columns=["id", "amount"]).assign(note=[" ".join(rng.choice(words, 9)) for _ in range(400)])
    model = robml.fit(frame, label="status", method="identity")
    assert np.median(model.novelty(frame[:20])) > 0.2
    for change in ({"note": "この古い樫の木は葉を失いました"}, {"opened": "2090-06-01"}):
        assert model.novelty(frame[:20].assign(**change)).max() < 0.05


def test_a_weight_of_zero_is_absence_and_equal_weights_are_none():
    frame = loans(400).drop(columns=["id", "status"])
    junk = loans(150, seed=1).drop(columns=["id", "status"]).assign(amount=5000.0, w=0)
    both = pd.concat([frame.assign(w=2), junk], ignore_index=True)
    plain, weighted = robml.fit(frame), robml.fit(both, label="amount", weight="w")
    np.testing.assert_allclose(plain.predict_interval(junk), weighted.predict_interval(junk))
    assert weighted.certificate["status"].item() == "informative"
    assert weighted.check(both).scores == plain.check(frame).scores


def test_light_rows_do_not_widen_the_intervals():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    is_junk = rng.random(600) < 0.3
    y = x + np.where(is_junk, 100, 0.1) * rng.normal(size=600)
    model = robml.fit(pd.DataFrame({"x": x, "w": np.where(is_junk, 1e-7, 1), "y": y}), weight="w")
    assert np.median(np.diff(model.predict_interval({"x": x}))) < 1


def test_predict_leaves_a_file_that_this_model_would_never_write(tmp_path):
    frame = loans(200).drop(columns="status")
    frame.to_csv(tmp_path / "t.csv", index=False)
    robml.fit(frame, method="identity").save(tmp_path / "m.robml")
    (tmp_path / "mine.csv").write_text("id,prediction,set,sure\n")
    assert invoke("predict", tmp_path / "m.robml", tmp_path / "t.csv", "--out", tmp_path / "mine.csv").exit_code == 2


def test_a_pipeline_gets_groups_when_routing_is_on():
    X, y = blobs(60)
    estimator = robml.MetricClassifier(make_pipeline(StandardScaler(), robml.NCA()))
    expected = estimator.fit(X, y, groups=np.arange(60) // 2).predict_proba(X)
    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_allclose(estimator.fit(X, y, groups=np.arange(60) // 2).predict_proba(X), expected)
