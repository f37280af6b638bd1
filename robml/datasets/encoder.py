"""From one number a cell to the columns that a learner sees, as learnt from the training rows alone."""

from dataclasses import dataclass, field

import numpy as np

from robml.datasets.kinds import KINDS
from robml.datasets.kinds.base import Feature, Kind
from robml.numerics import Array


def encoded_width(features: list[Feature]) -> int:
    """The most columns that an Encoder can return."""
    return sum(KINDS[feature.kind].width(feature) for feature in features)


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """Each feature gives one block of outputs. One without a block of its own is passed on, with its gaps filled."""

    names: list[str]  # of the outputs
    sources: Array  # for each output, the feature that it comes from
    fills: Array  # for each feature, the training median; NaN if no training row had a value
    blocks: dict[int, Kind] = field(default_factory=dict)  # by feature

    @classmethod
    def fit(cls, X: Array, features: list[Feature], rows: Array) -> "Encoder":
        """Learn from the rows X[rows]."""
        blocks = {}
        names = [[feature.name] for feature in features]
        for j, feature in enumerate(features):
            kind = KINDS[feature.kind]
            if not kind.reads_numbers and (block := kind.fit(feature, X[rows, j])):
                blocks[j] = block
                names[j] = block.names(feature)
        return cls(
            names=[name for block_names in names for name in block_names],
            sources=np.repeat(np.arange(len(features)), list(map(len, names))),
            fills=_medians(X, rows),
            blocks=blocks,
        )

    def transform(self, X: Array) -> Array:
        """The encoded rows: X itself, if there is nothing to do."""
        encoded = X
        is_empty = np.isnan(self.fills)
        if is_empty.any() or (X.size and np.isnan(X.min())):
            encoded = np.where(np.isnan(X), self.fills.astype(X.dtype), X)
            encoded[:, is_empty] = 0.0
        if self.blocks:
            encoded = np.take(encoded, self.sources, axis=1)
        for j, block in self.blocks.items():
            start, stop = np.searchsorted(self.sources, [j, j + 1])
            encoded[:, start:stop] = block.encode(X[:, j])
        return encoded


def _medians(X: Array, rows: Array) -> Array:
    medians = np.empty(X.shape[1])
    step = max(1, (1 << 22) // len(rows))
    for start in range(0, X.shape[1], step):
        ordered = np.sort(X[:, start : start + step][rows], axis=0)  # NaN sorts last
        count = (~np.isnan(ordered)).sum(axis=0)
        columns = np.arange(ordered.shape[1])
        medians[start : start + step] = ordered[(count - 1) // 2, columns] / 2 + ordered[count // 2, columns] / 2
    return medians
