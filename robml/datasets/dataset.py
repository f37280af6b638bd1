"""A labelled table, as read and before any split."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from robml.datasets.raw import Text
from robml.datasets.schema import TableSchema
from robml.numerics import Array


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    X: Array  # NaN where missing; a text column holds each category's place in its levels
    y: Array  # places in `classes`, or a numeric target
    schema: TableSchema
    groups: Array | None = None  # numbered from 0
    times: Array | None = None
    n_fixed_test: int = 0  # the last rows come from the `test` file
    rows: Array | None = None  # each row's place in its file, if that is not its place here
    ids: dict[str, Text] = field(default_factory=dict)
    layout: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubt: str = ""  # why its rows may not be independent

    @property
    def classes(self) -> list[str]:
        """Empty for a numeric target."""
        return self.schema.label.levels or []

    @property
    def label(self) -> str:
        return self.schema.label.name

    @property
    def columns(self) -> list[str]:
        return self.schema.columns

    @property
    def levels(self) -> list[list[str] | None]:
        return [feature.levels for feature in self.schema.features]

    @cached_property
    def hash(self) -> str:
        """Of the content, whatever the file's format."""
        digest = hashlib.sha256(json.dumps([self.X.shape, self.classes, self.columns, self.levels]).encode())
        step = max(1, (1 << 20) // self.X.shape[1])
        for start in range(0, len(self.X), step):
            digest.update(np.ascontiguousarray(self.X[start : start + step], "<f8").data)
        digest.update(self.y.astype("<i8" if self.classes else "<f8").data)
        for name, values in (("groups", self.groups), ("times", self.times), ("test", self.n_fixed_test or None)):
            if values is not None:
                digest.update(name.encode() + np.asarray(values, "<f8").tobytes())
        return digest.hexdigest()

    @property
    def shares(self) -> Array:
        return np.bincount(self.y) / len(self.y)

    @property
    def guessing_error(self) -> float:
        """Of guessing by class proportions."""
        return float(1.0 - self.shares @ self.shares)

    @property
    def majority_error(self) -> float:
        return float(1.0 - self.shares.max())

    @cached_property
    def is_clean(self) -> bool:
        """Whether there is nothing to fill in or to encode."""
        return not any(self.levels) and not np.isnan(self.X.min())

    def file_rows(self, rows: Array) -> Array:
        return rows if self.rows is None else self.rows[rows]

    def remarks(self) -> list[str]:
        return [f"note: {note}" for note in self.notes] + [f"warning: {warning}" for warning in self.warnings]
