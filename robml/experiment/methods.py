"""A config's method, with its arguments checked."""

import copy
import inspect
import itertools
import math
from dataclasses import dataclass
from typing import Any

from sklearn.base import is_classifier
from sklearn.preprocessing import StandardScaler

from robml.certificate.progressive import uses_own_classifier
from robml.errors import InputError, suggest
from robml.evaluation.scores import SCORES
from robml.experiment.classes import ClassSource, import_class, restore_class, source_of
from robml.experiment.config.keys import Method
from robml.learners.predictors import fit_with_structure
from robml.numerics import Array
from robml.validation import as_flag

MAX_CANDIDATES = 10_000


class Standardized:
    """Any estimator behind a scaler. scikit-learn's Pipeline would want tags that a plain class lacks."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.scaler = StandardScaler()

    def fit(self, X: Array, y: Array, groups: Array | None = None, times: Array | None = None) -> None:
        fit_with_structure(self.estimator, self.scaler.fit_transform(X), y, groups, times)

    def __getattr__(self, name: str) -> Any:
        if name == "converged_":
            return self.estimator.converged_
        if name not in ("transform", "predict", "predict_proba"):
            raise AttributeError(name)
        method = getattr(self.estimator, name)
        return lambda X: method(self.scaler.transform(X))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that determines a method's fits. Its name does not."""

    algorithm: str
    source: ClassSource
    arguments: dict[str, Any]
    tune: dict[str, list[Any]]
    scale_first: bool = False  # for a class that has no `standardize` of its own
    needs_seed: bool = False
    classifier: str = "knn"
    ks: tuple[int, ...] = ()  # its own values of k-NN's k, if it has any

    def description(self) -> list[Any]:
        tuned = list(self.tune.items())  # the order breaks ties
        return [self.algorithm, self.source.version, self.arguments, tuned, self.scale_first, self.classifier, self.ks]

    @property
    def is_tuned(self) -> bool:
        return bool(self.tune) or len(self.ks) > 1

    def candidates(self) -> list[dict[str, Any]]:
        return [dict(zip(self.tune, values, strict=True)) for values in itertools.product(*self.tune.values())]

    def build(self, choice: dict[str, Any], seed: int) -> Any:
        seeded = {"random_state": seed} if self.needs_seed else {}
        # A copy, as an estimator may change a list that it was given.
        estimator = restore_class(self.algorithm, self.source)(**copy.deepcopy(self.arguments | choice), **seeded)
        return Standardized(estimator) if self.scale_first else estimator


def prepare_method(
    method: Method, standardize: bool, sigma_max: float | None = None, task: str = "classification"
) -> Recipe:
    cls = import_class(method.algorithm)
    parameters = inspect.signature(cls).parameters
    arguments = {**(method.model_extra or {}), **method.arguments}
    tune = dict(method.tune)
    if both := set(arguments) & set(tune):
        raise InputError(f"`{min(both)}` is both set and tuned; keep one")
    ks = []
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        if "k" not in parameters:  # then it is k-NN's
            ks = [arguments.pop("k")] if "k" in arguments else tune.pop("k", [])
        for key in [*arguments, *tune]:
            if key not in parameters:
                known = [*parameters, *(Method.model_fields if key in arguments else [])]
                raise InputError(f"unknown key `{key}` for {method.algorithm}; {suggest(key, known)}")
    if method.standardize is not None and "standardize" in parameters:
        if "standardize" in tune:
            raise InputError("`standardize` is both set and tuned; keep one")
        arguments["standardize"] = method.standardize
    if math.prod(map(len, method.tune.values())) > MAX_CANDIDATES:
        raise InputError(f"`tune` has more than the limit of {MAX_CANDIDATES:,} combinations")

    def is_free(key: str) -> bool:
        return key in parameters and key not in arguments and key not in tune

    def read(key: str, value: Any) -> Any:
        return as_flag(value) if key in parameters and isinstance(parameters[key].default, bool) else value

    if is_free("standardize"):
        arguments["standardize"] = standardize
    if sigma_max is not None and is_free("sigma_max"):
        arguments["sigma_max"] = sigma_max
    if task == "regression" and hasattr(cls, "offer"):
        if "task" not in parameters:
            raise InputError(
                f"{method.algorithm} needs classes; with `task: regression` use auto, nca, sparse or identity"
            )
        arguments.setdefault("task", task)
    weighs_raw_columns = getattr(cls, "weighs_raw_columns", False)
    if weighs_raw_columns and method.standardize and not hasattr(cls, "transform"):
        raise InputError("`standardize` has no meaning for prototypes, which weigh the raw columns themselves")
    classifier = method.classifier or ("own" if uses_own_classifier(cls) else "knn")
    if ks and classifier != "knn":
        raise InputError(f"`k` has no meaning with `classifier: {classifier}`; set `classifier: knn`")
    scales_itself = "standardize" in parameters or weighs_raw_columns
    return Recipe(
        algorithm=method.algorithm,
        source=source_of(cls),
        arguments={key: read(key, value) for key, value in arguments.items()},
        tune={key: [read(key, value) for value in values] for key, values in tune.items()},
        scale_first=not scales_itself and (standardize if method.standardize is None else method.standardize),
        needs_seed=is_free("random_state"),
        classifier=classifier,
        ks=tuple(ks),
    )


def check_recipe(recipe: Recipe, n_rows: int, widths: set[int], scores: list[str]) -> str:
    """Refuse bad arguments, and fits too large for memory, before any trial starts. Returns a warning if slow."""
    for k in recipe.ks:
        if isinstance(k, bool) or not isinstance(k, int) or not 1 <= k <= n_rows:
            raise InputError(f"`k` must be a whole number from 1 to {n_rows}, the number of training rows; got {k!r}")
    needed = {"predict" if recipe.classifier == "own" else "transform": f"`classifier: {recipe.classifier}`"}
    for name in scores:
        if SCORES[name].needs == "precisions":
            needed["transform"] = f"`scores` has {name}, which"
        elif SCORES[name].needs == "probabilities" and recipe.classifier == "own":
            needed["predict_proba"] = f"`scores` has {name}, which"
    for choice in recipe.candidates():
        try:
            estimator = recipe.build(choice, 0)
            estimator = estimator.estimator if recipe.scale_first else estimator
            if hasattr(estimator, "check_setup"):
                for width in widths:
                    estimator.check_setup(n_rows, width)
            elif hasattr(estimator, "_parameter_constraints") and hasattr(estimator, "_validate_params"):
                estimator._validate_params()
        except Exception as error:
            raise InputError(str(error)) from None
        for method, reason in needed.items():
            if not hasattr(estimator, method):
                raise InputError(f"{reason} needs `{method}`, which {recipe.algorithm} lacks")
        is_numeric = SCORES[scores[0]].task == "regression"
        if is_numeric and hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator):
            raise InputError(f"{recipe.algorithm} is a classifier, but `dataset.task` is regression")
    return estimator.slowness(n_rows, max(widths)) if hasattr(estimator, "slowness") else ""
