"""A config's method: its class, here or on a worker that lacks the user's files, and its checked arguments."""

import contextlib
import importlib
import inspect
import itertools
import math
import pickle
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from robml.errors import InputError, suggest
from robml.experiment.config.keys import Method
from robml.experiment.config.sections import as_flag
from robml.experiment.identity import digest, hash_of_files, package_version
from robml.learners.registry import ALGORITHMS


@dataclass(frozen=True)
class ClassSource:
    """What a worker needs to get the same class."""

    version: str
    pickled: bytes | None  # the user's own class, by value


def import_class(algorithm: str) -> type:
    path = ALGORITHMS[algorithm].path if algorithm in ALGORITHMS else algorithm
    module_name, _, class_name = path.replace(":", ".").rpartition(".")
    if not module_name:
        raise InputError(f"unknown algorithm {algorithm!r}; {suggest(algorithm, ALGORITHMS)} An import path works too")
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {algorithm!r}: {type(error).__name__}: {error}") from None
    if "metric_learn" in sys.modules:
        importlib.import_module("robml.learners.peers")
    found = getattr(module, class_name, None)
    if found is None:
        public = [name for name in dir(module) if name[0].isupper()]
        raise InputError(
            f"cannot import {algorithm!r}: {module_name} has no {class_name!r}; {suggest(class_name, public)}"
        )
    if not (
        inspect.isclass(found) and hasattr(found, "fit") and (hasattr(found, "transform") or hasattr(found, "predict"))
    ):
        raise InputError(f"{algorithm!r} is not an estimator: a class with `fit`, and `transform` or `predict`")
    return found


def source_of(cls: type) -> ClassSource:
    module = sys.modules[cls.__module__]
    pickled = None
    if module.__name__ == "__main__" or _own_file(module):
        cloudpickle.register_pickle_by_value(module)
        # If it cannot be sent, a worker can still import it.
        with contextlib.suppress(Exception):
            pickled = cloudpickle.dumps(cls)
        cloudpickle.unregister_pickle_by_value(module)
    return ClassSource(digest(pickled.hex()) if pickled and module.__name__ == "__main__" else _version(cls), pickled)


@cache
def restore_class(algorithm: str, record: ClassSource) -> type:
    with contextlib.suppress(InputError):
        found = import_class(algorithm)
        if _version(found) == record.version:
            return found
    if record.pickled is None:
        import_class(algorithm)
        raise InputError(f"this worker has another version of {algorithm!r}")
    found = pickle.loads(record.pickled)
    if "metric_learn" in sys.modules:
        importlib.import_module("robml.learners.peers")
    return found


def _own_file(module: ModuleType | None) -> Path | None:
    """The module's source, unless it belongs to robml, to Python or to an installed package."""
    file = getattr(module, "__file__", None)
    if module is None or not file or module.__name__.split(".")[0] == "robml" or not Path(file).is_file():
        return None
    installed = "-packages" in file or Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    return None if installed else Path(file)


def _version(cls: type) -> str:
    """An installed package's version; for the user's code, its source and that of the user's modules it uses."""
    top = cls.__module__.split(".")[0]
    if top == "robml":
        return ""
    sources: dict[str, str] = {}
    waiting: list[ModuleType | None] = [sys.modules.get(base.__module__) for base in cls.__mro__]
    while waiting:
        module = waiting.pop()
        file = _own_file(module)
        if module is not None and file is not None and module.__name__ not in sources:
            package = sys.modules[module.__name__.split(".")[0]]
            whole = getattr(package, "__file__", None) and hasattr(package, "__path__")
            sources[module.__name__] = (
                hash_of_files(Path(str(package.__file__)).parent) if whole else digest(file.read_bytes().hex())
            )
            waiting += [
                inspect.getmodule(value)
                for value in vars(module).values()
                if inspect.ismodule(value) or callable(value)
            ]
    if sources:
        return digest(sources)
    stated = getattr(sys.modules[top], "__version__", None)
    return digest(str(stated or [package_version(name) for name in packages_distributions().get(top, [])]))


MAX_CANDIDATES = 10_000


@dataclass(frozen=True)
class Recipe:
    """All that determines a method's fits. Its name does not."""

    algorithm: str
    source: ClassSource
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
        source_of(cls),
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
