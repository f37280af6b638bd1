"""Verma & Branson's Theorem 2 by experiment: labels on the vertices of a simplex, each slightly biased."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field

from robml.bounds import lower_bound, simplex_risk
from robml.config.sections import Repeats
from robml.files.folder import Row
from robml.numerics import Array
from robml.numerics.seeds import rng_for
from robml.studies.base import Study
from robml.validation import Chance, Distinct


def _odd(features: int) -> int:
    if features % 2 == 0:
        raise ValueError("must be odd, so that half of the D + 1 vertices can lean each way")
    return features


class LowerBound(Study):
    features: Distinct[Annotated[int, Field(ge=3, le=4095), AfterValidator(_odd)]] = [15, 63, 255]
    pairs_per_vertex: Distinct[Annotated[int, Field(ge=1, le=4096)]] = [1, 2, 4, 8, 16, 32, 64, 128]
    rules: Distinct[Literal["fixed", "shrinking"]] = ["fixed", "shrinking"]
    bias: Chance = 0.5
    epsilon: Annotated[float, Field(gt=1e-9, lt=1 / 64)] = 0.015
    repeats: Repeats = 100

    GRID_KEYS: ClassVar[set[str]] = {"features", "pairs_per_vertex", "rules", "repeats", "epsilon"}
    TABLES: ClassVar[dict[str, list[str]]] = {
        "lower_bound": [
            *("rule", "features", "pairs_per_vertex", "pairs", "bias", "excess_risk", "excess_risk_se"),
            *("epsilon", "failure_rate", "theorem_pairs", "n"),
        ]
    }

    def grid(self) -> dict[str, Sequence[Any]]:
        return {
            "repeat": range(self.repeats),
            "rule": self.rules,
            "features": self.features,
            "pairs_per_vertex": self.pairs_per_vertex,
        }

    def measure(self, **case: Any) -> list[Row]:
        vertices = case["features"] + 1
        ratio = case["pairs_per_vertex"]
        bias = self.bias if case["rule"] == "fixed" else math.sqrt(0.5 / math.sqrt(ratio))
        rng = rng_for(self.study, self.seed, case)
        leanings = rng.permutation(np.resize([1, -1], vertices))
        ends = rng.integers(vertices, size=(2, ratio * vertices))
        labels = np.where(rng.random(ends.shape) < (1 + bias * leanings[ends]) / 2, 1, -1)
        # The learner sees only whether the two labels of a pair agree.
        agreement = np.zeros((vertices, vertices))
        np.add.at(agreement, tuple(ends), labels[0] * labels[1])
        np.fill_diagonal(agreement, 0.0)
        wrong = int(np.sum(best_signs(agreement + agreement.T) != leanings))
        excess = simplex_risk(vertices - 1, bias, wrong) - simplex_risk(vertices - 1, bias)
        return [{"pairs": ratio * vertices, "bias": bias, "excess_risk": excess}]

    def summarize(self, measured: pd.DataFrame) -> dict[str, pd.DataFrame]:
        measured = measured.assign(failure_rate=measured["excess_risk"] > self.epsilon).drop(columns="repeat")
        groups = measured.groupby(["rule", "features", "pairs_per_vertex"])
        table = groups.mean().assign(excess_risk_se=groups["excess_risk"].sem(), n=groups.size()).reset_index()
        too_few = [lower_bound(features=features, epsilon=self.epsilon).number for features in table["features"]]
        return {"lower_bound": table.assign(epsilon=self.epsilon, theorem_pairs=too_few)}


def best_signs(agreement: Array) -> Array:
    """Approximately maximise sᵀAs: the top eigenvector's signs, then single flips while one helps."""
    signs = np.where(np.linalg.eigh(agreement)[1][:, -1] >= 0, 1.0, -1.0)
    while (support := signs * (agreement @ signs)).min() < 0:
        signs[np.argmin(support)] *= -1
    return signs
