"""A later table, read by a model's schema a chunk at a time, with a count of all that was unlike the training rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from robml.datasets.encoder import Encoder
from robml.datasets.kinds import KINDS
from robml.datasets.labels import with_labels
from robml.datasets.schema import UNKNOWN_CLASS, TableSchema
from robml.errors import InputError, listed, naming
from robml.formats import read_chunks, read_raw
from robml.formats.options import NameOrPosition, TableOptions
from robml.formats.raw import RawTable, Text
from robml.numerics import Array

FAR = 3.0  # standard deviations beyond the training rows' range


class Extent(NamedTuple):
    """For each feature, the limits past which a value is far from the training rows."""

    low: Array
    high: Array

    @classmethod
    def of(cls, X: Array, rows: Array, schema: TableSchema) -> "Extent":
        low = np.full(X.shape[1], -np.inf)
        high = np.full(X.shape[1], np.inf)
        for j, feature in enumerate(schema.features):
            values = X[rows, j].astype(np.float64)
            values = values[~np.isnan(values)]
            if KINDS[feature.kind].is_ordered and values.size:
                with np.errstate(over="ignore"):
                    margin = FAR * values.std() + 1e-6 * np.abs(values).max()
                low[j] = values.min() - margin
                high[j] = values.max() + margin
        return cls(low, high)


class Chunk(NamedTuple):
    X: Array  # encoded
    y: Array | None  # NaN where a row has no label
    ids: dict[str, Text]
    table: RawTable


@dataclass
class Oddities:
    """Counts by column, over the whole table."""

    n_rows: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    far: Counter[str] = field(default_factory=Counter)
    new_classes: Counter[str] = field(default_factory=Counter)
    layout: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        notes = list(self.layout)
        if self.missing:
            notes.append(f"{self.missing.total()} missing cells are filled as in training: {_counted(self.missing)}")
        if self.unseen:
            notes.append(
                f"{self.unseen.total()} cells hold an unseen category, and count as none of the known ones: "
                + _counted(self.unseen)
            )
        return notes

    def warnings(self) -> list[str]:
        warnings = []
        if self.far:
            warnings.append(
                f"values lie far outside the training rows in {_counted(self.far)}; check the units. "
                "The certificate does not apply to such rows"
            )
        if self.new_classes:
            warnings.append(
                f"the model does not know the class {_counted(self.new_classes)}; those rows count as errors"
            )
        return warnings


def _counted(counts: Counter[str]) -> str:
    return listed((f"{name!r} ({count})" for name, count in counts.most_common()), 5)


def apply_schema(
    options: TableOptions,
    schema: TableSchema,
    encoder: Encoder,
    extent: Extent,
    findings: Oddities,
    also_text: list[NameOrPosition] | None = None,
) -> Iterator[Chunk]:
    for key in ("features", "drop", "categorical", "group", "time", "test"):
        if getattr(options, key):
            raise InputError(f"`{key}` has no meaning here: the model fixes how each column is read")
    request = schema.request(options, also_text)
    names = np.array(schema.columns, dtype=object)
    with naming(options.path):
        for table in read_chunks(request) if options.labels is None else [with_labels(read_raw(request), options)]:
            X = schema.read_features(table, options)
            try:
                labels = schema.read_labels(table, options) if schema.label.name else None
            except InputError as error:
                labels = None
                findings.layout = [*table.notes, f"the labels are not used: {error}"]
            findings.n_rows += len(X)
            findings.layout = findings.layout or table.notes
            for counts, found in (
                (findings.missing, np.isnan(X)),
                (findings.far, (extent.low > X) | (extent.high < X)),
            ):
                sums = found.sum(axis=0)
                counts.update(dict(zip(names[sums > 0], sums[sums > 0].tolist(), strict=True)))
            for j, block in encoder.blocks.items():
                if count := block.count_unseen(X[:, j]):
                    findings.unseen[names[j]] += count
            if labels and schema.label.levels:
                findings.new_classes.update(labels[1].take(labels[0] == UNKNOWN_CLASS).strings())
            yield Chunk(
                X=encoder.transform(X), y=labels[0] if labels else None, ids=schema.read_ids(table), table=table
            )


Findings = Oddities  # its released name
