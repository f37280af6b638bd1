"""From an `algorithm` to its class, here or on a worker that lacks the user's files."""

import contextlib
import importlib
import inspect
import pickle
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path
from types import ModuleType

import cloudpickle

from robml.errors import InputError, suggest
from robml.experiment.identity import digest, hash_of_files, package_version
from robml.learners.registry import ALGORITHMS


@dataclass(frozen=True)
class ClassRecord:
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


def record_class(cls: type) -> ClassRecord:
    module = sys.modules[cls.__module__]
    pickled = None
    if module.__name__ == "__main__" or _own_file(module):
        cloudpickle.register_pickle_by_value(module)
        # If it cannot be sent, a worker can still import it.
        with contextlib.suppress(Exception):
            pickled = cloudpickle.dumps(cls)
        cloudpickle.unregister_pickle_by_value(module)
    return ClassRecord(digest(pickled.hex()) if pickled and module.__name__ == "__main__" else _version(cls), pickled)


@cache
def restore_class(algorithm: str, record: ClassRecord) -> type:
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
