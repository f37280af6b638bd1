"""Minibatches on many rows, and the time that the command takes to start."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import robml
from benchmarks.tools import alone, knn_error, peak_megabytes, reached, synthetic, timed, verdict
from robml.evaluation.splitters import Rows

REFERENCE_ROWS = 20_000


def many_classes(n_rows: int, seed: int = 1, n_classes: int = 1000) -> Rows:
    """100 columns in float32: Gaussian classes that differ in 20 directions, mixed with 80 of larger noise."""
    fixed = np.random.default_rng(0)
    means = 1.5 * fixed.standard_normal((n_classes, 20), dtype=np.float32)
    mixing = (np.linalg.qr(fixed.standard_normal((100, 100)))[0] * np.repeat([1, 3], [20, 80])[:, None]).astype(
        np.float32
    )
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    X = np.empty((n_rows, 100), np.float32)
    for start in range(0, n_rows, 10_000):
        block = rng.standard_normal(X[start : start + 10_000].shape, dtype=np.float32)
        block[:, :20] += means[y[start : start + 10_000]]
        X[start : start + 10_000] = block @ mixing
    return Rows(X, y)


def against_scikit_learn() -> None:
    """NCA on 5,000 × 50"""
    train, test = synthetic(5000, 50)
    robml.NCA().fit(*train)
    (ours, mine), (theirs, peer) = (
        timed(learner.fit, *train) for learner in (robml.NCA(), NeighborhoodComponentsAnalysis(random_state=0))
    )
    errors = [knn_error(learner.components_, train, test) for learner in (mine, peer)]
    verdict(
        f"{ours:.1f} s and error {errors[0]:.3f}, against {theirs:.1f} s and {errors[1]:.3f}",
        theirs / ours,
        10,
        errors[0] <= errors[1],
    )


def _fit_many(name: str, n_rows: int) -> tuple[float, float, float]:
    getattr(robml, name)().fit(*many_classes(3100, n_classes=5))  # compiles
    train = many_classes(n_rows)
    before = peak_megabytes()
    started = time.perf_counter()
    learner = getattr(robml, name)().fit(*train)
    seconds = time.perf_counter() - started
    megabytes = peak_megabytes() - before
    return seconds, megabytes, knn_error(learner.components_, many_classes(REFERENCE_ROWS), many_classes(5000, seed=2))


def million() -> None:
    """1,000 classes in float32; each metric is judged by 3-NN among the same 20,000 rows"""
    for name in ("NCA", "AutoMetric"):
        costs = {n_rows: alone(_fit_many, name, n_rows)[0] for n_rows in (20_000, 100_000, 1_000_000)}
        for n_rows, (seconds, megabytes, error) in costs.items():
            print(f"{name}, {n_rows:,} rows: {seconds:.1f} s, {megabytes:.0f} MB beyond the rows, error {error:.4f}")
        reached("  megabytes", costs[1_000_000][1], 1000, higher=False)
        reached("  time against 100,000 rows", costs[1_000_000][0] / costs[100_000][0], 10, higher=False)
        reached("  error", costs[1_000_000][2], costs[20_000][2], higher=False)


PIPELINE = """
import pickle, sys
import pandas as pd
model = pickle.load(open(sys.argv[1], "rb"))
X = pd.read_csv(sys.argv[2]).iloc[:, :-1]
pd.DataFrame(model.predict_proba(X)).assign(prediction=model.predict(X)).to_csv(sys.argv[3], index=False)
"""


def startup() -> None:
    """robml predict on Wine, start to finish, against a script that loads a pickled scaler and k-NN"""
    import pickle

    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table = Path(__file__).parent.parent / "data" / "wine.csv"
    wine = robml.read_table(table)
    with tempfile.TemporaryDirectory() as name:
        model, pickled, out = (Path(name, file) for file in ("model.robml", "model.pickle", "out.csv"))
        pickled.write_bytes(pickle.dumps(make_pipeline(StandardScaler(), KNeighborsClassifier(3)).fit(wine.X, wine.y)))
        for method in ("default", "lmnn"):
            robml.fit(table, method=method).save(model)
            lines = (
                ["-m", "robml", "predict", model, table, "--out", out, "--force"],
                ["-c", PIPELINE, pickled, table, out],
            )
            ours, theirs = (
                min(
                    timed(subprocess.run, [sys.executable, *line], check=True, capture_output=True)[0] for _ in range(3)
                )
                for line in lines
            )
            verdict(f"{method}: {ours:.2f} s against {theirs:.2f} s", theirs / ours, 1 / 1.5)
