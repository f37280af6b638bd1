"""A labelled table, as read and before any split."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from robml.numerics import Array


@dataclass(frozen=True)
class Dataset:
    name: str
    X: Array  # NaN where missing; a text column holds each category's place in its levels
    codes: Array
    classes: list[str]
    label: str
    columns: list[str]
    levels: list[list[str] | None]
    layout: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def hash(self) -> str:
        """Of the content, whatever the file's format."""
        digest = hashlib.sha256(json.dumps([self.X.shape, self.classes, self.columns, self.levels]).encode())
        digest.update(np.ascontiguousarray(self.X, "<f8").tobytes())
        digest.update(self.codes.astype("<i8").tobytes())
        return digest.hexdigest()

    @property
    def shares(self) -> Array:
        return np.bincount(self.codes) / len(self.codes)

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
        return not any(self.levels) and not np.isnan(self.X).any()

    def remarks(self) -> list[str]:
        return [f"note: {note}" for note in self.notes] + [f"warning: {warning}" for warning in self.warnings]
