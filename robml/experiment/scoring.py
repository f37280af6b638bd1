"""Fitting a method and choosing among its candidates. Test rows never come here."""

import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from robml.certificate.evidence import Rows
from robml.certificate.space import Space, space_of
from robml.experiment.methods import Recipe
from robml.learners.base import MetricLearner
from robml.numerics.knn import NearestNeighbors
from robml.numerics.outliers import OutlierWarning

# The table reader reports outliers once, by the column's name.
_UNREPORTED = (DeprecationWarning, FutureWarning, OutlierWarning)


@dataclass
class Fit:
    estimator: Any
    choice: dict[str, Any]
    space: Space | None
    neighbors: NearestNeighbors | None  # None if the estimator classifies by itself
    converged: bool
    warnings: list[str]
    seconds: float
    validation_error: float = np.nan

    def errors(self, rows: Rows) -> int:
        if self.neighbors and self.space:
            return int(np.sum(self.neighbors.predict(self.space.embed(rows.X)) != rows.codes))
        return int(np.sum(np.reshape(self.estimator.predict(rows.X.copy()), len(rows.X)) != rows.codes))


def fit_best(recipe: Recipe, train: Rows, validation: Rows, k: int, seed: int, classes: list[str]) -> Fit:
    """The candidate with the fewest validation errors; of those that tie, the last. `seconds` covers all."""
    best = None
    seconds = 0.0
    for choice in recipe.candidates():
        fit = _fit(recipe, choice, train, k, seed, classes)
        seconds += fit.seconds
        if len(validation.X):
            fit.validation_error = fit.errors(validation) / len(validation.X)
        if best is None or fit.validation_error <= best.validation_error:
            best = fit
    assert best is not None
    best.seconds = seconds
    return best


def _fit(recipe: Recipe, choice: dict[str, Any], train: Rows, k: int, seed: int, classes: list[str]) -> Fit:
    estimator = recipe.build(choice, seed)
    # robml's metrics ignore the classes' names but quote them in warnings; other estimators get codes.
    quotes = isinstance(estimator, MetricLearner) and not hasattr(estimator, "predict")
    labels = np.array(classes)[train.codes] if quotes else train.codes.copy()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        started = time.perf_counter()
        # A copy, as an estimator may overwrite its input.
        estimator.fit(train.X.copy(), labels)
        seconds = time.perf_counter() - started
    space = space_of(estimator, train.X) if hasattr(estimator, "transform") else None
    neighbors = None
    if space and recipe.classifier == "knn":
        neighbors = NearestNeighbors(space.embed(train.X), train.codes, k, space.similarity)
    converged = not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    shown = {str(w.message).strip()[:300] for w in caught if not issubclass(w.category, _UNREPORTED)}
    return Fit(estimator, choice, space, neighbors, converged, sorted(shown), seconds)
