"""Table keys as users write them: shorthands, DataFrames in place of files, and relative paths."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import model_validator

from robml.bundled import bundled_tables
from robml.datasets.dataset import Dataset
from robml.datasets.reading import read_dataset
from robml.errors import suggest
from robml.formats.frames import in_memory
from robml.formats.options import TableOptions
from robml.validation import as_flag, as_list, validated

_LISTS = ("features", "drop", "categorical", "text", "dates", "missing", "not_missing", "arrays")
_FILES = {"path": "table", "test": "test table", "labels": "labels"}


class TableKeys(TableOptions):
    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in bundled_tables() and not Path(value).suffix:
            raise ValueError(
                f"is not a known dataset (for a file, write {{path: FILE}}); {suggest(value, bundled_tables())}"
            )
        if isinstance(value, str | Path) or (in_memory(value) and not isinstance(value, dict | list)):
            value = {"path": value}
        if not isinstance(value, dict):
            return value
        if "frames" in value:
            raise ValueError("has the unknown key `frames`")
        keys = dict(value)
        frames = {}
        for key, name in _FILES.items():
            if in_memory(keys.get(key)):
                is_list = key == "labels" and isinstance(keys[key], list)
                frames[name] = np.array(keys[key], dtype=object) if is_list else keys[key]
                keys[key] = name
            elif isinstance(keys.get(key), os.PathLike):
                keys[key] = os.fspath(keys[key])
        keys |= {key: as_list(keys[key]) for key in _LISTS if keys.get(key) is not None}
        keys |= {key: as_flag(keys[key]) for key in ("header", "transpose") if key in keys}
        return keys | {"frames": frames}

    def resolved(self, folders: list[Path]) -> TableOptions:
        """The same keys, with each file looked for in `folders`, in order."""
        found = {}
        for key in _FILES:
            name = getattr(self, key)
            if name is not None and name not in self.frames:
                places = [str(folder / os.path.expanduser(name)) for folder in folders]
                existing = [place for place in places if os.path.exists(place)]
                found[key] = str(bundled_tables().get(name) or (existing or places)[0])
        return self.model_copy(update=found)

    def read(self, folders: list[Path]) -> Dataset:
        return read_dataset(self.resolved(folders))


def table_options(keys: dict[str, Any]) -> TableOptions:
    return validated(TableKeys, keys).resolved([Path()])


def open_table(keys: dict[str, Any]) -> Dataset:
    return read_dataset(table_options(keys))
