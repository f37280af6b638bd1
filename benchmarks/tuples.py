"""Learning from tuples, beside metric-learn."""

import time
from typing import Any

import numpy as np
import pandas as pd

import robml
from benchmarks import suite
from benchmarks.tools import paired, reached, verdict
from robml.learners import peers
from robml.numerics import Array

COUNT = 1000
# metric-learn's solvers take a cubic step in the columns for each pair, and do not finish on the wide tables.
MAX_COLUMNS = 100


def _draw(y: Array, size: int, rng: np.random.Generator) -> tuple[Array, ...]:
    """Half the pairs are within a class. In a comparison, the first two are, and the last is of another."""

    def partners(rows: Array, same: bool) -> Array:
        others = np.arange(len(y))
        return np.array([rng.choice(others[((y == y[row]) == same) & (others != row)]) for row in rows])

    a, c = rng.integers(len(y), size=(2, COUNT))
    if size == 2:
        half = COUNT // 2
        return np.column_stack([a, np.r_[partners(a[:half], True), partners(a[half:], False)]]), np.repeat(
            [1, -1], half
        )
    rest = [partners(a, False)] if size == 3 else [c, partners(c, False)]
    return (np.column_stack([a, partners(a, True), *rest]),)


def _measured(estimator: Any, train: tuple[Array, ...], test: tuple[Array, ...]) -> tuple[float, float]:
    started = time.perf_counter()
    try:
        estimator.fit(*train)
    except (ValueError, np.linalg.LinAlgError):
        return np.nan, np.nan
    return estimator.score(*test), time.perf_counter() - started


def against_metric_learn() -> None:
    """1,000 tuples of training rows, scored on 1,000 of test rows: AUC for pairs, accuracy for the others"""
    peer = peers.metric_learn
    methods = {
        2: {"FromPairs": robml.FromPairs, "ITML": peer.ITML, "MMC": peer.MMC},
        3: {"FromTriplets": robml.FromTriplets, "SCML": lambda: peer.SCML(random_state=0)},
        4: {"FromQuadruplets": robml.FromQuadruplets, "LSML": peer.LSML},
    }
    robml.FromPairs().fit(np.random.default_rng(0).normal(size=(20, 2, 3)), np.arange(20) % 2)  # compiles
    scores = {}
    ratios = []
    for name, table in suite.classification():
        if table.X.shape[1] > MAX_COLUMNS:
            continue
        rng = np.random.default_rng(0)
        found: dict[str, tuple[float, float]] = {}
        for size, learners in methods.items():
            drawn = [(rows.X, _draw(rows.y, size, rng)) for rows in suite.split(table, 0)]
            train, test = ((X[tuples], *labels) for X, (tuples, *labels) in drawn)
            found |= {title: _measured(make(), train, test) for title, make in learners.items()}
        scores[name] = {title: score for title, (score, _) in found.items()}
        ratios.append(found["ITML"][1] / found["FromPairs"][1])
    if not scores:
        return
    frame = pd.DataFrame(scores).T
    print(pd.concat([frame, frame.mean().to_frame("mean").T]).round(3).to_string())
    for ours, *rivals in methods.values():
        for rival in rivals:
            both = frame[[ours, rival]].dropna()
            reached(
                f"{ours} {paired(rival, both[ours], both[rival], higher=True)}",
                both[ours].mean(),
                round(both[rival].mean(), 3),
            )
    verdict("FromPairs against ITML, geometric mean", float(np.exp(np.nanmean(np.log(ratios)))), 20)
