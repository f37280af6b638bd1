"""The defaults on the suite, beside what a user would try first."""

import time
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.svm import SVC

import robml
from benchmarks import suite
from benchmarks.tools import DATASETS, knn_error, paired, reached, synthetic
from robml.datasets.keys import open_table
from robml.fitting.split import Draw, draw_parts

SPLITS = 3


def _fitted(estimator: Any, X: Any, y: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return estimator.fit(X, y), time.perf_counter() - started


def classifiers() -> None:
    """mean test error in percent over three splits of each table; the first five are 3-NN on a metric"""
    robml.MetricClassifier().fit(*synthetic(400, 60)[0])  # compiles
    rows: dict[str, Any] = {}
    for name, table in suite.classification():
        found = defaultdict(list)
        for seed in range(SPLITS):
            train, test = suite.split(table, seed)
            n, p = train.X.shape
            models = {
                "MetricClassifier": robml.MetricClassifier(),
                "head alone": robml.MetricClassifier(robml.Euclidean(), head="kernel"),
                "forest": RandomForestClassifier(300, random_state=0),
                "boosting": HistGradientBoostingClassifier(random_state=0),
                "SVM": GridSearchCV(SVC(), {"C": [1, 10, 100], "gamma": [0.3 / p, 1 / p, 3 / p]}, cv=3),
            }
            fits = {title: _fitted(model, *train) for title, model in models.items()}
            metrics = {
                "AutoMetric": robml.AutoMetric().fit(*train),
                "Euclidean": None,
                "scikit-learn NCA": NeighborhoodComponentsAnalysis(None if p < n else n - 1, random_state=0).fit(
                    *train
                ),
                "LMNN": robml.LMNN().fit(*train),
                "NCA": robml.NCA().fit(*train),
            }
            for title, metric in metrics.items():
                found[title].append(100 * knn_error(np.eye(p) if metric is None else metric.components_, train, test))
            for title, (model, _) in fits.items():
                found[title].append(100 * (1 - model.score(*test)))
            found["time ratio"].append(fits["MetricClassifier"][1] / fits["forest"][1])
            for title in ("MetricClassifier", "forest"):
                found[f"{title} log loss"].append(log_loss(test.y, fits[title][0].predict_proba(test.X)))
        rows[name] = {title: np.mean(values) for title, values in found.items()}
    if not rows:
        return
    errors = pd.DataFrame(rows).T
    print(pd.concat([errors, errors.mean().to_frame("mean").T]).round(2).to_string())
    targets = [("AutoMetric", "scikit-learn NCA", 3.0), ("AutoMetric", "LMNN", 2.0)]
    targets += [("MetricClassifier", rival, 1.5) for rival in ("forest", "boosting", "SVM")]
    for ours, rival, target in [*targets, ("MetricClassifier", "head alone", 0.0)]:
        what = f"{ours} {paired(rival, errors[ours], errors[rival], higher=False)}; points gained"
        reached(what, errors[rival].mean() - errors[ours].mean(), target)
    if "madelon" in rows:
        reached("3-NN on Madelon", rows["madelon"]["AutoMetric"], 13, higher=False)
    reached("time against the forest's, geometric mean", np.exp(np.log(errors["time ratio"]).mean()), 4, higher=False)


def regressors() -> None:
    """mean test R² over three splits of each table"""
    rows = {}
    for name, table in suite.regression():
        models = {
            "MetricRegressor": robml.MetricRegressor(),
            "head alone": robml.MetricRegressor(robml.Euclidean(), head="kernel"),
            "forest": RandomForestRegressor(300, random_state=0),
        }
        splits = [suite.split(table, seed, stratify=False) for seed in range(SPLITS)]
        rows[name] = {
            title: np.mean([model.fit(*train).score(*test) for train, test in splits])
            for title, model in models.items()
        }
    scores = pd.DataFrame(rows).T
    print(pd.concat([scores, scores.mean().to_frame("mean").T]).round(3).to_string())
    ours = scores["MetricRegressor"]
    reached(
        f"R² {paired('the forest', ours, scores['forest'], higher=True)}",
        ours.mean(),
        round(scores["forest"].mean(), 3),
    )


def noise() -> None:
    """error in percent over 20 splits with 500 noise columns: the default model, against 3-NN on SparseMetric"""
    errors = defaultdict(list)
    for name in DATASETS:
        dataset = open_table({"path": name})
        for split in range(20):
            parts = draw_parts(dataset, Draw(split=split, noise_dim=500, kind="wishart"))
            sparse = robml.SparseMetric().fit(*parts.train)
            errors["SparseMetric"].append(100 * knn_error(sparse.components_, parts.train, parts.test))
            for title, metric in (("EvidenceMetric", robml.EvidenceMetric()), ("default", None)):
                errors[title].append(100 * (1 - robml.MetricClassifier(metric).fit(*parts.train).score(*parts.test)))
        print(name, {title: round(float(np.mean(values[-20:])), 1) for title, values in errors.items()}, flush=True)
    means = {title: float(np.mean(values)) for title, values in errors.items()}
    reached("the default's mean", means["default"], means["SparseMetric"], higher=False)
