"""Runs on tables with groups, time, a test file or a numeric target."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn import metrics
from support import WINE, invoke, patients, run_here

import robml
from robml.api import make_plan
from robml.report.run.overview import overview
from robml.report.run.results import Results

WINES = pd.DataFrame(WINE[0]).add_prefix("x").assign(y=WINE[1]).sample(frac=1, random_state=0, ignore_index=True)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def config(dataset, **keys):
    return {"dataset": dataset, "methods": ["identity"], "splits": {"repeats": 3}, **keys}


def statuses(tables):
    return tables.bounds[tables.bounds["status"] != "not_applicable"].groupby("bound")["status"].agg(set).to_dict()


def test_groups_undo_a_leak(tmp_path):
    leaky = run_here(config(patients()), tmp_path / "leaky")
    assert leaky.summary["mean"].item() < 0.05
    assert all(found == {"assumption_unmet"} for found in statuses(leaky).values())
    assert "set `group: patient_id`" in "\n".join(overview(Results(leaky.folder)))
    honest = run_here(
        config({"path": patients(), "group": "patient_id"}, splits={"folds": 5}, predictions=True), tmp_path / "honest"
    )
    assert honest.summary["mean"].item() > 0.3
    assert {name for name, found in statuses(honest).items() if found != {"assumption_unmet"}} == {"holdout_group"}
    assert statuses(honest)["holdout_group"] == {"vacuous"}
    assert "patient_id" not in set(honest["columns"]["column"])
    rows = honest.predictions.assign(who=lambda frame: frame["row"] // 6)
    assert sorted(rows["row"]) == list(range(180))
    assert (rows.groupby("who")["split"].nunique() == 1).all()
    first = rows[rows["split"] == 0]
    mean = (first["label"] != first["prediction"]).groupby(first["who"]).mean().mean()
    assert honest.bounds.query("bound == 'holdout_group'")["value"].iloc[0] == pytest.approx(
        robml.bounds.holdout_group(6, mean).value,
        abs=0.02,  # betting is close to Hoeffding's limit on six groups
    )


@pytest.mark.parametrize(
    "ids",
    [
        lambda who: who,
        lambda who: [f"P{number:03d}" for number in who],
        lambda who: [f"phon_S{number}_{visit % 6}" for visit, number in enumerate(who)],
    ],
)
def test_a_repeating_id_is_pointed_out_whatever_its_name(ids):
    frame = patients().assign(patient_id=lambda frame: ids(frame["patient_id"])).rename(columns={"patient_id": "k"})
    for table in (frame, frame.sample(frac=1, random_state=0)):
        assert "`group: k`" in " ".join(robml.read_table(table).warnings)


def test_a_part_of_an_id_can_be_the_group():
    frame = patients().assign(patient_id=[f"S{i // 6}_{i % 6}" for i in range(180)])
    assert robml.read_table(frame, group="patient_id", group_pattern="^(.*)_").groups.tolist() == [
        i // 6 for i in range(180)
    ]


def test_copies_are_pointed_out():
    assert "copies of training rows" in robml.read_table(pd.concat([WINES, WINES[:20]])).warnings[0]
    assert "5 of the 33 test rows are copies" in robml.read_table(WINES[:150], test=WINES[145:]).warnings[0]


def test_a_test_file_is_read_by_name_and_gets_a_binomial_interval(tmp_path):
    WINES[120:].iloc[:, ::-1].to_parquet(tmp_path / "test.parquet")
    tables = run_here(
        config(
            {"path": WINES[:120], "test": str(tmp_path / "test.parquet")},
            splits={},
            predictions=True,
            methods=["identity", "lmnn"],
        ),
        tmp_path / "out",
    )
    rows = tables.predictions.query("method == 'identity'")
    assert rows["label"].astype(int).tolist() == WINES["y"][120:].tolist()
    errors = int((rows["label"] != rows["prediction"]).sum())
    exact = scipy.stats.binomtest(errors, 58).proportion_ci()
    found = tables.summary.set_index("method").loc["identity"]
    assert found["ci_low"] <= exact.low + 1e-9 < exact.high <= found["ci_high"] + 1e-9 < exact.high + 0.03
    assert invoke("report", tables.folder).exit_code == 0


def test_time_tests_the_latest_rows_and_voids_every_bound(tmp_path):
    days = pd.date_range("2020-01-20", periods=178).strftime("%d/%m/%Y")
    tables = run_here(config({"path": WINES.assign(day=days[::-1]), "time": "day"}, predictions=True), tmp_path)
    assert set(tables.predictions["row"]) == set(range(36))
    assert all(found == {"assumption_unmet"} for found in statuses(tables).values())
    assert (tables.summary["ci_high"] > tables.summary["mean"]).all()


def test_the_first_score_leads_in_its_own_direction(tmp_path):
    methods = [
        {"name": "tuned", "algorithm": "identity", "tune": {"k": [5, 120]}},
        {"name": "blunt", "algorithm": "identity", "k": 110},
    ]
    scores = ["balanced_accuracy", "auc", "f1_macro", "log_loss", "map_at_r"]
    tables = run_here(config(WINES, methods=methods, scores=scores, predictions=True), tmp_path)
    tuned = tables.results.query("method == 'tuned'")
    assert [json.loads(params)["k"] for params in tuned["params"]] == [5] * 3
    first = tables.predictions.query("method == 'tuned' and split == 0")
    assert tuned["test_balanced_accuracy"].iloc[0] == pytest.approx(
        metrics.balanced_accuracy_score(first["label"], first["prediction"])
    )
    assert tables.summary.set_index("method").loc["tuned", "mean"] == pytest.approx(
        tuned["test_balanced_accuracy"].mean()
    )
    assert tuned[["test_error", *(f"test_{name}" for name in scores)]].notna().all(axis=None)
    assert "tuned is best" in "\n".join(overview(Results(tmp_path)))
    invoke("report", tmp_path)
    assert "| tuned | **" in (tmp_path / "tables.md").read_text()


def test_regression(tmp_path):
    methods = ["identity", "sparse", {"algorithm": "auto", "classifier": "auto"}, "sklearn.linear_model.Ridge"]
    frame = WINES.assign(y=3 * WINES["x6"] + np.sin(WINES["x0"]))
    tables = run_here(
        config({"path": frame, "task": "regression"}, methods=methods, scores=["r2", "mae"], splits={"repeats": 2}),
        tmp_path,
    )
    means = tables.summary.set_index("method")["mean"]
    assert means["identity"] < 0.95 < means["sparse"] < means["auto"]
    assert set(tables.bounds.query("status != 'not_applicable'")["bound"]) == {"holdout_tolerance"}
    assert tables["columns"].query("method == 'sparse'")["column"].iloc[0] == "x6"


def test_columns_are_counted_by_their_own_name(tmp_path):
    frame = WINES[["x0", "y"]].assign(hue=np.array(["red", "white", "rosé"])[WINES["y"]])[["x0", "hue", "y"]]
    rows = run_here(config(frame, methods=["sparse"]), tmp_path)["columns"].set_index("column")
    assert set(rows.index) == {"hue", "x0"}
    assert rows.loc["hue", "weight"] > 0.8
    assert (tmp_path / "columns.png").exists()


def test_equal_errors_give_no_interval_of_zero_width(tmp_path):
    summary = run_here(config(WINES.assign(x0=1000.0 * WINES["y"])[["x0", "y"]]), tmp_path).summary
    assert (summary["mean"].item(), summary["ci_high"].item()) == pytest.approx((0, 1 - 0.025 ** (1 / 36)))


def test_progressive_validation_refits_on_earlier_rows_only(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 60))).assign(y=np.arange(100) % 2)
    rows = [
        run_here(config(table, methods=["lmnn"], splits={"repeats": 1}, bounds={"progressive": True}), tmp_path)
        .bounds.set_index("bound")
        .loc["progressive"]
        for table in (noise, WINES)
    ]
    assert rows[0]["empirical"] > 0.35
    assert rows[1]["value"] == pytest.approx(robml.bounds.progressive(143, round(143 * rows[1]["empirical"])).value)
    assert rows[1]["status"] == "informative"


def test_faiss_reports_its_recall(tmp_path):
    assert run_here(config(WINES, search="faiss"), tmp_path).results["recall"].between(0.9, 1).all()


@pytest.mark.parametrize(
    ("dataset", "keys", "message"),
    [
        ({"path": WINES.assign(g=np.arange(178) % 2), "group": "g"}, {}, "`group` column has 2 values"),
        ({"path": patients(4), "group": "patient_id"}, {"splits": {"folds": 5}}, "`splits.folds` is 5.*4 groups"),
        ({"path": WINES.assign(g=[None, *range(177)]), "group": "g"}, {}, "`group`.*row 1 has no value"),
        ({"path": WINES, "group": "y", "label": "y"}, {}, "both `label` and `group`"),
        (
            {"path": WINES, "test": WINES.rename(columns={"x3": "x33"})},
            {},
            "`test`.*lacks the column 'x3'; did you mean 'x33'",
        ),
        ({"path": WINES, "test": WINES.assign(y=7)}, {}, "`test`.*class '7', which no training row has"),
        ({"path": patients(), "test": patients(seed=1), "group": "patient_id"}, {}, "`group` must stay on one side"),
        ({"path": WINES, "test": WINES}, {"splits": {"folds": 3}}, "`splits.folds` cannot be used with `test`"),
        (
            {"path": WINES.assign(y=np.arange(178) < 3)},
            {"scores": ["auc"], "splits": {"folds": 10}},
            "`scores` has auc.*one class",
        ),
        ({"path": WINES.assign(t=["2020-01-05"] * 177 + ["soon"]), "time": "t"}, {}, "`time`.*row 178 has 'soon'"),
        ({"path": WINES.assign(t=["01/02/2020", "02/01/2020"] * 89), "time": "t"}, {}, "the month or the year first"),
        ({"path": WINES.assign(t=5), "time": "t"}, {}, "`time`.*0 test rows"),
        ({"path": WINES}, {"scores": ["r2"]}, "`dataset.task` is classification"),
        ({"path": WINES}, {"scores": ["aux"]}, "did you mean 'auc'"),
        ({"path": WINES, "task": "regression"}, {"methods": ["lmnn"]}, "lmnn needs classes"),
        ({"path": WINES}, {"methods": ["sklearn.svm.SVC"], "scores": ["auc"]}, "needs `predict_proba`"),
        ({"path": WINES}, {"methods": [{"algorithm": "lmnn", "tune": {"k": [1, 900]}}]}, "`k` must be"),
        ({"path": WINES}, {"bounds": {"only": ["srn"]}}, "did you mean 'srm'"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_bad_input_is_named_before_any_fit(dataset, keys, message):
    with pytest.raises(robml.InputError, match=message):
        make_plan(config(dataset, **keys))
