"""Filling missing cells and encoding text, from the training rows alone."""

import numpy as np

from robml.datasets.dataset import Dataset
from robml.numerics import Array

MAX_LEVELS = 100


def encoded_width(dataset: Dataset) -> int:
    """The most columns that `encode` can return."""
    return sum(min(len(levels), MAX_LEVELS) if levels else 1 for levels in dataset.levels)


def encode(dataset: Dataset, train: Array) -> tuple[Array, list[str]]:
    """All rows as numbers, and the columns' names.

    A missing number becomes the training median, and a missing category the commonest one. A category that
    no training row has is all zeros.
    """
    if dataset.is_clean:
        return dataset.X, dataset.columns
    parts = []
    names = []
    for values, name, levels in zip(dataset.X.T, dataset.columns, dataset.levels, strict=True):
        seen = values[train][~np.isnan(values[train])]
        if not seen.size:
            parts.append(np.zeros((len(values), 1)))
            names.append(name)
        elif levels is None:
            parts.append(np.where(np.isnan(values), np.median(seen), values)[:, None])
            names.append(name)
        else:
            found, first, counts = np.unique(seen, return_index=True, return_counts=True)
            kept = found[np.lexsort((first, -counts))][:MAX_LEVELS]
            parts.append((np.where(np.isnan(values), kept[0], values)[:, None] == kept).astype(float))
            names += [f"{name}={levels[int(level)]}" for level in kept]
    return np.hstack(parts), names
