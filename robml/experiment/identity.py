"""Hashes: of the code, of a task's description, and for seeds."""

import hashlib
import json
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

import robml
from robml.errors import InputError

# These only show results, so editing them keeps stored trials valid.
_PRESENTATION = ("report", "cli")
_NUMERIC_PACKAGES = ("numpy", "scipy", "scikit-learn", "numba")


def plain(value: Any) -> Any:
    """What JSON stores for values that it does not know."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise InputError(f"a config can hold only numbers, text, lists and mappings; got a {type(value).__name__}")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()


def seed_for(*parts: Any) -> int:
    return int(digest(*parts)[:16], 16)


def rng_for(*parts: Any) -> np.random.Generator:
    return np.random.default_rng(seed_for(*parts))


def package_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def versions() -> dict[str, str | None]:
    others = (*_NUMERIC_PACKAGES, "pandas", "matplotlib", "metric-learn")
    return {"robml": robml.__version__, **{name: package_version(name) for name in others}}


def hash_of_files(root: Path, skip: tuple[str, ...] = ()) -> str:
    files = {path.relative_to(root).as_posix(): path for path in root.rglob("*.py")}
    return digest(
        {
            name: hashlib.sha256(path.read_bytes()).hexdigest()
            for name, path in files.items()
            if not name.startswith(skip)
        }
    )


@cache
def code_version() -> str:
    """Changes with any edit to the code that computes trials, and with the numeric packages."""
    source = hash_of_files(Path(robml.__file__).parent, _PRESENTATION)
    return digest(robml.__version__, source, [package_version(name) for name in _NUMERIC_PACKAGES])
