"""Today's code against version 0.1.0's, in one run."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import robml
from benchmarks import everyday, suite
from benchmarks.accuracy import SPLITS
from benchmarks.large import many_classes
from benchmarks.tools import (
    DATASETS,
    command,
    geometric_mean,
    in_both_releases,
    paired,
    reached,
    release_folder,
    verdict,
)

FIT = """
import json, sys, time, numpy as np, robml
from sklearn.metrics import log_loss
found = []
for path in [sys.argv[1], *sys.argv[1:]]:
    X, y, X_test, y_test = np.load(path).values()
    started = time.process_time()
    model = robml.MetricClassifier().fit(X, y)
    seconds = time.process_time() - started
    found.append([100 * (1 - model.score(X_test, y_test)), log_loss(y_test, model.predict_proba(X_test)), seconds])
print(json.dumps(np.mean(found[1:], axis=0).tolist()))
"""
ONE_ROW = """
import json, sys, timeit, pandas as pd, robml
model = robml.fit(sys.argv[1], label=sys.argv[2])
row = pd.read_csv(sys.argv[1], nrows=1).drop(columns=sys.argv[2])
print(json.dumps(1000 * min(timeit.repeat(lambda: model.predict(row), number=20, repeat=10)) / 20))
"""


def numeric_tables() -> None:
    """MetricClassifier's error in percent, log loss and CPU seconds on the splits of the suite `accuracy`"""
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{seed}.npz") for seed in range(SPLITS)]
        for name, table in suite.classification():
            for seed, path in enumerate(paths):
                train, test = suite.split(table, seed)
                np.savez(path, *train, *test)
            rows[name] = np.ravel(in_both_releases(FIT, *paths))
            print(name, rows[name].round(3), flush=True)
    if not rows:
        return
    ours, theirs = np.split(np.array(list(rows.values())).T, 2)
    for j, what in enumerate(("error", "log loss")):
        print(f"{what}: {ours[j].mean():.4g} against {theirs[j].mean():.4g};", paired("it", ours[j], theirs[j], False))
    reached("error over the release's", ours[0].mean() / theirs[0].mean(), 1, higher=False)
    reached("log loss over the release's", ours[1].mean() / theirs[1].mean(), 0.97, higher=False)
    reached("time over the release's", geometric_mean(ours[2] / theirs[2]), 1, higher=False)


def one_row() -> None:
    """milliseconds for Model.predict on a DataFrame of one row"""
    for case in everyday.cases("short"):
        if case.name in ("credit_data", "mlc_churn", "hpc_data"):
            ours, theirs = in_both_releases(ONE_ROW, case.train, case.label)
            verdict(f"{case.name}: {ours:.2f} against {theirs:.2f}", theirs / ours, 1)


def parquet() -> None:
    """robml fit and predict on Parquet files of 100 columns, with 10 classes"""
    costs = {}
    with tempfile.TemporaryDirectory() as name:
        table, model, out = (Path(name, file) for file in ("rows.parquet", "model.robml", "out.csv"))
        for n_rows in (100_000, 1_000_000):
            X, y = many_classes(n_rows, n_classes=10)
            pd.DataFrame(X).add_prefix("x").assign(label=y).to_parquet(table)
            for side, root in (("theirs", release_folder()), ("ours", None)):
                seconds, megabytes = costs[side, n_rows] = command("fit", table, "--out", model, "--force", root=root)
                size = model.stat().st_size / 1e6
                error = robml.load(model).scores["error"]
                print(f"{n_rows:,}, {side}: {seconds:.0f} s, {megabytes:.0f} MB, file {size:.0f} MB, error {error:.4f}")
        print("predict: {:.0f} s, {:.0f} MB".format(*command("predict", model, table, "--out", out)))
    for j, what in enumerate(("time", "memory")):
        reached(f"{what} over the release's", costs["ours", n_rows][j] / costs["theirs", n_rows][j], 1, higher=False)
    reached("time against 100,000 rows", costs["ours", n_rows][0] / costs["ours", 100_000][0], 10, higher=False)


def _run_config(root: Path, name: str, out: Path, *options: str) -> float:
    """The seconds of `robml run` from start to finish, figures included, under the source in `root`."""
    config = str(release_folder() / "configs" / f"{name}_noise.yaml")
    line = [sys.executable, "-m", "robml", "run", config, "--jobs", "2", "--out", str(out), *options]
    # Workers ignore the working folder, and would import the installed robml.
    environment = os.environ | {"PYTHONPATH": str(root)}
    started = time.perf_counter()
    subprocess.run(line, cwd=root, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def main_job() -> None:
    """the release's three noise configs, with two workers"""
    roots = {"ours": Path(__file__).parent.parent, "theirs": release_folder()}
    seconds = dict.fromkeys(roots, 0.0)
    with tempfile.TemporaryDirectory() as folder:
        for side, root in roots.items():
            _run_config(root, "iris", Path(folder, side, "compiles"), "--set", "splits.repeats=1")
        # In turns, so that a drift in the machine's speed reaches both.
        for name, (side, root) in itertools.product(DATASETS, roots.items()):
            seconds[side] += _run_config(root, name, Path(folder, side, name))
        for side in roots:
            rows = pd.concat(pd.read_csv(Path(folder, side, name, "results.csv")) for name in DATASETS)
            by_method = rows.groupby("method").agg(seconds=("fit_seconds", "sum"), error=("test_error", "mean"))
            print(by_method.round(3).T.to_string(), flush=True)
    ours, theirs = seconds.values()
    verdict(f"{ours:.0f} s against {theirs:.0f} s", theirs / ours, 1.5)
