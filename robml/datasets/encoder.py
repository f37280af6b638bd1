"""From one number a cell to the columns that a learner sees, as learnt from the training rows alone."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from robml.datasets.dataset import Dataset
from robml.datasets.kinds import KINDS
from robml.datasets.kinds.base import Cells, Feature, Kind, Words
from robml.datasets.kinds.category import Category
from robml.datasets.schema import TableSchema
from robml.numerics import Array
from robml.numerics.column_scaling import Blocks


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
    def fit(cls, dataset: Dataset, rows: Array) -> "Encoder":
        """Learn from those rows of the table."""
        blocks = {}
        names = [[feature.name] for feature in dataset.schema.features]
        for j, feature in enumerate(dataset.schema.features):
            kind = KINDS[feature.kind]
            if (feature.has_gaps or not kind.reads_numbers) and (block := kind.fit(feature, _cells(dataset, rows, j))):
                blocks[j] = block
                names[j] = block.names(feature)
        return cls(
            names=[name for block_names in names for name in block_names],
            sources=np.repeat(np.arange(len(names)), list(map(len, names))),
            fills=_medians(dataset.X, rows),
            blocks=blocks,
        )

    def outputs_of(self, feature: int) -> slice:
        return slice(*np.searchsorted(self.sources, [feature, feature + 1]))

    def transform(self, X: Array, words: Words | None = None) -> Array:
        """The encoded rows: X itself, if there is nothing to do."""
        encoded = X
        is_empty = np.isnan(self.fills)
        if is_empty.any() or (X.size and np.isnan(X.min())):
            encoded = np.where(np.isnan(X), self.fills.astype(X.dtype), X)
            encoded[:, is_empty] = 0.0
        if self.blocks:
            encoded = np.take(encoded, self.sources, axis=1)
        for j, block in self.blocks.items():
            encoded[:, self.outputs_of(j)] = block.encode(
                _strings(X[:, j], words or {}) if block.reads_words else X[:, j]
            )
        return encoded

    def transform_own(self, dataset: Dataset, rows: Array) -> Array:
        """Encode the table that it was fitted on. What comes from the target is out of fold for the training `rows`."""
        encoded = self.transform(dataset.X, dataset.words)
        for j, block in self.blocks.items():
            if not block.reads_words and (outputs := block.encode_training(_cells(dataset, rows, j))) is not None:
                encoded[rows, self.outputs_of(j)] = outputs
        return encoded

    def beyond(self, X: Array, words: Words | None) -> Array:
        """For each row, two sums of squares of what its outputs hide: over its categories, and over all blocks."""
        squares = np.zeros((len(X), 2))
        for j, block in self.blocks.items() if len(X) else []:
            found = block.beyond(_strings(X[:, j], words or {}) if block.reads_words else X[:, j])
            if found is not None:
                squares += np.outer(found**2, [isinstance(block, Category), 1])
        return squares

    def equal_scales(self, X: Array, schema: TableSchema) -> tuple[Array, Array]:
        """A centre and a factor for each output, under which each of the table's own columns has a variance of 1."""
        X = X[:: 1 + len(X) // 100_000].astype(np.float64)
        center = (X / len(X)).sum(axis=0)
        peaks = np.maximum(np.abs(X - center).max(axis=0), 1e-300)
        deviations = np.where(peaks > 1e-12 * np.abs(center), peaks * ((X - center) / peaks).std(axis=0), 0.0)
        blocks = self.layout(schema.features)
        scales = deviations if blocks is None else blocks.scales(deviations)
        factors = np.divide(1.0, scales, out=np.zeros(len(scales)), where=deviations > 0)
        owners = schema.owners[1][self.sources]
        variances = np.bincount(owners, (factors * deviations) ** 2)[owners]
        return center, factors / np.sqrt(np.where(variances > 0, variances, 1.0))

    def layout(self, features: list[Feature]) -> Blocks | None:
        """Which outputs are scaled together; None if each is a number."""
        parts = []
        for vector, run in itertools.groupby(enumerate(features), lambda item: item[1].vector):
            members = list(run)
            if vector:
                parts.append(("component", len(members)))
                continue
            for j, feature in members:
                parts += self.blocks[j].parts(feature) if j in self.blocks else [("number", 1)]
        return Blocks.of(parts) if any(role != "number" for role, _ in parts) else None


def _cells(dataset: Dataset, rows: Array, feature: int) -> Cells:
    values = dataset.X[rows, feature]
    if KINDS[dataset.schema.features[feature].kind].reads_words:
        values = _strings(values, dataset.words)
    return Cells(values, dataset.y[rows] if dataset.schema.label.name else None, dataset.info.take(rows))


def _strings(values: Array, words: Words) -> Array:
    return np.array([words.get(value, "") for value in values.tolist()], dtype=object)


def _medians(X: Array, rows: Array) -> Array:
    medians = np.empty(X.shape[1])
    step = max(1, (1 << 22) // len(rows))
    for start in range(0, X.shape[1], step):
        ordered = np.sort(X[:, start : start + step][rows], axis=0)  # NaN sorts last
        count = (~np.isnan(ordered)).sum(axis=0)
        columns = np.arange(ordered.shape[1])
        medians[start : start + step] = ordered[(count - 1) // 2, columns] / 2 + ordered[count // 2, columns] / 2
    return medians
