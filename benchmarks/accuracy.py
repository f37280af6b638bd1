"""Linear metrics on the numeric tables, beside scikit-learn's NCA."""

from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import robml
from benchmarks import suite
from benchmarks.tools import knn_error, paired, reached

SPLITS = 3


def metrics() -> None:
    """mean test error of 3-NN in percent, over three splits of each numeric table"""
    rows = {}
    for name, table in suite.classification():
        found = defaultdict(list)
        for seed in range(SPLITS):
            train, test = suite.split(table, seed)
            n, p = train.X.shape
            learners = {
                "AutoMetric": robml.AutoMetric(),
                "NCA": robml.NCA(),
                "LMNN": robml.LMNN(),
                "scikit-learn NCA": NeighborhoodComponentsAnalysis(None if p < n else n - 1, random_state=0),
            }
            found["Euclidean"].append(100 * knn_error(np.eye(p), train, test))
            for title, learner in learners.items():
                found[title].append(100 * knn_error(learner.fit(*train).components_, train, test))
        rows[name] = {title: np.mean(values) for title, values in found.items()}
    if not rows:
        return
    errors = pd.DataFrame(rows).T
    print(pd.concat([errors, errors.mean().to_frame("mean").T]).round(2).to_string())
    for rival, target in (("scikit-learn NCA", 3.0), ("LMNN", 2.0)):
        what = f"AutoMetric {paired(rival, errors['AutoMetric'], errors[rival], higher=False)}; points gained"
        reached(what, errors[rival].mean() - errors["AutoMetric"].mean(), target)
