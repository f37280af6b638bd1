"""How many rows a learner needs as noise columns are added: why the Frobenius penalty does not help at 100 rows.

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
from robml.folder import Row
from robml.learners.lmnn import LMNN
from robml.learners.sparse import SparseMetric
from robml.numerics.knn import NearestNeighbors
from robml.numerics.seeds import rng_for
from robml.studies.base import Study
from robml.validation import Chance, Distinct, Positive

SEPARATION = 2.0  # the class means are at ± this, in one column; every column has unit variance within a class
VALIDATION_ROWS = 200


class RowsNeeded(Study):
    noise: Distinct[Annotated[int, Field(ge=1, le=5000)]] = [8, 16, 32, 64, 128, 256]
    rows: Distinct[Annotated[int, Field(ge=8, le=20_000)]] = [8, 16, 32, 64, 128, 256, 512, 1024]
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

        train, validation, test = map(draw, (case["rows"], VALIDATION_ROWS, self.test_rows))

        def error(learner: Any, rows: Rows) -> float:
            neighbors = NearestNeighbors(learner.transform(train.X), train.y, 3)
            return float(np.mean(neighbors.predict(learner.transform(rows.X)) != rows.y))

        # The columns have one variance already. Scaling them on the sample would break the invariance to rotation.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fits = [
                LMNN(strength=strength, standardize=False, tol=0.01).fit(*train) for strength in [0.0, *self.strengths]
            ]
            learners = {
                "lmnn": fits[0],
                "lmnn_frobenius": min(fits, key=lambda fit: error(fit, validation)),
                "sparse": SparseMetric(standardize=False, tol=1e-4).fit(*train),
            }
        return [{"learner": name, "error": error(learner, test)} for name, learner in learners.items()]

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
        """Where the mean error first falls to the target, between two sizes on a log scale. NaN if it never does."""
        below = np.flatnonzero(curve["error"] <= self.target)
        if not below.size:
            return np.nan
        ends = curve.iloc[[below[0], max(below[0] - 1, 0)]]
        return float(np.exp(np.interp(self.target, ends["error"], np.log(ends["rows"]))))
