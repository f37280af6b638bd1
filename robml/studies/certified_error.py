"""The certified error of k-NN under any move of a row, against the radius of that move."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.preprocessing import StandardScaler

from robml import bounds
from robml.certificate.moves import knn_radius
from robml.config.sections import Repeats
from robml.datasets.keys import open_table
from robml.files.folder import Row
from robml.fitting.split import Draw, draw_parts
from robml.learners.euclidean import Euclidean
from robml.learners.lmnn import LMNN
from robml.learners.pair import PairMetric
from robml.learners.worst_case import WorstCaseMetric
from robml.numerics.knn import NearestNeighbors
from robml.studies.base import Study
from robml.validation import Chance, Distinct

CASE = ["dataset", "method", "radius"]


class CertifiedError(Study):
    """Moves are in ℓ2, in standard deviations of the training rows. `worst_case` is fitted for each radius."""

    datasets: Distinct[Literal["iris", "wine", "ionosphere"]] = ["iris", "wine", "ionosphere"]
    radii: Distinct[Annotated[float, Field(ge=0, le=100)]] = [0.0, 0.1, 0.2, 0.35, 0.5]
    repeats: Repeats = 10
    test: Chance = 0.3
    k: Annotated[int, Field(ge=1, le=25)] = 3
    delta: Chance = 0.05

    GRID_KEYS: ClassVar[set[str]] = {"datasets", "repeats"}
    TABLES: ClassVar[dict[str, list[str]]] = {
        "certified_error": [*CASE, "error", "uncertified", "certificate", "certificate_se", "majority_error", "n"]
    }

    def grid(self) -> dict[str, Sequence[Any]]:
        return {"split": range(self.repeats), "dataset": self.datasets}

    def measure(self, **case: Any) -> list[Row]:
        dataset = open_table({"path": case["dataset"]})
        parts = draw_parts(dataset, Draw(seed=self.seed, split=case["split"], validation=0.0, test=self.test))
        scaler = StandardScaler().fit(parts.train.X)
        X, X_test = (scaler.transform(rows.X) for rows in (parts.train, parts.test))
        y = parts.train.y
        fixed = {"euclidean": Euclidean(False), "lmnn": LMNN(standardize=False), "pair": PairMetric(standardize=False)}
        fits = [(name, learner, self.radii) for name, learner in fixed.items()]
        fits += [
            ("worst_case", WorstCaseMetric(radius, standardize=False, tol=0.01), [radius]) for radius in self.radii
        ]
        rows = []
        for name, learner, radii in fits:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # M = 0 at a large radius is a result
                learner.fit(X, y)
            wrong = NearestNeighbors(learner.transform(X), y, self.k).predict(learner.transform(X_test)) != parts.test.y
            reach = knn_radius(learner, X, y, X_test, self.k)
            for radius in radii:
                errors = int(np.sum(wrong | (reach <= radius)))
                rows.append(
                    {
                        "method": name,
                        "radius": radius,
                        "error": float(wrong.mean()),
                        "uncertified": errors / len(wrong),
                        "certificate": bounds.holdout_robust(len(wrong), errors, delta=self.delta).value,
                        "majority_error": dataset.majority_error,
                    }
                )
        return rows

    def summarize(self, measured: pd.DataFrame) -> dict[str, pd.DataFrame]:
        cases = measured.groupby(CASE)
        table = cases[["error", "uncertified", "certificate", "majority_error"]].mean()
        return {
            "certified_error": table.assign(certificate_se=cases["certificate"].sem(), n=cases.size()).reset_index()
        }
