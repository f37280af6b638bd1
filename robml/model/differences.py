"""In which columns a row differs most from a training row."""

import numpy as np

from robml.datasets.describe import spelt_cell
from robml.datasets.kinds import KINDS
from robml.datasets.schema import TableSchema
from robml.model.applying import Chunk
from robml.numerics import Array

SHOWN = 3
MAX_CELLS = 20_000_000  # of a longer table, no values are kept
EXACT_CELLS = 200_000
OTHER_LEVEL = 1.0  # in standard deviations: how far apart two categories or texts count


def kept_cells(X: Array, rows: Array) -> Array | None:
    """The training rows as they were read, in single precision if they are many."""
    size = len(rows) * X.shape[1]
    if size > MAX_CELLS:
        return None
    with np.errstate(over="ignore"):
        return X[rows].astype(X.dtype if size <= EXACT_CELLS else np.float32)


def differences(chunk: Chunk, known: Array, neighbors: Array, schema: TableSchema) -> Array:
    """For each row and each of its `neighbors` among the known rows: the columns that differ most, with both values."""
    assert chunk.cells is not None
    names, owners = schema.owners
    is_ordered = np.array([KINDS[feature.kind].is_ordered for feature in schema.features])
    firsts = np.unique(owners, return_index=True)[1]
    widths = np.bincount(owners)
    some = np.ma.masked_invalid(known[:: 1 + len(known) // 2000].astype(np.float64))
    texts = []
    with np.errstate(all="ignore"):
        deviations = some.std(axis=0).filled(1.0)
        for cells, rows in zip(chunk.cells, neighbors, strict=True):
            own = cells.astype(known.dtype)
            theirs = known[rows]
            gaps = np.where(is_ordered, np.abs(theirs - own) / deviations, OTHER_LEVEL)
            gaps[np.isnan(gaps)] = OTHER_LEVEL
            gaps[np.isclose(theirs, own, rtol=2e-7, atol=0, equal_nan=True)] = 0.0
            for values, sizes in zip(theirs, np.add.reduceat(gaps**2, firsts, axis=1) / widths, strict=True):
                parts = []
                for column in np.argsort(-sizes, kind="stable")[: min(SHOWN, np.count_nonzero(sizes))]:
                    j = firsts[column]
                    feature = schema.features[j]
                    both = f" ({spelt_cell(feature, values[j])}, not {spelt_cell(feature, cells[j])})"
                    parts.append(names[column] + ("" if feature.vector or feature.kind == "text" else both))
                texts.append("; ".join(parts))
    return np.array(texts, dtype=object)
