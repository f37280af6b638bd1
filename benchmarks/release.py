"""Today's code against the first release's."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.tools import DATASETS, as_good, in_both_releases, release_folder, verdict

FIT = """
import json, time, numpy as np, robml
rng = np.random.default_rng(0)
y = np.arange({n}) % {classes}
X = rng.standard_normal(({n}, {p}))
X[:, :10] += 1.2 * rng.standard_normal(({classes}, 10))[y]
robml.{learner}.fit(X[:, :12][y < 3][:30], y[y < 3][:30])
started = time.perf_counter()
fit = robml.{learner}.fit(X, y)
print(json.dumps([time.perf_counter() - started, fit.objective_, fit.converged_]))
"""


def itml() -> None:
    """ITML with many classes. The release is stopped after 20 sweeps on the larger table, so that ratio is a floor"""
    for n, p, classes, limit in ((300, 20, 30, 5000), (2500, 384, 77, 20)):
        learner = f"ITML(max_iter=5000 if hasattr(robml, 'NCA') else {limit})"
        ours, theirs = in_both_releases(FIT.format(n=n, p=p, classes=classes, learner=learner))
        verdict(
            f"{n} × {p}, {classes} classes: {ours[0]:.2f} s against {theirs[0]:.1f} s", theirs[0] / ours[0], 20, ours[2]
        )


def triplets() -> None:
    """TripletMetric, to the same duality gap"""
    for n, p in ((2000, 20), (300, 200)):
        ours, theirs = in_both_releases(FIT.format(n=n, p=p, classes=5, learner="TripletMetric()"))
        verdict(
            f"{n} × {p}: {ours[0]:.1f} s against {theirs[0]:.1f} s",
            theirs[0] / ours[0],
            5,
            ours[2] and as_good(ours[1], theirs[1]),
        )


def _run_config(root: Path, name: str, out: Path, *options: str) -> float:
    """The seconds of `robml run` from start to finish, figures included, under the source in `root`."""
    line = [sys.executable, "-m", "robml", "run", f"{name}_noise", "--jobs", "2", "--out", str(out), *options]
    # Workers ignore the working folder, and would import the installed robml.
    environment = os.environ | {"PYTHONPATH": str(root)}
    started = time.perf_counter()
    subprocess.run(line, cwd=root, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def main_job() -> None:
    """the three noise configs as shipped, with two workers"""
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
    verdict(f"{ours:.0f} s against {theirs:.0f} s", theirs / ours, 2)
