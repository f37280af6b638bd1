"""Long and wide tables. Each fit has a process of its own, whose peak memory is shown."""

import multiprocessing
import os
import time
from typing import Any

import numpy as np

import robml
from benchmarks.peers import mlpack_lmnn
from benchmarks.tools import alone, as_good, knn_error, lmnn_objective, synthetic, verdict
from robml.evaluation.splitters import Rows
from robml.numerics import Array
from robml.numerics.threads import THREADS_VARIABLE

PEER_LIMIT = 840
LETTER_VARIABLE = "LETTER_RDA"


def _fit(name: str, train: Rows, threads: int) -> tuple[float, Any]:
    os.environ[THREADS_VARIABLE] = str(threads)
    getattr(robml, name)().fit(*synthetic(1100, 10)[0])
    started = time.perf_counter()
    fitted = getattr(robml, name)(standardize=name != "LMNN").fit(*train)
    return time.perf_counter() - started, fitted


def _mlpack(train: Rows) -> tuple[float, Array]:
    started = time.perf_counter()
    L = mlpack_lmnn(train)
    return time.perf_counter() - started, L


def against_mlpack() -> None:
    """LMNN on 20,000 rows and 30 columns"""
    train, test = synthetic(20_000, 30)
    (seconds, ours), megabytes = alone(_fit, "LMNN", train, 1)
    objective = lmnn_objective(ours.components_, train)
    error = knn_error(ours.components_, train, test)
    print(f"robml   {seconds:6.1f} s, {megabytes:.0f} MB, objective {objective:.4f}, error {error:.4f}", flush=True)
    try:
        (time_taken, L), megabytes = alone(_mlpack, train, limit=PEER_LIMIT)
    except multiprocessing.TimeoutError:
        print(f"mlpack had not finished after {PEER_LIMIT} s, which is {PEER_LIMIT / seconds:.0f} times as long")
        return
    theirs = lmnn_objective(L, train)
    error = knn_error(L, train, test)
    print(f"mlpack  {time_taken:6.1f} s, {megabytes:.0f} MB, objective {theirs:.4f}, error {error:.4f}")
    verdict("against mlpack", time_taken / seconds, 1, as_good(objective, theirs))


def _fit_score_certify(name: str, train: Rows, test: Rows, threads: int) -> str:
    seconds, fitted = _fit(name, train, threads)
    started = time.perf_counter()
    error = knn_error(fitted.components_, train, test)
    line = f"fit {seconds:5.1f} s, k-NN {time.perf_counter() - started:4.2f} s, error {error:.4f}"
    scored = time.perf_counter()
    if name == "LMNN" and threads > 1:
        robml.certify(fitted, *train, *test, radius=100.0)
        line += f", all bounds {time.perf_counter() - scored:.1f} s"
    return line


def _show(title: str, train: Rows, test: Rows) -> None:
    cores = len(os.sched_getaffinity(0))
    for name in ("LMNN", "SparseMetric"):
        for threads in sorted({1, cores}) if len(train.X) > 10_000 else [cores]:
            line, megabytes = alone(_fit_score_certify, name, train, test, threads)
            print(f"{title:12} {name:12} {threads} threads: {line}, {megabytes:.0f} MB", flush=True)


def growth() -> None:
    """ten times the rows, and ten times the columns"""
    for n, p in ((2000, 30), (20_000, 30), (2000, 300)):
        _show(f"{n} × {p}", *synthetic(n, p))


def letter() -> None:
    """Letter Recognition: 16,000 training rows, 4,000 test rows"""
    if LETTER_VARIABLE not in os.environ:
        print(f"skipped: set {LETTER_VARIABLE} to LetterRecognition.rda, from Debian's r-cran-mlbench")
        return
    import rdata

    table = rdata.read_rda(os.environ[LETTER_VARIABLE])["LetterRecognition"]
    X = table.iloc[:, 1:].to_numpy(float)
    codes = table.iloc[:, 0].cat.codes.to_numpy(np.int64)
    train = Rows(X[:16_000], codes[:16_000])
    test = Rows(X[16_000:], codes[16_000:])
    print(f"the Euclidean metric: error {knn_error(np.eye(16), train, test):.4f}")
    _show("letter", train, test)
