"""A results folder, opened for reading."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from robml.errors import InputError
from robml.folder import MANIFEST, read_manifest
from robml.text import from_spreadsheet

# Read as written, so that a method named "NA" or "007" stays what it is.
TEXT_COLUMNS = ("dataset", "convention", "method", "method_a", "method_b", "reason", "warnings", "note", "details")
TRIAL_COLUMNS = [
    "dataset",
    "noise_dim",
    "split",
    "method",
    "status",
    "test_error",
    "complexity",
    "converged",
    "warnings",
]


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        self.study: str | None = self.manifest.get("study")
        for key in ["config", "tables"] + ([] if self.study else ["data", "methods", "conventions"]):
            if key not in self.manifest:
                raise InputError(f"{folder / MANIFEST} is damaged: it lacks {key!r}")
        self.config: dict[str, Any] = self.manifest["config"]
        self.methods: list[str] = self.manifest.get("methods", [])
        self.data: dict[str, dict[str, Any]] = {table["name"]: table for table in self.manifest.get("data", [])}

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        path = self.folder / f"{name}.csv"
        try:
            names = columns or list(pd.read_csv(path, nrows=0).columns)
            text = [name for name in names if name in TEXT_COLUMNS]
            blanks = {name: [""] for name in names if name not in text}
            table = pd.read_csv(
                path, usecols=columns, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=blanks
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
        for name in text:
            guarded = {cell: bare for cell in table[name].unique() if (bare := from_spreadsheet(str(cell))) != cell}
            table[name] = table[name].replace(guarded) if guarded else table[name]
        return table

    @property
    def panel(self) -> list[str]:
        """The columns within which methods are compared."""
        return ["dataset", "convention"] if self.config.get("conventions") else ["dataset"]

    @cached_property
    def trials(self) -> pd.DataFrame:
        trials = self.table("results", TRIAL_COLUMNS + self.panel[1:])
        strange = set(trials["dataset"]) - set(self.data) or set(trials["method"]) - set(self.methods)
        if strange or not pd.api.types.is_numeric_dtype(trials["test_error"]):
            raise InputError(f"{self.folder / 'results.csv'} does not match {MANIFEST}; run its config again")
        return trials.assign(test_error=trials["test_error"].where(trials["status"] == "ok"))

    @cached_property
    def bounds(self) -> pd.DataFrame:
        return self.table("bounds", ["dataset", "noise_dim", "method", "bound", "log10_value", "trivial", "status"])

    def overlap(self, dataset: str) -> float:
        return self.data[dataset]["n_test"] / self.data[dataset]["n_train"]
