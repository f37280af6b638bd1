"""The convex learners beside CVXPY, on the first rows of Ionosphere's 33 varying columns."""

import multiprocessing
import time

import numpy as np
import scipy.sparse

from benchmarks.tools import alone, timed, verdict
from robml import PairMetric, TripletMetric
from robml.datasets.keys import open_table
from robml.evaluation.splitters import Rows
from robml.learners.core.penalties import NORMS

SIZES = {"pairs": (50, 70, 100, 140, 200, 280, 351), "triplets": (28, 32, 36, 40, 46, 52)}
STRENGTH = 0.01
MINUTE = 60
START_UP = 5


def _rows(n: int) -> Rows:
    table = open_table({"path": "ionosphere"})
    X = table.X[:, np.ptp(table.X, axis=0) > 0]
    return Rows(((X - X.mean(axis=0)) / X.std(axis=0))[:n], table.y[:n])


def _with_cvxpy(loss: str, norm: str, n: int) -> tuple[float, float]:
    """Seconds, and the true objective of its answer. Distances are variables, which keeps triplets sparse."""
    import cvxpy as cp

    (X, y) = _rows(n)
    started = time.perf_counter()
    i, j = np.triu_indices(n, 1)
    outer = np.einsum("ik,il->ikl", X[i] - X[j], X[i] - X[j]).reshape(len(i), -1)
    M = cp.Variable((X.shape[1],) * 2, PSD=True)
    d = cp.Variable(len(i))
    if loss == "pairs":
        same = y[i] == y[j]
        mean = 2 * (cp.sum(d[same]) + cp.sum(cp.pos(2 - d[~same]))) / n**2
    else:
        place = np.zeros((n, n), int)
        place[i, j] = place[j, i] = np.arange(len(i))
        a, b, c = np.nonzero((y[:, None] == y)[:, :, None] & (y[:, None] != y)[:, None])
        rows = np.tile(np.arange(len(a)), 2)
        weights = np.append(a != b, -np.ones(len(a)))
        gaps = scipy.sparse.csr_array((weights, (rows, np.append(place[a, b], place[a, c]))), (len(a), len(i)))
        mean = cp.sum(cp.pos(1 + gaps @ d)) / len(a)
    size = {
        "frobenius": cp.norm(M, "fro"),
        "l1": cp.sum(cp.abs(M)),
        "l21": cp.sum(cp.norm(M, 2, axis=0)),
        "trace": cp.trace(M),
    }
    objective = mean + STRENGTH * size[norm]
    cp.Problem(cp.Minimize(objective), [d == outer @ cp.vec(M, order="C")]).solve(solver="SCS", eps=1e-4)
    seconds = time.perf_counter() - started
    d.value = outer @ np.ravel(M.value)
    return seconds, float(objective.value)


def _against_cvxpy(loss: str, learner: type) -> None:
    learner().fit(*_rows(20))
    place = 0
    for norm in NORMS:
        finished = {}
        tried = set()
        # Each norm starts from the size that the last one reached.
        while 0 <= place < len(SIZES[loss]) and place not in tried:
            tried.add(place)
            try:
                finished[place], _ = alone(_with_cvxpy, loss, norm, SIZES[loss][place], limit=MINUTE + START_UP)
            except multiprocessing.TimeoutError:
                place -= 1
                continue
            if finished[place][0] > MINUTE / 2:
                break  # the next size takes about twice as long
            place += 1
        place = max(finished, default=0)
        if not finished:
            print(f"{loss} {norm}: CVXPY finishes no size")
            continue
        n = SIZES[loss][place]
        (theirs, objective) = finished[place]
        seconds, ours = timed(learner(norm, STRENGTH, standardize=False).fit, *_rows(n))
        print(f"{loss:8} {norm:9} {n:3} rows  {seconds:.3f} {ours.objective_:.5f} | {theirs:.1f} {objective:.5f}")
        verdict(f"{loss} {norm}", theirs / seconds, 20, ours.objective_ <= 1.001 * objective)


def pairs() -> None:
    """the largest size that CVXPY (SCS, eps 1e-4) finishes in a minute; seconds and objective of robml | CVXPY"""
    _against_cvxpy("pairs", PairMetric)


def triplets() -> None:
    """the same, over all triplets"""
    _against_cvxpy("triplets", TripletMetric)
