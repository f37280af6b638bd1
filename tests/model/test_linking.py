"""`robml fit --pairs` and `--triplets`."""

import numpy as np
import pandas as pd
import pytest
from support import invoke, trees

import robml
from robml.bounds.holdout import coloured_limit
from robml.certificate.from_tuples import n_colours
from robml.evaluation.splitters import split_by_item

ITEMS = trees(300)
DRAWN = np.random.default_rng(0).integers(300, size=(3000, 3))
IDS = ITEMS["id"].to_numpy()[DRAWN]
SAME = DRAWN[:, 0] % 3 == DRAWN[:, 1] % 3
PAIRS = pd.DataFrame({"a": IDS[:, 0], "b": IDS[:, 1], "match": np.where(SAME, "same", "different")})


@pytest.fixture
def fit(tmp_path):
    ITEMS.drop(columns="tree").to_csv(tmp_path / "items.csv", index=False)

    def call(links, *options, kind="--pairs", header=True):
        links.to_csv(tmp_path / "links.csv", index=False, header=header)
        return invoke(
            "fit", tmp_path / "items.csv", kind, tmp_path / "links.csv", "--out", tmp_path / "m.robml", *options
        )

    return call


def judged(tmp_path, kind):
    result = invoke(
        "predict",
        tmp_path / "m.robml",
        tmp_path / "items.csv",
        kind,
        tmp_path / "links.csv",
        "--out",
        tmp_path / "p.csv",
    )
    assert result.exit_code == 0, result.output
    return pd.read_csv(tmp_path / "p.csv")


@pytest.mark.parametrize(("method", "header"), [("auto", True), ("itml", False), ("pair", True)])
def test_pairs_are_learnt_certified_and_judged(fit, tmp_path, method, header):
    output = fit(PAIRS, "--method", method, header=header).output
    row = robml.load(tmp_path / "m.robml").certificate.iloc[0]
    # Each item is in some twenty pairs, so the few hundred held-out pairs count as about ten.
    n_held = robml.load(tmp_path / "m.robml").assessment.n_scored
    limit = coloured_limit(row["empirical"], n_held, n_colours(DRAWN[:, :2]), 0.05)
    assert limit <= row["value"] < limit + 0.06  # it colours clusters of items, which takes a few more colours
    assert row["empirical"] < 0.2
    assert "none share an item" in output
    rows = judged(tmp_path, "--pairs")
    assert np.array_equal(rows.iloc[:, :2], IDS[:, :2])
    assert np.mean(rows["prediction"] == PAIRS["match"]) > 0.8


def test_triplets(fit, tmp_path):
    assert (
        fit(
            pd.DataFrame(IDS[SAME & (DRAWN[:, 0] % 3 != DRAWN[:, 2] % 3)]).add_prefix("item"), kind="--triplets"
        ).exit_code
        == 0
    )
    assert np.mean(judged(tmp_path, "--triplets")["prediction"] == 1) > 0.9


@pytest.mark.parametrize("units", [DRAWN, np.arange(400).reshape(-1, 2)])
def test_no_item_is_on_both_sides(units):
    train, test, _ = split_by_item(units, 0.2, np.random.default_rng(0))
    assert not set(units[train].ravel()) & set(units[test].ravel())
    assert test.sum() / (train.sum() + test.sum()) == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        (PAIRS.assign(b=["nobody", *IDS[1:, 1]]), "line 2 has the id 'nobody', which is not in the table"),
        (PAIRS.assign(match="same"), "both kinds"),
        (PAIRS.assign(match=DRAWN[:, 0] % 3), "has the label '2'"),
        (PAIRS.drop(columns="match"), "third column"),
    ],
    ids=["id", "one kind", "labels", "no labels"],
)
def test_bad_pairs_are_named(fit, links, message):
    result = fit(links)
    assert (result.exit_code, message in result.output) == (2, True), result.output
