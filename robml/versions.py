"""The installed robml: its bundled configs and tables, and the version that decides whether a stored trial is stale."""

import hashlib
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import robml
from robml.numerics.seeds import digest

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent


def bundled_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / "configs").glob("*.yaml"))}


def bundled_tables() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / "data").glob("*.csv"))}


# These only show results, so editing them keeps stored trials valid.
_PRESENTATION = ("report/", "cli/")
_NUMERIC_PACKAGES = ("numpy", "scipy", "scikit-learn", "numba", "pandas")


@cache
def package_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def versions() -> dict[str, str | None]:
    others = (*_NUMERIC_PACKAGES, "pyarrow", "matplotlib", "metric-learn")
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
