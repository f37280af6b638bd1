"""Verma & Branson's Theorems 3 and 4 by experiment: a classifier's margin error against rows, D and the cap on d."""

import warnings
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from robml.evaluation.splitters import Rows
from robml.learners.net import NetMetric
from robml.studies.sample_size import SampleSize
from robml.validation import Chance, Distinct


class MarginError(SampleSize):
    """The classifier is `NetMetric`'s network on Lx. A row is a margin error if y·score is below `margin`."""

    margin: Chance = 0.25
    caps: Distinct[Annotated[float, Field(ge=1)]] = [1.0, 2.0, np.inf]

    # Theorems 3 and 4 put the gap at about D/√m, and Lemma 6 at √(d·ln D/m).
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
        training, true = (
            float(np.mean((2 * rows.y - 1) * learner.decision_function(rows.X) < self.margin))
            for rows in (train, fresh)
        )
        return training, true, float(np.sum((learner.components_ @ learner.components_.T) ** 2))
