"""One trial: a pure function from its description to its rows. It draws the rows, fits, scores and certifies."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from robml.certificate import progressive
from robml.certificate.certify import FILLED, REUSED, fit_prototypes, reuses
from robml.certificate.evidence import Ball, Evidence, Progress
from robml.certificate.rules import bound_rows
from robml.datasets.dataset import Dataset
from robml.datasets.encoder import Encoder
from robml.datasets.noise import add_noise
from robml.datasets.schema import plain_schema
from robml.evaluation.intervals import N_RESAMPLES
from robml.evaluation.scores import SCORES, Answers
from robml.evaluation.splitters import Rows, Split, Splitter
from robml.experiment.classes import ClassSource
from robml.experiment.config.keys import BoundOptions
from robml.experiment.execution.tasks import TaskOutput
from robml.experiment.methods import Recipe
from robml.learners.base import MetricLearner
from robml.learners.importance import column_importances
from robml.model.training import Fit, Training, train
from robml.numerics import Array
from robml.numerics.search import FaissIndex
from robml.numerics.seeds import digest, plain, rng_for, seed_for
from robml.rows import BoundRow, MatrixRow, ResampleRow, TrialRow, as_columns

MAX_MATRIX_COLUMNS = 300
# A metric that uses every column has its weights listed only up to this many.
MAX_LISTED_COLUMNS = 2000
# Leave-one-out costs as much as a search for every training row.
MAX_LEFT_OUT_ROWS = 50_000
MAX_SHARED_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class Draw:
    """The rows of one split at one noise dimension. They never depend on the method."""

    dataset: str = ""  # its hash
    seed: int = 0
    split: int = 0
    folds: int | None = None
    validation: float = 0.1
    test: float = 0.2
    stratify: bool = False
    noise_dim: int = 0
    kind: str = "isotropic"
    scale: float = 1.0
    rotate: bool = False

    def splitter(self, dataset: Dataset, repeats: int = 1) -> Splitter:
        return Splitter(
            y=dataset.y,
            groups=dataset.groups,
            times=dataset.times,
            n_fixed_test=dataset.n_fixed_test,
            seed=self.seed,
            repeats=repeats,
            folds=self.folds,
            validation=self.validation,
            test=self.test,
            stratify=self.stratify,
        )


@dataclass(frozen=True, kw_only=True)
class Parts:
    train: Rows
    validation: Rows
    test: Rows
    split: Split
    encoder: Encoder
    columns: list[str]


def draw_parts(dataset: Dataset, draw: Draw, split: Split | None = None) -> Parts:
    split = split or draw.splitter(dataset).split(draw.split)
    encoder = Encoder.fit(dataset.X, dataset.schema.features, split.train)
    X = encoder.transform(dataset.X)
    columns = [*encoder.names, *(f"noise {j}" for j in range(draw.noise_dim))]
    if draw.noise_dim or draw.rotate:
        # The folds of one repeat share their noise, as they share their rows.
        rng = rng_for("noise", draw.seed, len(dataset.y), draw.split // (draw.folds or 1), draw.noise_dim)
        X = add_noise(X, rng, draw.kind, draw.noise_dim, draw.scale, draw.rotate)
    if draw.rotate:
        columns = [f"mixed {j}" for j in range(len(columns))]
    train, validation, test = (Rows(np.ascontiguousarray(X[rows]), dataset.y[rows]) for rows in split)
    for rows in (train, validation, test):
        rows.X.flags.writeable = False  # the next method gets the same arrays
    return Parts(train=train, validation=validation, test=test, split=split, encoder=encoder, columns=columns)


@dataclass(kw_only=True)
class Shared:
    """What all trials of a plan have in common."""

    datasets: dict[str, Dataset]
    recipes: dict[str, Recipe]
    k: int = 3
    bounds: BoundOptions = field(default_factory=BoundOptions)
    scores: list[str] = field(default_factory=lambda: ["error"])
    predictions: bool = False
    search: str = "exact"
    _last: tuple[Draw, Parts] | None = field(default=None, repr=False)

    # Fits on the last draw that two methods may share, as a plain learner and its grid's strength of 0 do.
    fits: dict[str, Fit] = field(default_factory=dict, repr=False)

    def fit_key(self, recipe: Recipe, estimator: Any, k: int, parts: Parts) -> str:
        """Empty unless it is one of robml's own fits on the last draw, which no other fit could have started."""
        is_shared = self._last is not None and parts is self._last[1] and len(parts.train.y) <= MAX_SHARED_ROWS
        if not is_shared or recipe.source.version or getattr(estimator, "strength", None) != 0:
            return ""
        arguments = {
            name: float(value) if type(value) is int else value for name, value in estimator.get_params().items()
        }
        return digest(recipe.algorithm, arguments, recipe.classifier, k)

    def parts(self, draw: Draw) -> Parts:
        if self._last is None or self._last[0] != draw:
            self.fits.clear()
            self._last = None  # so that two splits are never in memory together
            self._last = draw, draw_parts(self.datasets[draw.dataset], draw)
        return self._last[1]


def fit_best(shared: Shared, recipe: Recipe, draw: Draw, parts: Parts) -> tuple[Fit, Answers | None]:
    """The candidate with the best first score on the validation rows; of those that tie, the last.

    Its `seconds` cover all candidates. Test rows play no part.
    """
    dataset = shared.datasets[draw.dataset]
    seed = seed_for("fit", draw.seed, len(dataset.y) - dataset.n_fixed_test, draw.split) % 2**31
    groups, times = (
        None if values is None else values[parts.split.train] for values in (dataset.groups, dataset.times)
    )
    training = Training(rows=parts.train, classes=dataset.classes, groups=groups, times=times)
    score = SCORES[shared.scores[0]]
    ks = recipe.ks or (shared.k,)
    best = None
    least = np.inf
    seconds = 0.0
    path: dict[str, Any] = {}

    def build(choice: dict[str, Any]) -> Any:
        estimator = recipe.build(choice, seed)
        # Other heads refit on parts of the rows, and a path is for one set of rows.
        follows = isinstance(estimator, MetricLearner) and recipe.classifier == "knn"
        return estimator.following(path) if follows else estimator

    # Backwards, so that a grid of rising strengths is followed from the strongest, which wins ties and starts afresh.
    for choice in reversed(recipe.candidates()):
        key = shared.fit_key(recipe, build(choice), ks[0], parts)
        first = shared.fits.get(key) or train(partial(build, choice), training, recipe.classifier, ks[0], shared.search)
        if key:
            shared.fits[key] = first
        seconds += first.seconds
        for k in reversed(ks):
            fit = replace(first if k == ks[0] else first.with_k(k), choice=choice | ({"k": k} if recipe.ks else {}))
            answers = fit.predictor.answers(parts.validation, [score.needs]) if len(parts.validation.y) else None
            loss = score.loss(score.function(parts.validation.y, answers)) if answers else np.inf
            if best is None or loss < least:
                best = fit, answers
                least = loss
    assert best is not None
    return replace(best[0], seconds=seconds), best[1]


def run_trial(shared: Shared, draw: Draw, recipe_key: str, with_matrix: bool) -> TaskOutput:
    dataset = shared.datasets[draw.dataset]
    recipe = shared.recipes[recipe_key]
    parts = shared.parts(draw)
    fit, validated = fit_best(shared, recipe, draw, parts)
    answers = fit.predictor.answers(parts.test, {SCORES[name].needs for name in shared.scores})
    started = time.perf_counter()
    prototypes = _prototypes(fit, parts, shared.bounds) if dataset.classes else None
    bounds = certify_fit(shared, recipe, draw, parts, fit, answers, prototypes) if shared.bounds.enabled else []
    seconds = time.perf_counter() - started
    scores = {f"test_{name}": SCORES[name].function(parts.test.y, answers) for name in shared.scores if name != "error"}
    reference = fit.predictor.reference
    if reference and fit.k and isinstance(index := reference.neighbors.index, FaissIndex):
        scores["recall"] = index.recall(fit.predictor.inputs(parts.test.X), fit.k)
    row = TrialRow(
        scores=scores,
        params=json.dumps({**recipe.arguments, **fit.choice}, sort_keys=True, default=plain),
        complexity=fit.space.complexity if fit.space else np.nan,
        rank=fit.space.rank if fit.space else None,
        converged=fit.converged,
        fit_seconds=round(fit.seconds, 5),
        warnings=" | ".join(fit.warnings),
        details=_details(fit, prototypes() if prototypes else None, dataset, parts),
    )
    if dataset.classes:
        leaves_out = reference and fit.k and len(parts.train.y) <= MAX_LEFT_OUT_ROWS
        row = replace(
            row,
            test_error=float(np.mean(answers.predictions != parts.test.y)),
            validation_error=float(np.mean(validated.predictions != parts.validation.y)) if validated else np.nan,
            train_error=float(np.mean(reference.neighbors.predict_left_out() != parts.train.y))
            if leaves_out and reference
            else np.nan,
        )
    return {
        "results": [as_columns(row)],
        "bounds": [as_columns(bound) for bound in bounds],
        "matrices": [as_columns(entry) for entry in _matrix_rows(fit, parts)] if with_matrix else [],
        "resamples": _resample_rows(draw.splitter(dataset), parts, shared.scores[0], answers),
        "columns": None if draw.rotate else column_weights(fit, parts, dataset),
        "predictions": [parts.split.test, answers.predictions] if shared.predictions else None,
        "bound_seconds": seconds,
    }


def resampled_scores(splitter: Splitter, parts: Parts, name: str, answers: Answers) -> Array:
    samples = splitter.resamples(parts.split.test, N_RESAMPLES)
    return np.array([SCORES[name].function(parts.test.y[rows], answers.take(rows)) for rows in samples])


def _resample_rows(splitter: Splitter, parts: Parts, name: str, answers: Answers) -> list[dict[str, Any]]:
    if not splitter.shares_test_rows:
        return []
    return [
        as_columns(
            ResampleRow(values=" ".join(f"{value:.6g}" for value in resampled_scores(splitter, parts, name, answers)))
        )
    ]


def _prototypes(fit: Fit, parts: Parts, options: BoundOptions) -> Callable[[], Any] | None:
    """A method that selects columns gets a PrototypeClassifier beside it."""
    if fit.offer.prototypes is not None:
        return lambda: fit.offer.prototypes
    if fit.offer.selected is None or not options.enabled or "compression" not in (options.only or ["compression"]):
        return None
    return cache(lambda: fit_prototypes(fit.offer, *parts.train, options.delta))


def certify_fit(
    shared: Shared,
    recipe: Recipe,
    draw: Draw,
    parts: Parts,
    fit: Fit,
    answers: Answers,
    prototypes: Callable[[], Any] | None = None,
) -> list[BoundRow]:
    dataset = shared.datasets[draw.dataset]
    options = shared.bounds
    # A test file may be sorted, and the bounds pair its rows in order.
    order = rng_for("test order", draw.seed).permutation(len(parts.test.y)) if dataset.n_fixed_test else slice(None)
    wants_progress = options.progressive or "progressive" in (options.only or [])
    evidence = Evidence(
        offer=fit.offer,
        space=fit.space,
        train=parts.train,
        n_classes=len(dataset.classes),
        settings=options.settings(),
        test=Rows(parts.test.X[order], parts.test.y[order]),
        test_wrong=(answers.predictions != parts.test.y)[order],
        test_groups=None if dataset.groups is None else dataset.groups[parts.split.test][order],
        k=fit.k,
        ball=_ball(parts.validation.X, options),
        caps_tried=len(recipe.tune.get("max_complexity", [None])),
        prototypes=prototypes,
        progress=partial(_progress, shared, recipe, draw) if wants_progress else None,
        grouped=dataset.groups is not None,
        sample_flaw=draw.splitter(dataset).flaw or dataset.doubt,
        training_flaw="" if dataset.is_clean else FILLED,
        holdout_flaw=REUSED if dataset.n_fixed_test and reuses(parts.test.X, parts.train.X) else "",
    )
    return bound_rows(evidence, options.only)


def _ball(held: Array, options: BoundOptions) -> Ball | None:
    if options.center == "origin":
        return Ball(np.zeros(held.shape[1]), options.radius or float(np.linalg.norm(held, axis=1).max(initial=0.0)))
    if not len(held):
        return None
    around = Ball.around(held)
    return around._replace(radius=options.radius or around.radius)


def _progress(shared: Shared, recipe: Recipe, draw: Draw) -> Progress:
    """Progressive validation on all the table's rows. Each fit encodes, scales and tunes on earlier rows only."""
    dataset = shared.datasets[draw.dataset]
    y = dataset.y[: len(dataset.y) - dataset.n_fixed_test]

    def predict(earlier: Array, block: Array) -> Array:
        n_validation = max(1, round(draw.validation * len(earlier))) if recipe.is_tuned else 0
        parts = draw_parts(dataset, draw, Split(earlier[n_validation:], earlier[:n_validation], block))
        try:
            return fit_best(shared, recipe, draw, parts)[0].predictor.answers(parts.test, []).predictions
        except ValueError:
            # Too few rows or classes so far. Any answer that only earlier rows settle keeps the bound valid.
            return np.full(len(block), np.bincount(y[earlier]).argmax())

    return progressive.validate(y, rng_for("progressive", draw.seed, len(y), draw.split), predict)


def column_weights(fit: Fit, parts: Parts, dataset: Dataset) -> dict[str, float] | None:
    """Each kept column's share of the metric, by its own name. Noise columns are listed only if some are dropped."""
    L = fit.offer.L if fit.offer.L is not None else fit.space.L if fit.space else None
    if L is None or (fit.space and fit.space.kernel):
        return None
    sources = parts.encoder.sources
    n_own = len(dataset.columns)
    n_noise = len(parts.columns) - len(sources)
    shares = np.bincount(np.append(sources, n_own + np.arange(n_noise)), column_importances(L, parts.train.X))
    names = [*dataset.columns, *parts.columns[len(sources) :]]
    kept = np.flatnonzero(shares)
    if n_noise and shares[n_own:].all():
        kept = kept[kept < n_own]
    return {names[j]: float(f"{shares[j]:.4g}") for j in kept} if len(kept) <= MAX_LISTED_COLUMNS else None


def _details(fit: Fit, prototypes: Any, dataset: Dataset, parts: Parts) -> str:
    details: dict[str, Any] = {}
    if fit.offer.selected is not None:
        details["kept"] = {parts.columns[j]: float(f"{weight:.4g}") for j, weight in fit.offer.selected.items()}
    if isinstance(choice := getattr(fit.estimator, "choice_", None), str):
        details["choice"] = choice
    if prototypes is not None:
        details["prototypes"] = {
            "columns": [parts.columns[j] for j in prototypes.columns_],
            "weights": prototypes.weights_,
            "values": prototypes.prototypes_,
            "classes": [dataset.classes[code] for code in prototypes.labels_],
        }
    return json.dumps(details, default=plain, ensure_ascii=False) if details else ""


def _matrix_rows(fit: Fit, parts: Parts) -> list[MatrixRow]:
    """The upper triangle of M, for columns of unit variance. Zeros are left out, but for the diagonal."""
    if fit.space is None or fit.space.L is None or fit.space.kernel:
        return []
    exact = getattr(fit.estimator, "get_mahalanobis_matrix", None)
    spread = parts.train.X.std(axis=0)
    M = (exact() if exact else fit.space.L.T @ fit.space.L) * np.outer(spread, spread)
    entries = np.argwhere(np.triu(M != 0) | np.eye(len(M), dtype=bool))
    return [MatrixRow(row=int(i), column=int(j), value=float(f"{M[i, j]:.4g}")) for i, j in entries]


def warm_up(shared: Shared) -> None:
    """Load or compile the kernels that the trials will call, on a table that takes no time."""
    y = np.arange(40) % 2
    X = np.random.default_rng(0).normal(size=(40, 3)) + y[:, None]
    dataset = Dataset(name="", X=X, y=y, schema=plain_schema(list("xyz"), ["a", "b"]))
    own = {recipe.algorithm: recipe.classifier for recipe in shared.recipes.values() if not recipe.source.version}
    bounds = shared.bounds.model_copy(update={"progressive": False})
    for name, classifier in ({"identity": "knn"} | own).items():
        bare = Recipe(algorithm=name, source=ClassSource("", None), arguments={}, tune={}, classifier=classifier)
        run_trial(Shared(datasets={"": dataset}, recipes={"": bare}, bounds=bounds), Draw(), "", False)
