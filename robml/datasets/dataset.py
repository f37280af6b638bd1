"""A labelled table, as read and before any split."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from robml.datasets.kinds.base import Words
from robml.datasets.schema import TableSchema
from robml.formats.raw import Layout, Text
from robml.notices import Notices
from robml.numerics import Array
from robml.numerics.row_info import NO_INFO, RowInfo


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    X: Array  # NaN where missing; each other cell as its kind reads it
    y: Array  # places in `classes`, or a numeric target
    schema: TableSchema
    info: RowInfo = NO_INFO
    n_fixed_test: int = 0  # the last rows come from the `test` file
    rows: Array | None = None  # each row's place in its file, if that is not its place here
    ids: dict[str, Text] = field(default_factory=dict)
    words: Words = field(default_factory=dict)
    layout: Layout = field(default_factory=lambda: Layout(format="array"))
    notices: Notices = field(default_factory=Notices)

    @property
    def flaw(self) -> str:
        """Why the rows are surely not independent, which withdraws every certificate."""
        return next((notice.wording.flaw for notice in self.notices if notice.fields.get("is_sure")), "")

    @property
    def classes(self) -> list[str]:
        """The names of the classes; none for a numeric target."""
        return self.schema.label.levels or []

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    @property
    def columns(self) -> list[str]:
        return self.schema.columns

    @property
    def levels(self) -> list[list[str] | None]:
        return [feature.levels for feature in self.schema.features]

    @cached_property
    def hash(self) -> str:
        """A hash of the content, whatever the file's format."""
        digest = hashlib.sha256(json.dumps([self.X.shape, self.classes, self.columns, self.levels]).encode())
        if kinds := [
            [f.kind, f.vector] for f in self.schema.features if f.vector or f.kind not in ("number", "category")
        ]:
            digest.update(json.dumps(kinds).encode())
        step = max(1, (1 << 20) // self.X.shape[1])
        for start in range(0, len(self.X), step):
            digest.update(np.ascontiguousarray(self.X[start : start + step], "<f8").data)
        digest.update(self.y.astype("<i8" if self.classes else "<f8").data)
        for name, values in (self.info._asdict() | {"test": self.n_fixed_test or None}).items():
            if values is not None:
                digest.update(name.encode() + np.asarray(values, "<f8").tobytes())
        return digest.hexdigest()

    @property
    def majority_error(self) -> float:
        return float(1.0 - np.bincount(self.y).max() / len(self.y))

    @cached_property
    def is_clean(self) -> bool:
        """Whether there is nothing to fill in or to encode."""
        return all(feature.kind == "number" for feature in self.schema.features) and not np.isnan(self.X.min())

    def file_rows(self, rows: Array) -> Array:
        return rows if self.rows is None else self.rows[rows]
