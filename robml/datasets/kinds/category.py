"""A column of categories, read as places among its levels and encoded one-hot."""

import unicodedata
from dataclasses import dataclass

import numpy as np

from robml.datasets.kinds.base import Column, Feature, Kind
from robml.errors import listed
from robml.formats.cells import same_name
from robml.numerics import Array

UNSEEN = -1.0  # the code of a category that the first table lacked
MAX_LEVELS = 100  # that are encoded


@dataclass(frozen=True, kw_only=True)
class Category(Kind):
    """One output for each of the commonest categories. Any other is all zeros, and a missing one is the commonest."""

    codes: Array  # that the outputs mark, the commonest first

    @classmethod
    def infer(cls, column: Column) -> Feature:
        levels = list(dict.fromkeys(unicodedata.normalize("NFC", cell) for cell in column.counts))
        return column.feature(kind="category", levels=levels, literal=column.literal)

    @classmethod
    def read(cls, feature: Feature, column: Column) -> Array:
        exact = {level: place for place, level in enumerate(feature.levels or [])}
        alike = {same_name(level): place for level, place in reversed(exact.items())}
        if column.position not in column.table.texts:
            # A column that happens to be all digits may have lost its zeros to a format with types.
            alike = {same_name(level.lstrip("0") or "0"): place for level, place in exact.items()} | alike
        return column.mapped(lambda cell: exact.get(cell, alike.get(same_name(cell), UNSEEN)))

    @classmethod
    def fit(cls, feature: Feature, values: Array) -> "Category | None":
        found, first, counts = np.unique(values[values >= 0], return_index=True, return_counts=True)
        if not found.size:
            return None
        return cls(codes=found[np.lexsort((first, -counts))][:MAX_LEVELS])

    @classmethod
    def width(cls, feature: Feature) -> int:
        return min(len(feature.levels or []), MAX_LEVELS)

    @classmethod
    def describe(cls, feature: Feature) -> str:
        levels = feature.levels or []
        return f"text, {len(levels)} values: {listed((level[:20] for level in levels), 4)}"

    def names(self, feature: Feature) -> list[str]:
        assert feature.levels is not None
        return [f"{feature.name}={feature.levels[int(code)]}" for code in self.codes]

    def encode(self, values: Array) -> Array:
        return np.where(np.isnan(values), self.codes[0], values)[:, None] == self.codes

    def count_unseen(self, values: Array) -> int:
        return int(np.sum(~np.isin(values, self.codes) & ~np.isnan(values)))
