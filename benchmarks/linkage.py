"""Record linkage with no arguments, with many labels, few and none.

`--data` names a folder that holds records/ (six tasks of Köpcke, Thor and Rahm, Tejada, and the Magellan project, as
split by Mudgal et al. 2018) and febrl/ (Peter Christen's synthetic dataset 3, cut in two by person).
"""

import contextlib
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import robml
from benchmarks import suite
from benchmarks.tools import command, reached

# Test F1 as published for Magellan (Mudgal et al. 2018) and for Ditto (Li et al. 2020).
PUBLISHED = {
    "fodors-zagats": (100.0, 100.0),
    "dblp-acm": (98.4, 99.0),
    "amazon-google": (49.1, 75.6),
    "walmart-amazon": (71.9, 86.8),
    "abt-buy": (43.6, 89.3),
}
ROUNDS = 4
ASKED = 25


def _keys(pairs: pd.DataFrame) -> pd.Series:
    return pairs.iloc[:, 0] + " " + pairs.iloc[:, 1]


def _f1(found: Any, same: Any) -> float:
    return float(200 * np.sum(found & same) / (found.sum() + same.sum()))


def _asked_model(a: Path, b: Path, train: pd.DataFrame, test: pd.DataFrame) -> robml.Model:
    """Rounds of `ask`. A pair is the same if the benchmark says so anywhere; a test pair is left blank."""
    matches = set(_keys(train[train["same"] == 1]))
    labelled = []
    matcher: Any = robml
    for _ in range(ROUNDS):
        asked = matcher.match(a, b, ask=ASKED)
        asked["same"] = np.where(_keys(asked).isin(_keys(test)), "", np.where(_keys(asked).isin(matches), "1", "0"))
        labelled.append(asked)
        matcher = robml.fit(a, other=b, pairs=pd.concat(labelled, ignore_index=True))
    return matcher


def _splink(tables: list[Path]) -> pd.DataFrame:
    """Fellegi and Sunter's model by EM, with Jaro–Winkler levels on each field, blocked on any field that agrees."""
    import logging

    import splink
    import splink.comparison_library as library
    from splink.internals.exceptions import EMTrainingException

    frames = [pd.read_csv(path, dtype=str).astype(object) for path in tables]
    name, *fields = frames[0].columns
    rules = [splink.block_on(field) for field in fields if frames[0][field].nunique() > 0.1 * len(frames[0])]
    settings = splink.SettingsCreator(
        link_type="dedupe_only" if len(frames) == 1 else "link_only",
        unique_id_column_name=name,
        probability_two_random_records_match=1 / max(map(len, frames)),
        comparisons=[library.JaroWinklerAtThresholds(field, [0.9, 0.7]) for field in fields],
        blocking_rules_to_generate_predictions=rules,
    )
    linker = splink.Linker(frames, settings, splink.DuckDBAPI())
    logging.getLogger("splink").setLevel(logging.ERROR)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=1)
    for rule in rules[:3]:
        with contextlib.suppress(EMTrainingException):  # if no two records agree on that field
            linker.training.estimate_parameters_using_expectation_maximisation(rule)
    found = linker.inference.predict(threshold_match_probability=0.5).as_pandas_dataframe()
    return found[[f"{name}_l", f"{name}_r"]]


def records() -> None:
    """test F1 on real records: with all labels, with 100 that `ask` chose, and with none"""
    rows = {}
    for name in [*PUBLISHED, "dblp-acm-dirty"]:
        if (a := suite.find(f"records/{name}/a.csv.gz")) is None:
            continue
        b = a.with_name("b.csv.gz")
        train, test = (pd.read_csv(a.with_name(f"{part}-pairs.csv.gz")) for part in ("train", "test"))
        same = test["same"] == 1
        started = time.process_time()
        model = robml.fit(a, other=b, pairs=train)
        row = {"fit seconds": time.process_time() - started, "estimate": 100 * model.scores["f1"]}
        row["all labels"] = _f1(model.predict_pairs(a, test, b)["prediction"] == 1, same)
        links = {
            "match": model.match(a, b),
            "100 labels": _asked_model(a, b, train, test).match(a, b),
            "no labels": robml.match(a, b),
        }
        if name in ("fodors-zagats", "dblp-acm"):  # the products have no field on which their matches agree exactly
            links["Splink"] = _splink([a, b])
        row |= {title: _f1(_keys(test).isin(_keys(found)), same) for title, found in links.items()}
        rows[name] = row | dict(zip(("Magellan", "Ditto"), PUBLISHED.get(name, ()), strict=False))
    if not rows:
        return
    table = pd.DataFrame(rows).T
    five = table.dropna(subset="Ditto")
    print(pd.concat([table, five.mean().to_frame("mean of five").T]).round(1).to_string())
    for title, target in (("all labels", 90), ("100 labels", 87), ("no labels", 84)):
        reached(title, five[title].mean(), target)
    reached("the most under Ditto", (five["Ditto"] - five["all labels"]).max(), 5, higher=False)
    reached("the least gain from 100 labels", (five["100 labels"] - five["no labels"]).min(), 0)


def febrl() -> None:
    """F1 over all pairs of Febrl's test records. `rec_id` names the person, and is never a feature"""
    if (train := suite.find("febrl/train-items.csv")) is None:
        return
    test = train.with_name("test-items.csv")
    sizes = pd.read_csv(test)["rec_id"].str.split("-").str[1].value_counts()
    model = robml.fit(train, pairs=train.with_name("train-pairs.csv"))
    for title, found, target in (
        ("with labels", model.match(test), 0.99),
        ("without", robml.match(test), 0.98),
        ("Splink", _splink([test]), 0.98),
    ):
        first, second = (found.iloc[:, j].str.split("-").str[1] for j in (0, 1))
        reached(title, 2 * np.sum(first == second) / (len(found) + np.sum(sizes * (sizes - 1) // 2)), target)


def _made_up(items: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """Each field is drawn on its own. A tenth of the records copy another, with a letter lost in three fields."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({name: rng.choice(items[name].to_numpy(), n_rows * 9 // 10) for name in items})
    copies = people[: n_rows // 10].copy()
    for name in ("surname", "address_1", "soc_sec_id"):
        copies[name] = copies[name].str[1:]
    return pd.concat([people, copies], ignore_index=True).rename(index="rec-{}".format)


def matching() -> None:
    """robml match with a model on made-up records, start to finish"""
    if (train := suite.find("febrl/train-items.csv")) is None:
        return
    items = pd.read_csv(train.with_name("test-items.csv"), dtype=str, keep_default_na=False, index_col="rec_id")
    seconds = {}
    with tempfile.TemporaryDirectory() as name:
        table, model, out = (Path(name, file) for file in ("items.csv", "model.robml", "out.csv"))
        robml.fit(train, pairs=train.with_name("train-pairs.csv")).save(model)
        for n_rows in (100_000, 1_000_000):
            _made_up(items, n_rows).to_csv(table, index_label="rec_id")
            seconds[n_rows], megabytes = command("match", model, table, "--out", out)
            first, second = (pd.read_csv(out)[side].str[4:].astype(int) for side in ("id_a", "id_b"))
            hits = np.sum(second - first == n_rows * 9 // 10)
            print(
                f"{n_rows:,} records: {seconds[n_rows]:.0f} s, {megabytes:.0f} MB, {len(first):,} links, {hits:,} true",
                flush=True,
            )
            reached("the share of true pairs that are found, and so were candidates", hits / (n_rows // 10), 0.99)
    reached("megabytes", megabytes, 4000, higher=False)
    reached("time against 100,000 records", seconds[1_000_000] / seconds[100_000], 15, higher=False)
