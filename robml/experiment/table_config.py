"""The `dataset` key of a config: its shorthands, and where its file is."""

import os
from pathlib import Path
from typing import Any

from pydantic import model_validator

from robml.datasets.dataset import Dataset
from robml.datasets.options import TableOptions
from robml.datasets.table import read_table
from robml.errors import suggest
from robml.experiment.schema import as_flag, as_list, validated
from robml.shipped import shipped_tables

_LISTS = ("features", "drop", "categorical", "missing", "not_missing")


class Table(TableOptions):
    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in shipped_tables() and not Path(value).suffix:
            raise ValueError(
                f"is not a known dataset (for a file, write {{path: FILE}}); {suggest(value, shipped_tables())}"
            )
        keys = {"path": value} if isinstance(value, str | Path) else value
        if not isinstance(keys, dict):
            return keys
        lists = {key: as_list(keys[key]) for key in _LISTS if keys.get(key) is not None}
        path = {"path": str(keys["path"])} if isinstance(keys.get("path"), Path) else {}
        return {**keys, **lists, **path, "header": as_flag(keys.get("header"))}

    def read(self, folders: list[Path]) -> Dataset:
        places = [str(folder / os.path.expanduser(self.path)) for folder in folders]
        existing = [place for place in places if os.path.exists(place)]
        path = shipped_tables().get(self.path) or (existing or places)[0]
        return read_table(self.model_copy(update={"path": str(path)}))


def open_table(keys: dict[str, Any]) -> Dataset:
    return validated(Table, keys).read([Path()])
