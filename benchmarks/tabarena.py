"""`robml.fit` on tables of TabArena (Erickson et al. 2025), beside its published figures and one plain CatBoost.

`--data` names a folder that holds tabarena/tables.csv, which gives each table's file, task, label, categorical columns
and published errors. In each table, `is_test` marks the test rows of TabArena's first split.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import robml
from benchmarks import suite
from benchmarks.everyday import Case, with_catboost, with_robml
from benchmarks.tools import geometric_mean, paired, reached

PUBLISHED = ["catboost", "lightgbm", "modernnca", "realmlp", "realmlp_tuned", "tabicl_v2"]


def cases() -> Iterator[tuple[Case, dict[Any, Any]]]:
    """Each table as two CSV files, with its line of tables.csv."""
    index = suite.find("tabarena/tables.csv")
    if index is None:
        return
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.csv"), Path(folder, "test.csv")
        for table in pd.read_csv(index, keep_default_na=False).to_dict("records"):
            cells = pd.read_csv(index.parent / table["file"], dtype=str, keep_default_na=False)
            is_test = cells.pop("is_test").isin(["1", "True"])
            cells[~is_test].to_csv(train, index=False)
            cells[is_test].to_csv(test, index=False)
            categorical = list(filter(None, table["categorical"].split("|")))
            yield Case(table["file"].split(".")[0], table["task"], table["label"], train, test, categorical), table


def error(case: Case, answers: Any) -> float:
    """1 − AUC for two classes, log loss for more, and RMSE for a number."""
    if answers.ndim == 2 and answers.shape[1] == 2:
        return 1 - float(roc_auc_score(case.frames()[3], answers[:, 1]))
    return case.loss(answers)


def _plain_fit(case: Case) -> Any:
    """As `robml fit` does with no options: a fifth of the training rows is held out."""
    model = robml.fit(case.train, label=case.label, task=case.task, categorical=list(case.categorical))
    return model.predict(case.test) if case.task == "regression" else model.predict_proba(case.test)


def accuracy() -> None:
    """TabArena's error over that of its default CatBoost, a bag of eight: on all training rows, and as a plain fit"""
    rows = {}
    times = {}
    for case, table in cases():
        started = time.process_time()
        answers = with_robml(case)
        finished = time.process_time()
        with_catboost(case)
        times[case.name] = (finished - started) / (time.process_time() - finished)
        errors = {name: table[name] for name in PUBLISHED}
        errors |= {"robml": error(case, answers), "plain fit": error(case, _plain_fit(case))}
        rows[case.name] = {name: value / table["catboost"] for name, value in errors.items()}
        print(case.name, *(f"{rows[case.name][name]:.3f}" for name in ("robml", "plain fit")), flush=True)
        print(f"  CPU time over one CatBoost's: {times[case.name]:.2f}", flush=True)
    if not rows:
        return
    found = pd.DataFrame(rows).T
    for name in [*PUBLISHED, "plain fit"]:
        compared = paired("robml", np.log(found["robml"]), np.log(found[name]), False)
        print(f"{name}: {geometric_mean(found[name]):.3f}; {compared}")
    reached("error over the published CatBoost's", geometric_mean(found["robml"]), 0.99, higher=False)
    reached(f"the worst of them, {found['robml'].idxmax()}", found["robml"].max(), 1.12, higher=False)
    reached("CPU time over one CatBoost's", geometric_mean(list(times.values())), 0.5, higher=False)
