"""Filling missing cells and encoding text, as learnt from the training rows alone."""

from dataclasses import dataclass

import numpy as np

from robml.datasets.columns import Feature
from robml.datasets.screening import MAX_LEVELS
from robml.numerics import Array


def encoded_width(features: list[Feature]) -> int:
    """The most columns that an Encoder can return."""
    return sum(min(len(feature.levels), MAX_LEVELS) if feature.levels else 1 for feature in features)


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """A missing number becomes the training median, and a missing category the commonest one.

    A text column becomes one column for each of its commonest categories. Any other category is all zeros.
    """

    names: list[str]  # of the outputs
    sources: Array  # for each output, the feature that it comes from
    levels: Array  # for each output, the category that it marks; NaN for a number
    fills: Array  # for each feature; NaN if no training row had a value

    @classmethod
    def fit(cls, X: Array, features: list[Feature], rows: Array) -> "Encoder":
        """Learn from the rows X[rows]."""
        names = []
        sources = []
        levels = []
        fills = _medians(X, rows)
        for j, feature in enumerate(features):
            kept = [np.nan]
            if feature.levels is not None and not np.isnan(fills[j]):
                seen = X[rows, j]
                found, first, counts = np.unique(seen[seen >= 0], return_index=True, return_counts=True)
                kept = found[np.lexsort((first, -counts))][:MAX_LEVELS].tolist()
                fills[j] = kept[0]
                names += [f"{feature.name}={feature.levels[int(level)]}" for level in kept]
            else:
                names.append(feature.name)
            sources += [j] * len(kept)
            levels += kept
        return cls(names=names, sources=np.array(sources), levels=np.array(levels), fills=fills)

    def transform(self, X: Array) -> Array:
        """X itself, if there is nothing to do."""
        is_category = ~np.isnan(self.levels)
        unseen = np.isnan(self.fills)
        if unseen.any() or (X.size and np.isnan(X.min())):
            X = np.where(np.isnan(X), self.fills.astype(X.dtype), X)
            X[:, unseen] = 0.0
        if is_category.any():
            X = np.take(X, self.sources, axis=1)
            X[:, is_category] = X[:, is_category] == self.levels[is_category]
        return X


def _medians(X: Array, rows: Array) -> Array:
    medians = np.empty(X.shape[1])
    step = max(1, (1 << 22) // len(rows))
    for start in range(0, X.shape[1], step):
        ordered = np.sort(X[:, start : start + step][rows], axis=0)  # NaN sorts last
        count = (~np.isnan(ordered)).sum(axis=0)
        columns = np.arange(ordered.shape[1])
        medians[start : start + step] = ordered[(count - 1) // 2, columns] / 2 + ordered[count // 2, columns] / 2
    return medians
