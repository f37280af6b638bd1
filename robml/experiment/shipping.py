"""`robml.fit`: one trial whose model is kept. What was compared is what is shipped."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robml.datasets.dataset import Dataset
from robml.errors import InputError, suggest
from robml.evaluation.intervals import Estimate, as_share, bootstrap_t
from robml.evaluation.scores import SCORES, Answers, constant_score
from robml.evaluation.splitters import Split
from robml.experiment.config.keys import ExperimentConfig
from robml.experiment.identity import versions
from robml.experiment.methods import Recipe
from robml.experiment.plan import ExperimentPlan
from robml.experiment.trial import (
    Draw,
    Parts,
    Shared,
    certify_fit,
    column_weights,
    draw_parts,
    fit_best,
    resampled_scores,
)
from robml.learners.progress import tell
from robml.learners.registry import ALGORITHMS
from robml.model.applying import Extent
from robml.model.model import Model
from robml.model.predictor import Predictor
from robml.model.training import Fit
from robml.numerics import Array
from robml.predictors.embedding import Embedding
from robml.predictors.heads import KernelHead, KnnHead, PrototypeHead
from robml.rows import as_columns
from robml.validation import validated

HOLDOUT = 0.2
ESTIMATE_FOLDS = 5
# The bounds on the model's own error. Others are added if the config asks for them.
ERROR_BOUNDS = ["holdout_knn", "holdout_group"]
_PATHS = {algorithm.path: name for name, algorithm in ALGORITHMS.items()}


def method_keys(method: Any) -> dict[str, Any]:
    """A method as a config would write it, from a name, a mapping, or one of robml's estimators."""
    if isinstance(method, str | Mapping):
        keys = {"algorithm": method} if isinstance(method, str) else dict(method)
    else:
        path = f"{type(method).__module__}.{type(method).__name__}"
        arguments = method.get_params(deep=False) if path in _PATHS else {}
        arguments.pop("task", None)
        keys = {"algorithm": _PATHS.get(path, path), "arguments": arguments}
    is_bare = keys.get("algorithm") == "auto" and "k" not in {*keys, *keys.get("tune", {})}
    return {"classifier": "auto", **keys} if is_bare else keys


def plan_fit(content: dict[str, Any], folders: list[Path], name: str | None, holdout: float | None) -> ExperimentPlan:
    """The config, cut to one method and one split. Nothing is fitted."""
    if "study" in content:
        raise InputError("a study has no method to fit")
    config = validated(ExperimentConfig, content)
    titles = [method.title for method in config.methods]
    if name is None and len(titles) > 1 and "auto" not in titles:
        raise InputError(f"it has several methods; name one with --method: {', '.join(titles)}")
    name = name or ("auto" if "auto" in titles else titles[0])
    if name not in titles:
        raise InputError(f"it has no method {name!r}; {suggest(name, titles)}")
    method = config.methods[titles.index(name)]
    algorithm = method.algorithm.replace(":", ".")
    known = {*ALGORITHMS, *_PATHS, *(f"robml.{path.rpartition('.')[2]}" for path in _PATHS)}
    if "." in algorithm and algorithm not in known:
        raise InputError(
            f"{method.algorithm} is not one of robml's learners, and cannot be saved without a pickle, which could "
            f"run code when loaded; `robml run` can compare it. To save a model, choose from {', '.join(ALGORITHMS)}"
        )
    if len(config.dataset) > 1 or config.conventions:
        raise InputError("a model needs one table and no `conventions`; choose with --set dataset=...")
    holdout = (HOLDOUT if config.splits.folds else config.splits.test) if holdout is None else holdout
    if isinstance(holdout, bool) or not isinstance(holdout, int | float) or not 0 <= holdout < 1:
        raise InputError(f"holdout must be at least 0 and below 1; got {holdout!r}")
    validation = (config.splits.validation or 0.1) if method.tune else 0.0
    asked = [
        name
        for name, key in (("holdout_robust", "move"), ("shift", "density_ratio"), ("shift", "label_shift"))
        if getattr(config.bounds, key) is not None
    ]
    changes = {
        "methods": [method],
        "splits": config.splits.model_copy(
            update={"repeats": 1, "folds": None, "validation": validation, "test": holdout or HOLDOUT}
        ),
        "noise": config.noise.model_copy(update={"dims": [0], "rotate": False}),
        "bounds": config.bounds.model_copy(
            update={"enabled": holdout > 0, "only": ERROR_BOUNDS + asked, "progressive": False}
        ),
        "matrices": [],
    }
    return ExperimentPlan(config.model_copy(update=changes), folders)


def fit_model(plan: ExperimentPlan, warn: Callable[[str], None]) -> Model:
    (dataset,) = plan.datasets
    (recipe,) = plan.recipes.values()
    shared = plan.shared()
    draw = replace(plan.draw, dataset=dataset.hash)
    try:
        if plan.config.bounds.enabled or dataset.n_fixed_test:
            parts = draw_parts(dataset, draw)
            tell(f"fitting on {len(parts.train.y):,} rows, with {len(parts.test.y):,} held out")
            fit = fit_best(shared, recipe, draw, parts)[0]
            tell("scoring and certifying")
            about = _held_out(shared, recipe, draw, parts, fit)
        else:
            about = _cross_validated(shared, recipe, draw)
            parts = _all_rows(dataset, draw)
            tell(f"fitting on {len(parts.train.y):,} rows")
            fit = fit_best(shared, recipe, draw, parts)[0]
    except ValueError as error:
        raise InputError(f"{recipe.algorithm} cannot be fitted on {dataset.name}: {error}") from None
    for text in fit.warnings:
        warn(text)
    if absent := [name for code, name in enumerate(dataset.classes) if code not in set(np.unique(parts.train.y))][:8]:
        warn(f"no training row has the class {', '.join(map(repr, absent))}, so the model never predicts it")
    predictor = _with_space(fit, parts, len(dataset.classes))
    weights = (
        column_weights(replace(fit, offer=replace(fit.offer, L=getattr(predictor.embed, "L", None))), parts, dataset)
        or {}
    )
    about |= {
        "method": _method_words(plan.config.methods[0].title, fit),
        "params": {key: value for key, value in (recipe.arguments | fit.choice).items() if np.ndim(value) == 0},
        "trained_on": f"{len(parts.train.y):,} rows of {dataset.name}",
        "constant_answer": "always the commonest class" if dataset.classes else "always the same number",
        "importances": dict(sorted(weights.items(), key=lambda item: -item[1])),
        "delta": plan.config.bounds.delta,
        "doubt": "see the warning about an id that repeats"
        if any("id that repeats" in text for text in dataset.warnings)
        else "",
        "versions": versions(),
    }
    return assemble(dataset, parts.split.train, parts, predictor, about)


def assemble(dataset: Dataset, rows: Array, parts: Parts, predictor: Predictor, about: dict[str, Any]) -> Model:
    """`rows` are the training rows."""
    # The column that tells the most rows apart names them.
    ids = max(dataset.ids.values(), key=lambda text: len(text.levels), default=None)
    return Model(
        schema=dataset.schema,
        encoder=parts.encoder,
        predictor=predictor,
        extent=Extent.of(dataset.X, rows, dataset.schema),
        training_rows=dataset.file_rows(rows),
        training_ids=None if ids is None else ids.strings()[rows],
        about=about,
    )


def _held_out(shared: Shared, recipe: Recipe, draw: Draw, parts: Parts, fit: Fit) -> dict[str, Any]:
    dataset = shared.datasets[draw.dataset]
    splitter = draw.splitter(dataset)
    answers = fit.predictor.answers(parts.test, {SCORES[name].needs for name in shared.scores})
    n_units = int(splitter.independent_units(parts.split.test).max()) + 1
    scores = {}
    for name in shared.scores:
        value = SCORES[name].function(parts.test.y, answers)
        estimate = Estimate(value, math.nan, math.nan, math.nan, 1)
        if name != "error" or n_units < len(parts.test.y):  # else the interval is the binomial one
            estimate = bootstrap_t(np.array([value]), resampled_scores(splitter, parts, name, answers)[None], n_units)
        if SCORES[name].is_share:
            estimate = as_share(estimate, n_units, len(parts.test.y) if name == "error" else math.inf)
        constant = constant_score(name, parts.test.y, len(dataset.classes))
        scores[name] = {
            "value": value,
            "ci_low": estimate.ci_low,
            "ci_high": min(estimate.ci_high, SCORES[name].high),
            "constant": constant,
        }
    where = f"on {len(parts.test.y):,} {'later ' if dataset.times is not None else ''}rows that the fit never saw"
    if dataset.groups is not None:
        where += f", from {n_units:,} new groups"
    rows = certify_fit(shared, recipe, draw, parts, fit, answers)
    return {
        "scores": scores,
        "score_kind": "held-out",
        "scored_on": where,
        "bounds": [as_columns(row) for row in rows if row.status != "not_applicable"],
        "uncertified": "the bounds are about classes, and a numeric target's loss has no limit",
    }


def _cross_validated(shared: Shared, recipe: Recipe, draw: Draw) -> dict[str, Any]:
    dataset = shared.datasets[draw.dataset]
    folds = (
        None
        if dataset.times is not None
        else min(ESTIMATE_FOLDS, draw.splitter(dataset).count_units(np.arange(len(dataset.y))))
    )
    labels = []
    answers = []
    for number in range(folds or 1):
        tell(f"cross-validating, fold {number + 1} of {folds or 1}")
        fold = replace(draw, folds=folds, split=number)
        parts = draw_parts(dataset, fold)
        labels.append(parts.test.y)
        answers.append(
            fit_best(shared, recipe, fold, parts)[0].predictor.answers(
                parts.test, {SCORES[name].needs for name in shared.scores}
            )
        )
    y = np.concatenate(labels)
    pooled = Answers(*(None if values[0] is None else np.concatenate(values) for values in zip(*answers, strict=True)))  # type: ignore[arg-type]
    return {
        "scores": {
            name: {"value": SCORES[name].function(y, pooled), "constant": constant_score(name, y, len(dataset.classes))}
            for name in shared.scores
        },
        "score_kind": "cross-validated estimate of the" if folds else "estimate of the",
        "scored_on": f"from {folds} folds, each with a fit of its own" if folds else "from a fit on the earlier rows",
        "bounds": [],
        "uncertified": "the model saw every row; an estimate from other fits guarantees nothing about it",
    }


def _all_rows(dataset: Dataset, draw: Draw) -> Parts:
    """But for those that tune."""
    split = draw.splitter(dataset).split(0)
    tuning = split.validation if dataset.times is None or not len(split.validation) else split.test
    return draw_parts(dataset, draw, Split(np.setdiff1d(np.arange(len(dataset.y)), tuning), tuning, split.test[:0]))


def _with_space(fit: Fit, parts: Parts, n_classes: int) -> Predictor:
    """Prototypes have no `transform`, but their weights are a space in which to find neighbours."""
    head = fit.predictor.head
    if not isinstance(head, PrototypeHead):
        return fit.predictor
    L = np.zeros((len(head.columns), parts.train.X.shape[1]))
    L[np.arange(len(L)), head.columns] = np.sqrt(head.weights)
    embed = Embedding(L=L)
    return Predictor(
        head=head,
        embed=embed,
        reference=KnnHead(points=embed(parts.train.X), y=parts.train.y, k=1, n_classes=n_classes),
    )


def _method_words(name: str, fit: Fit) -> str:
    head = fit.predictor.head
    words = f"{name} ({type(fit.estimator).__name__}"
    if isinstance(choice := getattr(fit.estimator, "choice_", None), str):
        words += f", which chose {choice!r}"
    words += "".join(f", {key}={value}" for key, value in fit.choice.items())
    if isinstance(head, KernelHead):
        beside = ", which also sees the standardised columns" if head.reads_rows else ""
        return f"{words}) with {head.kernel} kernel ridge{beside}"
    return f"{words}) with {f'{head.k}-NN' if isinstance(head, KnnHead) else head.title}"
