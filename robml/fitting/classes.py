"""A method's class: importing it, knowing when its code has changed, and sending it to a worker that lacks it."""

import ast
import contextlib
import importlib
import importlib.machinery
import inspect
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path
from types import ModuleType

from robml.errors import InputError, suggest
from robml.learners.registry import ALGORITHMS
from robml.numerics.seeds import digest
from robml.versions import hash_of_files, package_version

# The classes of estimators that were given as objects, which no import may find, by a name of their own.
GIVEN_CLASSES: dict[str, type] = {}


@contextlib.contextmanager
def looking_in(folders: list[Path]) -> Iterator[list[str]]:
    """Find the user's modules in these folders for a while, and yield the whole search path."""
    # Last, so that a user's file cannot hide an installed package.
    added = [path for path in dict.fromkeys(str(folder.resolve()) for folder in folders) if path not in sys.path]
    known = set(sys.modules)
    sys.path += added
    importlib.invalidate_caches()
    try:
        yield [path for path in sys.path if path]
    finally:
        sys.path[:] = [path for path in sys.path if path not in added]
        # The next config may have another module of the same name, or an edited one.
        for name in set(sys.modules) - known:
            file = _own_file(sys.modules[name])
            if file and any(file.is_relative_to(path) for path in added):
                del sys.modules[name]


@dataclass(frozen=True)
class ClassSource:
    """What a worker needs to get the same class."""

    version: str
    pickled: bytes | None  # the user's own class, by value


def import_class(algorithm: str) -> type:
    if algorithm in GIVEN_CLASSES:
        return GIVEN_CLASSES[algorithm]
    path = ALGORITHMS[algorithm].path if algorithm in ALGORITHMS else algorithm
    module_name, _, class_name = path.replace(":", ".").rpartition(".")
    if not module_name:
        raise InputError(f"unknown algorithm {algorithm!r}; {suggest(algorithm, ALGORITHMS)} An import path works too")
    if not path.startswith("robml."):
        importlib.import_module("robml.learners.peers")  # so that metric-learn works, wherever the method imports it
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {algorithm!r}: {type(error).__name__}: {error}") from None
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
        import cloudpickle

        cloudpickle.register_pickle_by_value(module)
        # If it cannot be sent, a worker can still import it.
        with contextlib.suppress(Exception):
            pickled = cloudpickle.dumps(cls)
        cloudpickle.unregister_pickle_by_value(module)
    return ClassSource(digest(pickled.hex()) if pickled and module.__name__ == "__main__" else _version(cls), pickled)


@cache
def restore_class(algorithm: str, source: ClassSource) -> type:
    if algorithm in GIVEN_CLASSES:
        return GIVEN_CLASSES[algorithm]
    with contextlib.suppress(InputError):
        found = import_class(algorithm)
        if _version(found) == source.version:
            return found
    if source.pickled is None:
        import_class(algorithm)
        raise InputError(f"this worker has another version of {algorithm!r}")
    return pickle.loads(source.pickled)


def _own_file(module: ModuleType | None) -> Path | None:
    """The module's source, unless it belongs to robml, to Python or to an installed package."""
    file = getattr(module, "__file__", None)
    if module is None or not file or module.__name__.split(".")[0] == "robml" or not Path(file).is_file():
        return None
    return None if _is_installed(file) else Path(file)


def _is_installed(file: str) -> bool:
    return bool({"site-packages", "dist-packages"} & set(Path(file).parts)) or Path(file).is_relative_to(
        sysconfig.get_path("stdlib")
    )


def _version(cls: type) -> str:
    """An installed package's version; for the user's code, its source and that of all their modules that it imports."""
    top = cls.__module__.split(".")[0]
    if top == "robml":
        return ""
    sources: dict[str, str] = {}
    waiting = [base.__module__.split(".")[0] for base in cls.__mro__]
    seen = {"robml", "__main__", *sys.builtin_module_names}
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        spec = getattr(sys.modules.get(name), "__spec__", None) or importlib.machinery.PathFinder.find_spec(name)
        folders = list(spec.submodule_search_locations or []) if spec else []
        places = folders or ([spec.origin] if spec and spec.has_location and spec.origin else [])
        for place in (Path(place) for place in places if not _is_installed(place)):
            files = sorted(place.rglob("*.py")) if folders else [place]
            sources[name] = digest(sources.get(name), hash_of_files(place) if folders else place.read_bytes().hex())
            waiting += [imported for file in files for imported in _imports(file)]
    if sources:
        return digest(sources)
    stated = getattr(sys.modules.get(top), "__version__", None)
    return digest(str(stated or [package_version(name) for name in packages_distributions().get(top, [])]))


def _imports(file: Path) -> Iterator[str]:
    """The top-level names that a file imports anywhere, inside a function too."""
    with contextlib.suppress(SyntaxError, ValueError, OSError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.split(".")[0]
            elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func) and node.args:
                name = getattr(node.args[0], "value", None)
                yield from [name.split(".")[0]] if isinstance(name, str) and name[:1].isalpha() else []
