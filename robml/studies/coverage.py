"""How often each bound fails, over independent draws from a distribution whose risks are known exactly."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
import scipy.stats
from pydantic import Field

from robml.certificate.evidence import Ball, Evidence, Rows
from robml.certificate.quantities import BoundSettings
from robml.certificate.rules import bound_rows
from robml.certificate.space import space_of
from robml.experiment.config.sections import Chance, Repeats
from robml.experiment.identity import rng_for
from robml.folder import Row
from robml.learners.clipped import ClippedMetric
from robml.learners.net import NetMetric
from robml.learners.prototypes import PrototypeClassifier
from robml.learners.sparse import SparseMetric
from robml.numerics.knn import NearestNeighbors
from robml.studies.base import Study
from robml.studies.gaussians import two_gaussians

Size = Annotated[int, Field(ge=12, le=20_000)]
# The bounds that need a learner of their own. The capped ClippedMetric meets all the others.
OWN_LEARNER = {"sparse_rademacher": "sparse", "compression": "sparse", "two_layer": "net"}


class Coverage(Study):
    draws: Repeats = 1000
    rows: Size = 200
    test_rows: Size = 60
    support: Size = 200
    delta: Chance = 0.05

    GRID_KEYS: ClassVar[set[str]] = {"draws"}
    TABLES: ClassVar[dict[str, list[str]]] = {
        "coverage": [
            *("bound", "learner", "draws", "violations", "violation_rate", "ci_low", "ci_high", "delta"),
            *("verdict", "informative_share", "mean_value", "mean_truth"),
        ]
    }

    def grid(self) -> dict[str, Sequence[Any]]:
        return {"draw": range(self.draws)}

    def measure(self, **case: Any) -> list[Row]:
        # Uniform on finitely many labelled points, so that a risk is a finite sum.
        population = two_gaussians(rng_for(self.study, self.seed), self.support, 4, 0.25)
        rng = rng_for(self.study, self.seed, case)
        picks = (rng.integers(self.support, size=size) for size in (self.rows, self.test_rows))
        train, test = (Rows(population.X[rows], population.codes[rows]) for rows in picks)
        learners = {
            "clipped": ClippedMetric(max_complexity=2, standardize=False),
            "sparse": SparseMetric(),
            "net": NetMetric(standardize=False),
        }
        measured = []
        for name, learner in learners.items():
            for row in self._against_truth(learner.fit(*train), train, test, population):
                if OWN_LEARNER.get(row["bound"], "clipped") == name and row["status"] != "assumption_unmet":
                    measured.append({"learner": name, "informative": row["status"] == "informative", **row})
        honest = next(row for row in measured if row["bound"] == "holdout_knn")
        measured.append(honest | {"bound": "too_tight", "value": (3 * honest["empirical"] + honest["value"]) / 4})
        return [{key: row[key] for key in ("bound", "learner", "value", "truth", "informative")} for row in measured]

    def _against_truth(self, learner: Any, train: Rows, test: Rows, population: Rows) -> list[Row]:
        space = space_of(learner, train.X)
        neighbors = NearestNeighbors(space.embed(train.X), train.codes, 3)
        common = Evidence(learner, space, train, 2, BoundSettings(self.delta), ball=Ball.around(population.X))
        if isinstance(learner, SparseMetric):
            common.prototypes = PrototypeClassifier(self.delta, learner.kept_).fit(*train)

        def rows_on(held: Rows) -> list[Row]:
            errors = int(np.sum(neighbors.predict(space.embed(held.X)) != held.codes))
            return bound_rows(
                replace(common, test=held, test_errors=errors, test_is_population=held is population, _cache={})
            )

        return [row | {"truth": exact["test"]} for row, exact in zip(rows_on(test), rows_on(population), strict=True)]

    def summarize(self, measured: pd.DataFrame) -> dict[str, pd.DataFrame]:
        rows = []
        for (bound, learner), part in measured.groupby(["bound", "learner"]):
            violations = int((part["truth"] > part["value"]).sum())
            interval = scipy.stats.binomtest(violations, len(part)).proportion_ci()
            rows.append(
                {
                    "bound": bound,
                    "learner": learner,
                    "draws": len(part),
                    "violations": violations,
                    "violation_rate": violations / len(part),
                    "ci_low": interval.low,
                    "ci_high": interval.high,
                    "delta": self.delta,
                    "verdict": "violated" if interval.low > self.delta else "holds",
                    "informative_share": part["informative"].mean(),
                    "mean_value": part["value"].mean(),
                    "mean_truth": part["truth"].mean(),
                }
            )
        return {"coverage": pd.DataFrame(rows)}
