"""Doubt travels: from any column that robml sees, into the model's file, and to wherever the certificate is shown."""

import re

import numpy as np
import pandas as pd
import pytest
from support import invoke, patients

import robml
from robml.notices import Code

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def in_parquet(table, folder):
    table.set_index("patient_id").to_parquet(folder / "t.parquet")
    return {"table": folder / "t.parquet"}


def in_npz(table, folder):
    arrays = {"X": table[list("abcd")].to_numpy(), "y": table["diagnosis"].to_numpy(str)}
    np.savez(folder / "t.npz", **arrays, patient_id=table["patient_id"].to_numpy())
    return {"table": folder / "t.npz", "arrays": ["X", "y"]}


def in_libsvm(table, folder):
    rows = table.itertuples()
    lines = [f"{int(r.diagnosis == 'ill')} qid:{r.patient_id} 1:{r.a} 2:{r.b} 3:{r.c} 4:{r.d}\n" for r in rows]
    (folder / "t.svm").write_text("".join(lines))
    return {"table": folder / "t.svm"}


PLACES = {
    "feature": lambda table, _: {"table": table},
    "index": lambda table, _: {"table": table.set_index("patient_id")},
    "multi-index": lambda table, _: {"table": table.set_index("patient_id", append=True)},
    "dropped": lambda table, _: {"table": table, "drop": ["patient_id"]},
    "not a feature": lambda table, _: {"table": table, "features": list("abcd")},
    "labels": lambda table, _: {
        "table": table[list("abcd")],
        "labels": table[["patient_id", "diagnosis"]],
        "label": "diagnosis",
    },
    "parquet": in_parquet,
    "npz": in_npz,
    "libsvm": in_libsvm,
}


@pytest.mark.parametrize("place", PLACES)
def test_a_repeating_id_withdraws_the_certificate_wherever_it_stands(place, tmp_path):
    table = patients(60, seed=list(PLACES).index(place))
    robml.fit(**PLACES[place](table, tmp_path), method="identity").save(tmp_path / "model.robml")
    model = robml.load(tmp_path / "model.robml")
    assert Code.REPEATING_ID in model.assessment.notices
    assert set(model.certificate["status"]) == {"assumption_unmet"}
    assert "id that repeats" in invoke("inspect", tmp_path / "model.robml").output
    assert "at most" not in repr(model)


def test_the_outermost_id_that_fixes_the_label_is_advised():
    table = patients(40).assign(visit_id=np.arange(240) // 2)
    for group in (None, "visit_id"):
        with pytest.warns(UserWarning, match="`group: patient_id`"):
            robml.fit(table, "diagnosis", "identity", group=group)
    assert not robml.fit(table, "diagnosis", "identity", group="patient_id").assessment.notices.doubts


@pytest.mark.parametrize("table", [patients(60), pd.concat([patients(100, 1).drop(columns="patient_id")] * 4)])
def test_a_doubt_reaches_every_answer_and_the_page(table, tmp_path):
    model = robml.fit(table, "diagnosis", "identity")
    doubt = model.assessment.notices.doubts[-1].wording.doubt
    model.save(tmp_path / "model.robml")
    assert doubt in model.about["doubt"]
    assert doubt in model.certificate["note"].iloc[0]
    with pytest.warns(UserWarning, match="estimate"):
        model.predict_set(table)
    assert invoke("report", tmp_path / "model.robml").exit_code == 0
    page = (tmp_path / "model.html").read_text()
    assert "too good" in page[: page.index("<h2")]


@pytest.mark.parametrize("seed", range(6))
def test_no_limit_is_below_the_estimate_beside_it(seed):
    """A tenth of the groups are large, and their labels are coin flips."""
    rng = np.random.default_rng(seed)
    is_large = rng.random(600) < 0.1
    who = np.repeat(np.arange(600), np.where(is_large, 30, 1))
    y = rng.integers(2, size=len(who))
    table = pd.DataFrame({"who": who, "x": np.where(is_large[who], 0, 20 * y - 10) + rng.normal(size=len(y)), "y": y})
    model = robml.fit(table, "y", "identity", group="who")
    limit, estimate = (float(re.search(rf"{words} ([\d.]+)", repr(model))[1]) for words in ("at most", "mean error is"))
    assert estimate <= limit < model.scores["error"]
    assert "it is no limit on rows" in repr(model)


def test_groups_that_are_spelt_differently_in_a_test_file_are_still_shared(tmp_path):
    table = patients(20).assign(patient_id=lambda rows: rows["patient_id"] - 100)
    table.assign(patient_id=table["patient_id"].map("{:03d}".format)).to_csv(tmp_path / "a.csv", index=False)
    patients(5, seed=1).assign(patient_id=7).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(robml.InputError, match="group"):
        robml.fit(tmp_path / "a.csv", "diagnosis", "identity", group="patient_id", test=tmp_path / "b.csv")


def test_rows_that_are_equal_only_in_the_learnt_space_are_no_copies(tmp_path):
    for name, seed in (("a.csv", 0), ("b.csv", 1)):
        y = np.arange(100) % 2
        table = pd.DataFrame({"switch": y, "noise": np.random.default_rng(seed).random(100), "y": y})
        table.to_csv(tmp_path / name, index=False)
    robml.fit(tmp_path / "a.csv", method="sparse").save(tmp_path / "model.robml")
    for name, is_seen in (("a.csv", True), ("b.csv", False)):
        output = invoke("predict", tmp_path / "model.robml", tmp_path / name, "--out", tmp_path / "p.csv").output
        assert ("equal training rows" in output) == is_seen


def test_prices_on_a_long_table_are_no_classes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"area": rng.random(17_000), "price": 100 * rng.lognormal(7.5, 0.5, 17_000).astype(int)})
    assert robml.read_table(table).schema.label.levels is None
