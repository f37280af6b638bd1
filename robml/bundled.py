"""The configs and tables that come with robml, in a wheel or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent


def bundled_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / "configs").glob("*.yaml"))}


def bundled_tables() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / "data").glob("*.csv"))}
