"""Verma & Branson's Theorems 1 and 3 by experiment: the gap between training and true loss, against the rows."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
import scipy.stats
from pydantic import Field

from robml.certificate.quantities import BoundSettings, Points
from robml.config.sections import Repeats
from robml.evaluation.splitters import Rows
from robml.files.folder import Row
from robml.learners.clipped import ClippedMetric
from robml.learners.net import NetMetric
from robml.numerics.seeds import rng_for
from robml.studies.base import Study, estimated_risk, two_gaussians
from robml.validation import Chance, Distinct

CASE = ["noise", "cap", "features", "rows"]


class SampleSize(Study):
    rows: Distinct[Annotated[int, Field(ge=4, le=100_000)]] = [25, 50, 100, 200, 400]
    features: Distinct[Annotated[int, Field(ge=2, le=2000)]] = [4, 16, 64]
    caps: Distinct[Annotated[float, Field(ge=1)]] = [1.0, 4.0, np.inf]
    noise: Distinct[Literal["fixed_radius", "unit_columns"]] = ["fixed_radius", "unit_columns"]
    repeats: Repeats = 20
    fresh_rows: Annotated[int, Field(ge=100, le=200_000)] = 20_000

    # The exponents of Verma & Branson's Theorem 1, and of their Lemma 5.
    RATES: ClassVar[dict[str, dict[str, float]]] = {
        "uncapped": {"rows": -0.5, "features": 0.5},
        "capped": {"rows": -0.5, "features": 0.0, "cap": 0.5},
    }
    GRID_KEYS: ClassVar[set[str]] = {"rows", "features", "caps", "noise", "repeats"}
    TABLES: ClassVar[dict[str, list[str]]] = {
        "sample_size": [*CASE, "training_loss", "true_loss", "gap", "gap_se", "complexity", "n"],
        "slopes": [
            "noise",
            "learner",
            "variable",
            "slope",
            "ci_low",
            "ci_high",
            "paper_rate",
            "cells",
            "cells_left_out",
        ],
    }

    def grid(self) -> dict[str, Sequence[Any]]:
        return {
            "repeat": range(self.repeats),
            "noise": self.noise,
            "features": self.features,
            "rows": self.rows,
            "cap": self.caps,
        }

    def measure(self, **case: Any) -> list[Row]:
        n = case["rows"]
        p = case["features"]
        # The bounds hold the radius fixed as columns are added; real noise columns make it grow.
        spread = 1.0 / np.sqrt(p - 1) if case["noise"] == "fixed_radius" else 1.0
        rng = rng_for(self.study, self.seed, case["repeat"], n, p)
        train = two_gaussians(rng, n, p, spread)
        fresh = two_gaussians(rng, self.fresh_rows, p, spread)
        training, true, complexity = self._losses(train, fresh, case["cap"] if case["cap"] < np.inf else None)
        return [{"training_loss": training, "true_loss": true, "gap": true - training, "complexity": complexity}]

    def _losses(self, train: Rows, fresh: Rows, cap: float | None) -> tuple[float, float, float]:
        """The loss on the training rows and on the fresh ones, and the d that was reached."""
        learner = ClippedMetric(max_complexity=cap, standardize=False).fit(*train)
        training = Points(learner.transform(train.X), train.y).pair_mean(BoundSettings().clipped_pair)
        return training, estimated_risk(learner.transform(fresh.X), fresh.y), learner.complexity_

    def summarize(self, measured: pd.DataFrame) -> dict[str, pd.DataFrame]:
        groups = measured.drop(columns="repeat").groupby(CASE)
        cases = groups.mean().assign(gap_se=groups["gap"].sem(), n=groups.size()).reset_index()
        kinds = np.where(np.isinf(cases["cap"]), "uncapped", "capped")
        slopes = [
            {"noise": noise, "learner": kind, **row}
            for (noise, kind), part in cases.groupby([cases["noise"], kinds])
            for row in fit_slopes(part, self.RATES[kind])
        ]
        return {self.study: cases, "slopes": pd.DataFrame(slopes)}


def fit_slopes(cases: pd.DataFrame, rates: dict[str, float]) -> list[Row]:
    """One least-squares fit of ln gap on the logarithms of all the variables. A mean gap ≤ 0 has no logarithm."""
    used = cases[cases["gap"] > 0]
    names = [name for name in rates if used[name].nunique() > 1]
    design = np.column_stack([np.ones(len(used)), np.log(used[names].to_numpy(float))])
    freedom = len(used) - design.shape[1]
    if not names or freedom < 1 or np.linalg.matrix_rank(design) < design.shape[1]:
        return []
    slopes, residual = np.linalg.lstsq(design, np.log(used["gap"]))[:2]
    widths = scipy.stats.t.ppf(0.975, freedom) * np.sqrt(
        residual / freedom * np.linalg.inv(design.T @ design).diagonal()
    )
    counts = {"cells": len(used), "cells_left_out": len(cases) - len(used)}
    return [
        {
            "variable": name,
            "slope": slope,
            "ci_low": slope - width,
            "ci_high": slope + width,
            "paper_rate": rates[name],
            **counts,
        }
        for name, slope, width in zip(names, slopes[1:], widths[1:], strict=True)
    ]


class MarginError(SampleSize):
    """Theorem 3's gap: the true 0–1 error minus the training margin error, of `NetMetric`'s network on Lx.

    A row is a margin error if y·score is below `margin`. Scores lie in [−1, 1], so `margin` is twice the paper's γ.
    """

    margin: Chance = 0.25
    caps: Distinct[Annotated[float, Field(ge=1)]] = [1.0, 2.0, np.inf]

    # Theorem 3 puts the gap at about D/√m, and Lemma 6 at √(d·ln D/m).
    RATES: ClassVar[dict[str, dict[str, float]]] = {
        "uncapped": {"rows": -0.5, "features": 1.0},
        "capped": {"rows": -0.5, "features": 0.0, "cap": 0.5},
    }
    TABLES: ClassVar[dict[str, list[str]]] = {
        "margin_error": SampleSize.TABLES["sample_size"],
        "slopes": SampleSize.TABLES["slopes"],
    }

    def _losses(self, train: Rows, fresh: Rows, cap: float | None) -> tuple[float, float, float]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the theorems hold wherever the descent stops
            learner = NetMetric(max_complexity=cap, standardize=False).fit(*train)
        training = float(np.mean((2 * train.y - 1) * learner.decision_function(train.X) < self.margin))
        true = float(np.mean((2 * fresh.y - 1) * learner.decision_function(fresh.X) <= 0))
        return training, true, float(np.sum((learner.components_ @ learner.components_.T) ** 2))
