"""Sets and intervals on the short everyday tables, beside MAPIE's split conformal around CatBoost."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import robml
from benchmarks.everyday import Case, cases, catboost_for
from benchmarks.tools import command, geometric_mean, paired, reached
from robml.numerics import Array

COVERAGE = 0.9


class Wrapped(BaseEstimator):
    """CatBoost without `n_features_in_`, as MAPIE would try it on a row of zeros, which holds no categories."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        self.fitted_ = self.model.fit(X, y)
        self.classes_ = self.model.classes_
        return self

    def predict(self, X: pd.DataFrame) -> Array:
        return self.model.predict(X).ravel()

    def predict_proba(self, X: pd.DataFrame) -> Array:
        return self.model.predict_proba(X)


def _with_mapie(case: Case, trained: Array) -> Array:
    from mapie.classification import SplitConformalClassifier
    from mapie.regression import SplitConformalRegressor

    X, y, X_test, _ = case.frames()
    model, prepared = catboost_for(case, X)
    model = Wrapped(model)
    X = prepared(X)
    is_trained = np.isin(np.arange(len(X)), trained)
    if case.task == "regression":
        conformal = SplitConformalRegressor(model.fit(X[is_trained], y[is_trained]), COVERAGE, prefit=True)
        return conformal.conformalize(X[~is_trained], y[~is_trained]).predict_interval(prepared(X_test))[1][:, :, 0]
    codes = np.unique(y, return_inverse=True)[1]
    conformal = SplitConformalClassifier(model.fit(X[is_trained], codes[is_trained]), COVERAGE, prefit=True)
    return conformal.conformalize(X[~is_trained], codes[~is_trained]).predict_set(prepared(X_test))[1][:, :, 0]


def sizes() -> None:
    """mean size and coverage, at 90% on average; both train on the same rows and calibrate on the same"""
    rows = {}
    for case in cases("short"):
        model = robml.fit(case.train, label=case.label, task=case.task)
        _, y, _, y_test = case.frames()
        is_numeric = case.task == "regression"
        ours = (model.predict_interval if is_numeric else model.predict_set)(case.test, COVERAGE, certified=False)
        row = rows[case.name] = {"numeric": float(is_numeric)}
        for title, found in (("robml", ours), ("MAPIE", _with_mapie(case, model.training_rows))):
            if is_numeric:
                row[title] = np.ptp(found, axis=1).mean()
                row[f"{title} covers"] = y_test.between(*found.T).mean()
            else:
                row[title] = found.sum(axis=1).mean()
                row[f"{title} covers"] = found[np.arange(len(found)), np.searchsorted(np.unique(y), y_test)].mean()
    if not rows:
        return
    table = pd.DataFrame(rows).T
    print(table.round(3).to_string())
    for what, part in (("sets", table[table["numeric"] == 0]), ("intervals", table[table["numeric"] == 1])):
        test = paired("MAPIE", np.log(part["robml"]), np.log(part["MAPIE"]), higher=False)
        covers = f"coverage {part['robml covers'].mean():.3f} against {part['MAPIE covers'].mean():.3f}"
        reached(f"{what} {test}; {covers}; size over its", geometric_mean(part["robml"] / part["MAPIE"]), 1, False)


def cost() -> None:
    """robml predict with and without --coverage, start to finish"""
    for case in cases("short"):
        if case.name not in ("credit_data", "diamonds"):
            continue
        model, table, out = (case.train.with_name(name) for name in ("model.robml", "rows.csv", f"{case.name}.csv"))
        robml.fit(case.train, label=case.label, task=case.task).save(model)
        rows = pd.read_csv(case.test).drop(columns=case.label)
        for n_rows in (200_000, 800_000):
            rows.sample(n_rows, replace=True, random_state=0).to_csv(table, index=False)
            plain, full = (command("predict", model, table, "--out", out, *more) for more in ([], ["--coverage", 0.9]))
            what = f"{case.name}, {n_rows:,} rows: {full[0]:.1f} s and {full[1]:.0f} MB; time over plain predict's"
            reached(what, full[0] / plain[0], 1.5, higher=False)
