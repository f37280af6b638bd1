"""Neighbours in any table, with a label and without."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from support import invoke_line, loans

import robml
from robml.numerics.search import Index

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TABLE = loans(400).drop(columns="amount")
NEW = loans(60, 1).drop(columns="amount")


@pytest.fixture(scope="module")
def labelled():
    return robml.fit(TABLE, "status")


@pytest.fixture(scope="module")
def unlabelled():
    return robml.fit(TABLE.drop(columns="status"), label=False)


@pytest.mark.parametrize("name", ["labelled", "unlabelled"])
def test_neighbours_among_any_table_are_those_of_brute_force(name, request, monkeypatch):
    model = request.getfixturevalue(name)
    distances = cdist(model.transform(NEW), model.transform(TABLE))
    found = model.neighbors(NEW, k=3, among=TABLE)
    np.testing.assert_allclose(found["distance"], np.sort(distances)[:, :3].ravel(), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(found["distance"], distances[found["row"], found["neighbor_row"]], rtol=1e-4, atol=1e-5)
    assert found["neighbor"].tolist() == TABLE["id"][found["neighbor_row"]].tolist()


def test_neighbours_come_with_their_labels_and_are_never_the_row_itself(labelled):
    found = labelled.neighbors(TABLE, k=2, among=TABLE)
    assert (found["row"] != found["neighbor_row"]).all()
    assert found["label"].tolist() == TABLE["status"][found["neighbor_row"]].tolist()


def test_without_a_label_every_row_can_be_found_and_units_do_not_matter(unlabelled):
    assert unlabelled.neighbors(TABLE, k=1)["neighbor"].tolist() == TABLE["id"].tolist()
    rescaled = robml.fit(TABLE.drop(columns="status").assign(luck=1000 * TABLE["luck"]), label=False)
    expected = unlabelled.neighbors(NEW)["neighbor"].tolist()
    assert rescaled.neighbors(NEW.assign(luck=1000 * NEW["luck"]))["neighbor"].tolist() == expected
    np.testing.assert_allclose(unlabelled.metric_weights, 1 / 5, atol=0.02)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_set", "reasons"])
def test_the_other_calls_need_a_label(unlabelled, method):
    with pytest.raises(robml.InputError, match="label"):
        getattr(unlabelled, method)(NEW)


def test_outliers_are_found_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("old.csv", index=False)
    NEW.assign(luck=NEW["luck"].mask(NEW.index == 7, 40.0)).to_csv("new.csv", index=False)
    assert invoke_line("fit old.csv --no-label --out m.robml").exit_code == 0
    assert invoke_line("predict m.robml new.csv --novelty --out p.csv").exit_code == 0
    p_values = pd.read_csv("p.csv")["novelty"]
    assert p_values[7] == p_values.min() == pytest.approx(1 / 81, abs=1e-3)
    assert 0.35 < p_values.mean() < 0.65


def test_reasons_of_one_class_sum_to_its_probability(labelled):
    reasons = labelled.reasons(NEW[:10], of="late")
    late = labelled.predict_proba(NEW[:10])[:, labelled.classes_.tolist().index("late")]
    np.testing.assert_allclose(reasons.sum(axis=1) + reasons.attrs["mean"]["late"], late, atol=1e-4)


def test_a_searched_block_is_freed_at_once():
    points = np.random.default_rng(0).normal(size=(50, 3))
    index = Index(points)
    alive = weakref.ref(index)
    gc.disable()
    try:
        index.nearest(points, 2)
        del index
        assert alive() is None
    finally:
        gc.enable()
