"""A config's method, checked and ready to build estimators from."""

import inspect
import itertools
import math
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from robml.errors import InputError, suggest
from robml.experiment.classes import ClassRecord, import_class, record_class, restore_class
from robml.experiment.config import Method
from robml.experiment.schema import as_flag

MAX_CANDIDATES = 10_000


@dataclass(frozen=True)
class Recipe:
    """All that determines a method's fits. Its name does not."""

    algorithm: str
    source: ClassRecord
    arguments: dict[str, Any]
    tune: dict[str, list[Any]]
    scale_first: bool  # for a class that has no `standardize` of its own
    needs_seed: bool
    classifier: str

    def description(self) -> list[Any]:
        tuned = list(self.tune.items())  # the order breaks ties
        return [self.algorithm, self.source.version, self.arguments, tuned, self.scale_first, self.classifier]

    def candidates(self) -> list[dict[str, Any]]:
        return [dict(zip(self.tune, values, strict=True)) for values in itertools.product(*self.tune.values())]

    def build(self, choice: dict[str, Any], seed: int) -> Any:
        seeded = {"random_state": seed} if self.needs_seed else {}
        estimator = restore_class(self.algorithm, self.source)(**self.arguments, **choice, **seeded)
        return make_pipeline(StandardScaler(), estimator) if self.scale_first else estimator


def prepare_method(method: Method, standardize: bool, sigma_max: float | None = None) -> Recipe:
    cls = import_class(method.algorithm)
    parameters = inspect.signature(cls).parameters
    arguments = {**(method.model_extra or {}), **method.arguments}
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in [*arguments, *method.tune]:
            if key not in parameters:
                known = [*parameters, *(Method.model_fields if key in arguments else [])]
                raise InputError(f"unknown key `{key}` for {method.algorithm}; {suggest(key, known)}")
    if method.standardize is not None and "standardize" in parameters:
        arguments["standardize"] = method.standardize
    if both := set(arguments) & set(method.tune):
        raise InputError(f"`{min(both)}` is both set and tuned; keep one")
    if math.prod(map(len, method.tune.values())) > MAX_CANDIDATES:
        raise InputError(f"`tune` has more than the limit of {MAX_CANDIDATES:,} combinations")

    def is_free(key: str) -> bool:
        return key in parameters and key not in arguments and key not in method.tune

    def read(key: str, value: Any) -> Any:
        return as_flag(value) if key in parameters and isinstance(parameters[key].default, bool) else value

    if is_free("standardize"):
        arguments["standardize"] = standardize
    if sigma_max is not None and is_free("sigma_max"):
        arguments["sigma_max"] = sigma_max
    # The compression bound is about raw columns, and pays for their scales itself.
    unscaled = "standardize" in parameters or cls.__name__ == "PrototypeClassifier"
    if unscaled and method.standardize and "standardize" not in parameters:
        raise InputError("`standardize` has no meaning for prototypes, which weigh the raw columns themselves")
    return Recipe(
        method.algorithm,
        record_class(cls),
        {key: read(key, value) for key, value in arguments.items()},
        {key: [read(key, value) for value in values] for key, values in method.tune.items()},
        not unscaled and (standardize if method.standardize is None else method.standardize),
        is_free("random_state"),
        method.classifier or ("knn" if hasattr(cls, "transform") else "own"),
    )


def check_recipe(recipe: Recipe, n_rows: int, widths: set[int]) -> None:
    """Refuse bad arguments, and fits too large for memory, before any trial starts."""
    needed = "transform" if recipe.classifier == "knn" else "predict"
    for choice in recipe.candidates():
        try:
            estimator = recipe.build(choice, 0)
            estimator = estimator[-1] if recipe.scale_first else estimator
            if hasattr(estimator, "check_setup"):
                for width in widths:
                    estimator.check_setup(n_rows, width)
            elif hasattr(estimator, "_parameter_constraints") and hasattr(estimator, "_validate_params"):
                estimator._validate_params()
        except Exception as error:
            raise InputError(str(error)) from None
        if not hasattr(estimator, needed):
            raise InputError(f"`classifier: {recipe.classifier}` needs `{needed}`, which {recipe.algorithm} lacks")
