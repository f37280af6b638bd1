"""How many rows a learner needs as noise columns are added, and where the Frobenius penalty helps.

A learner that is invariant to rotation, as LMNN is with or without that penalty, needs rows in proportion to the
noise columns. One with an ℓ1 penalty on the columns needs their logarithm.

References
----------
A. Y. Ng. Feature selection, L1 vs. L2 regularization, and rotational invariance. International Conference on Machine
Learning, 2004.
"""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from robml.config.sections import Repeats
from robml.evaluation.intervals import corrected_t
from robml.evaluation.splitters import Rows
from robml.files.folder import Row
from robml.learners.lmnn import LMNN
from robml.learners.sparse import SparseMetric
from robml.numerics.knn import NearestNeighbors
from robml.numerics.seeds import rng_for
from robml.studies.base import Study
from robml.validation import Chance, Distinct, Positive

SEPARATION = 2.0  # the class means are at ± this, in one column; every column has unit variance within a class
TUNING_SHARE = 0.25  # of the rows; they choose the strength, and then the fit sees them too


class RowsNeeded(Study):
    noise: Distinct[Annotated[int, Field(ge=1, le=5000)]] = [8, 16, 32, 64, 128, 256]
    rows: Distinct[Annotated[int, Field(ge=4, le=20_000)]] = [4, 6, 8, 16, 32, 64, 128, 256, 512, 1024]
    strengths: Distinct[Positive] = [0.1, 1.0, 10.0]
    target: Chance = 0.1
    repeats: Repeats = 10
    test_rows: Annotated[int, Field(ge=20, le=100_000)] = 1000

    GRID_KEYS: ClassVar[set[str]] = {"noise", "rows", "repeats", "target"}
    TABLES: ClassVar[dict[str, list[str]]] = {
        "rows_needed": ["learner", "noise", "rows", "error", "error_se", "n"],
        "penalty_gain": ["noise", "rows", "gain", "ci_low", "ci_high", "helps"],
        "needed": ["learner", "noise", "rows_needed", "slope"],
    }

    def grid(self) -> dict[str, Sequence[Any]]:
        return {"repeat": range(self.repeats), "noise": self.noise, "rows": self.rows}

    def measure(self, **case: Any) -> list[Row]:
        rng = rng_for(self.study, self.seed, case)

        def draw(count: int) -> Rows:
            y = np.arange(count) % 2
            X = rng.standard_normal((count, 1 + case["noise"]))
            X[:, 0] += SEPARATION * (2 * y - 1)
            return Rows(X / np.append(np.hypot(1, SEPARATION), np.ones(case["noise"])), y)

        train, test = map(draw, (case["rows"], self.test_rows))
        n_fitted = max(4, 2 * round((1 - TUNING_SHARE) * case["rows"] / 2))
        fitted = Rows(train.X[:n_fitted], train.y[:n_fitted])
        tuning = Rows(train.X[n_fitted:], train.y[n_fitted:])

        def error(learner: Any, known: Rows, rows: Rows) -> float:
            neighbors = NearestNeighbors(learner.fit(*known).transform(known.X), known.y, 3)
            return float(np.mean(neighbors.predict(learner.transform(rows.X)) != rows.y))

        # The columns have one variance already. Scaling them on the sample would break the invariance to rotation.
        def lmnn(strength: float) -> LMNN:
            return LMNN(strength=strength, standardize=False, tol=0.01)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # As in an experiment, the strongest wins a tie.
            strengths = sorted([0.0, *self.strengths], reverse=True)
            best = min(strengths, key=lambda value: error(lmnn(value), fitted, tuning)) if len(tuning.y) else 0.0
            learners = {
                "lmnn": lmnn(0.0),
                "lmnn_frobenius": lmnn(best),
                "sparse": SparseMetric(standardize=False, tol=1e-4),
            }
            return [{"learner": name, "error": error(learner, train, test)} for name, learner in learners.items()]

    def summarize(self, measured: pd.DataFrame) -> dict[str, pd.DataFrame]:
        errors = (
            measured.groupby(["learner", "noise", "rows"])["error"]
            .agg(error="mean", error_se="sem", n="size")
            .reset_index()
        )
        gains = []
        for (noise, rows), part in measured.groupby(["noise", "rows"]):
            paired = part.pivot(index="repeat", columns="learner", values="error")
            gain = corrected_t((paired["lmnn"] - paired["lmnn_frobenius"]).to_numpy(), overlap=0.0)  # fresh draws
            gains.append(
                {
                    "noise": noise,
                    "rows": rows,
                    "gain": gain.mean,
                    "ci_low": gain.ci_low,
                    "ci_high": gain.ci_high,
                    "helps": gain.ci_low > 0,
                }
            )
        needed = pd.DataFrame(
            {"learner": learner, "noise": noise, "rows_needed": self._rows_needed(part)}
            for (learner, noise), part in errors.groupby(["learner", "noise"])
        )
        for _, part in needed.dropna().groupby("learner"):
            if len(part) > 1:
                needed.loc[part.index, "slope"] = np.polyfit(np.log(part["noise"]), np.log(part["rows_needed"]), 1)[0]
        return {"rows_needed": errors, "penalty_gain": pd.DataFrame(gains), "needed": needed}

    def _rows_needed(self, curve: pd.DataFrame) -> float:
        """Where the mean error first falls to the target, between two sizes on a log scale; NaN if off the grid."""
        below = np.flatnonzero(curve["error"] <= self.target)
        if not below.size or below[0] == 0:
            return np.nan
        ends = curve.iloc[[below[0], below[0] - 1]]
        return float(np.exp(np.interp(self.target, ends["error"], np.log(ends["rows"]))))
