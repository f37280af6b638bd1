"""Bellet & Habrard's Theorem 3 by experiment: a learner generalises exactly when it is weakly robust."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from robml.certificate.quantities import BoundSettings, Points
from robml.config.sections import Repeats
from robml.evaluation.splitters import Rows
from robml.files.folder import Row
from robml.learners.pair import PairMetric
from robml.numerics.ordering import row_keys
from robml.numerics.seeds import rng_for
from robml.studies.base import Study, estimated_risk, two_gaussians
from robml.validation import Distinct

MAX_ROWS = 20_000
FRESH_ROWS = 20_000


class WeakRobustness(Study):
    rows: Distinct[Annotated[int, Field(ge=10, le=MAX_ROWS)]] = [25, 50, 100, 200, 400, 800]
    features: Annotated[int, Field(ge=1, le=1000)] = 5
    test_samples: Annotated[int, Field(ge=2, le=100_000)] = 200
    repeats: Repeats = 10

    GRID_KEYS: ClassVar[set[str]] = {"rows", "repeats"}
    TABLES: ClassVar[dict[str, list[str]]] = {
        "weak_robustness": ["learner", "rows", "training_loss", "risk", "generalization_gap", "robustness_gap", "n"]
    }

    def grid(self) -> dict[str, Sequence[Any]]:
        return {"repeat": range(self.repeats), "rows": self.rows}

    def measure(self, **case: Any) -> list[Row]:
        n = case["rows"]
        # One sequence for each repeat, of which every size takes the start.
        sequence = two_gaussians(rng_for(self.study, self.seed, case["repeat"]), MAX_ROWS, self.features, 1.0)
        train = Rows(sequence.X[:n], sequence.y[:n])
        rng = rng_for(self.study, self.seed, case)
        learner = PairMetric().fit(*train)
        remembered = row_keys(train.X)

        def metric_loss(rows: Rows) -> float:
            return Points(learner.transform(rows.X), rows.y).pair_mean(BoundSettings().clipped_pair)

        def memorizer_loss(rows: Rows) -> float:
            """0 on a pair of training rows, and 1 on any other."""
            known = int(np.isin(row_keys(rows.X), remembered).sum())
            size = len(rows.X)
            return 1.0 - known * (known - 1) / (size * (size - 1))

        fresh = two_gaussians(rng, FRESH_ROWS, self.features, 1.0)
        tests = [two_gaussians(rng, n, self.features, 1.0) for _ in range(self.test_samples)]

        def gaps(name: str, loss: Callable[[Rows], float], risk: float) -> Row:
            training = loss(train)
            typical = float(np.quantile([abs(loss(test) - training) for test in tests], 1 - n**-0.5))
            return {
                "learner": name,
                "training_loss": training,
                "risk": risk,
                "generalization_gap": abs(risk - training),
                "robustness_gap": typical,
            }

        return [
            gaps("pair_metric", metric_loss, estimated_risk(learner.transform(fresh.X), fresh.y)),
            gaps("memorizer", memorizer_loss, memorizer_loss(fresh)),
        ]

    def summarize(self, measured: pd.DataFrame) -> dict[str, pd.DataFrame]:
        groups = measured.drop(columns="repeat").groupby(["learner", "rows"])
        return {"weak_robustness": groups.mean().assign(n=groups.size()).reset_index()}
