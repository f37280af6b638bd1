"""Where plain LMNN's error peaks, as both the noise columns and the training rows vary.

With about as many columns as rows, LMNN can only just meet every margin, and does so along faint directions. If that
is the cause, the peaks of all tables and sizes lie at one ratio of columns to rows, and a penalty removes them.
"""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.preprocessing import StandardScaler

from robml.config.sections import Repeats
from robml.datasets.keys import open_table
from robml.datasets.noise import add_noise
from robml.files.folder import Row
from robml.fitting.split import Draw, draw_parts
from robml.learners.lmnn import LMNN
from robml.numerics.knn import NearestNeighbors
from robml.numerics.seeds import rng_for
from robml.studies.base import Study
from robml.validation import Distinct, Positive

CASE = ["dataset", "share", "ratio"]
TEST_SHARE = 0.2


class Peak(Study):
    """Each `share` of the training rows gets the noise columns that bring columns ÷ rows to each of `ratios`."""

    datasets: Distinct[Literal["iris", "wine", "ionosphere"]] = ["iris", "wine", "ionosphere"]
    shares: Distinct[Annotated[float, Field(ge=0.1, le=1)]] = [0.5, 1.0]
    ratios: Distinct[Annotated[float, Field(gt=0, le=20)]] = [0.25, 0.5, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0, 4.0]
    noise: Literal["isotropic", "wishart"] = "isotropic"
    strength: Positive = 1.0
    repeats: Repeats = 20

    GRID_KEYS: ClassVar[set[str]] = {"datasets", "shares", "ratios", "repeats"}
    TABLES: ClassVar[dict[str, list[str]]] = {
        "peak": [*CASE, "rows", "columns", "plain", "penalised", "gain", "gain_se", "n"]
    }

    def grid(self) -> dict[str, Sequence[Any]]:
        return {"split": range(self.repeats), "dataset": self.datasets, "share": self.shares, "ratio": self.ratios}

    def measure(self, **case: Any) -> list[Row]:
        dataset = open_table({"path": case["dataset"]})
        parts = draw_parts(dataset, Draw(seed=self.seed, split=case["split"], validation=0.0, test=TEST_SHARE))
        rng = rng_for(self.study, self.seed, case["dataset"], case["split"])
        n = round(case["share"] * len(parts.train.y))
        kept = rng.permutation(len(parts.train.y))[:n]
        y = parts.train.y[kept]
        X = np.vstack([parts.train.X[kept], parts.test.X])
        n_noise = max(round(case["ratio"] * n) - X.shape[1], 0)
        X = add_noise(X, rng, self.noise, n_noise, scale=1.0, rotate=False)
        X = StandardScaler().fit(X[:n]).transform(X)
        errors = {}
        for name, strength in (("plain", 0.0), ("penalised", self.strength)):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # a small class has fewer target neighbours
                Z = LMNN(strength=strength, standardize=False).fit(X[:n], y).transform(X)
            errors[name] = float(np.mean(NearestNeighbors(Z[:n], y, 3).predict(Z[n:]) != parts.test.y))
        return [{"rows": n, "columns": X.shape[1], **errors, "gain": errors["plain"] - errors["penalised"]}]

    def summarize(self, measured: pd.DataFrame) -> dict[str, pd.DataFrame]:
        cases = measured.drop(columns="split").groupby(CASE)
        return {"peak": cases.mean().assign(gain_se=cases["gain"].sem(), n=cases.size()).reset_index()}
