"""One trial: a pure function from its description to its rows."""

import json
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robml.certificate.evidence import Ball, Evidence
from robml.certificate.rules import bound_rows
from robml.datasets.dataset import Dataset
from robml.experiment.config.keys import BoundOptions
from robml.experiment.execution.tasks import TaskOutput
from robml.experiment.identity import plain, seed_for
from robml.experiment.methods import ClassSource, Recipe
from robml.experiment.sampling import Draw, Parts, draw_parts
from robml.experiment.scoring import Fit, fit_best
from robml.learners.prototypes import PrototypeClassifier
from robml.learners.sparse import SparseMetric

MAX_MATRIX_COLUMNS = 300


@dataclass
class Shared:
    """What all trials of a plan have in common."""

    datasets: dict[str, Dataset]
    recipes: dict[str, Recipe]
    k: int
    bounds: BoundOptions
    _last: tuple[Draw, Parts] | None = field(default=None, repr=False)

    def parts(self, draw: Draw) -> Parts:
        if self._last is None or self._last[0] != draw:
            self._last = draw, draw_parts(self.datasets[draw.dataset], draw)
        return self._last[1]


def run_trial(shared: Shared, draw: Draw, recipe_key: str, with_matrix: bool) -> TaskOutput:
    dataset = shared.datasets[draw.dataset]
    recipe = shared.recipes[recipe_key]
    parts = shared.parts(draw)
    seed = seed_for("fit", draw.seed, len(dataset.codes), draw.split) % 2**31
    fit = fit_best(recipe, parts.train, parts.validation, shared.k, seed, dataset.classes)
    test_errors = fit.errors(parts.test)
    row: dict[str, Any] = {
        "test_error": test_errors / len(parts.test.X),
        "validation_error": fit.validation_error,
        "params": json.dumps({**recipe.arguments, **fit.choice}, sort_keys=True, default=plain),
        "converged": fit.converged,
        "fit_seconds": round(fit.seconds, 5),
        "warnings": " | ".join(fit.warnings),
    }
    if fit.neighbors:
        row["train_error"] = float(np.mean(fit.neighbors.predict_left_out() != parts.train.codes))
    if fit.space:
        row |= {"complexity": fit.space.complexity, "rank": fit.space.rank}
    started = time.perf_counter()
    prototypes = _prototypes(fit.estimator, parts, shared.bounds)
    bounds = []
    if shared.bounds.enabled:
        evidence = _evidence(dataset, draw, parts, fit, recipe, shared.bounds)
        evidence.test_errors = test_errors
        evidence.prototypes = prototypes
        bounds = bound_rows(evidence)
    seconds = time.perf_counter() - started
    row["details"] = _details(fit.estimator, prototypes, dataset, parts)
    matrix = _matrix_rows(fit, parts) if with_matrix else []
    return {"results": [row], "bounds": bounds, "matrices": matrix, "bound_seconds": seconds}


def _prototypes(estimator: Any, parts: Parts, options: BoundOptions) -> PrototypeClassifier | None:
    if isinstance(estimator, SparseMetric) and options.enabled:
        return PrototypeClassifier(options.delta, estimator.kept_).fit(*parts.train)
    return estimator if isinstance(estimator, PrototypeClassifier) else None


def _evidence(dataset: Dataset, draw: Draw, parts: Parts, fit: Fit, recipe: Recipe, options: BoundOptions) -> Evidence:
    evidence = Evidence(fit.estimator, fit.space, parts.train, len(dataset.classes), options.settings(), parts.test)
    evidence.classifier = "knn" if fit.neighbors else "classifier"
    evidence.caps_tried = len(recipe.tune.get("max_complexity", [None]))
    held = parts.validation.X
    if options.center == "origin":
        reach = float(np.linalg.norm(held, axis=1).max(initial=0.0))
        evidence.ball = Ball(np.zeros(held.shape[1]), options.radius or reach)
    elif len(held):
        around = Ball.around(held)
        evidence.ball = around._replace(radius=options.radius or around.radius)
    if not dataset.is_clean:
        evidence.training_flaw = "cells were filled or encoded from the training rows, which are then not independent"
    if draw.stratify:
        evidence.training_flaw = evidence.holdout_flaw = "a stratified split is not an i.i.d. sample"
    return evidence


def _details(estimator: Any, prototypes: PrototypeClassifier | None, dataset: Dataset, parts: Parts) -> str:
    details: dict[str, Any] = {}
    if isinstance(estimator, SparseMetric):
        details["kept"] = {parts.columns[j]: float(f"{estimator.weights_[j]:.4g}") for j in estimator.kept_}
    if prototypes is not None:
        details["prototypes"] = {
            "columns": [parts.columns[j] for j in prototypes.columns_],
            "weights": prototypes.weights_,
            "values": prototypes.prototypes_,
            "classes": [dataset.classes[code] for code in prototypes.labels_],
        }
    return json.dumps(details, default=plain, ensure_ascii=False) if details else ""


def _matrix_rows(fit: Fit, parts: Parts) -> list[dict[str, Any]]:
    """The upper triangle of M, for columns of unit variance. Zeros are left out, but for the diagonal."""
    if fit.space is None or fit.space.L is None or fit.space.kernel:
        return []
    exact = getattr(fit.estimator, "get_mahalanobis_matrix", None)
    spread = parts.train.X.std(axis=0)
    M = (exact() if exact else fit.space.L.T @ fit.space.L) * np.outer(spread, spread)
    entries = np.argwhere(np.triu(M != 0) | np.eye(len(M), dtype=bool))
    return [{"row": int(i), "column": int(j), "value": float(f"{M[i, j]:.4g}")} for i, j in entries]


def warm_up(shared: Shared) -> None:
    """Load or compile the kernels that the trials will call, on a table that takes no time."""
    rng = np.random.default_rng(0)
    codes = np.arange(40) % 2
    dataset = Dataset("", rng.normal(size=(40, 3)) + codes[:, None], codes, ["a", "b"], "", list("xyz"), [None] * 3)
    draw = Draw("", 0, 0, 0.1, 0.2, False, 0, "isotropic", 1.0, False)
    own = {recipe.algorithm: recipe for recipe in shared.recipes.values() if not recipe.source.version}
    for name, recipe in ({"identity": _IDENTITY} | own).items():
        bare = Recipe(name, recipe.source, {}, {}, False, False, recipe.classifier)
        run_trial(Shared({"": dataset}, {"": bare}, 3, shared.bounds), draw, "", False)


_IDENTITY = Recipe("identity", ClassSource("", None), {}, {}, False, False, "knn")
