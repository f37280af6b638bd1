"""Step 2: from a pair of records to numbers. A blank on either side gives a gap, and never agreement."""

import numpy as np

from robml.datasets.kinds import KINDS
from robml.linkage.records import Records
from robml.linkage.tokens import Tokenized, Tokens
from robml.numerics import Array

WHOLE_COSINE = 3  # the place of `whole_cosines` among the comparisons


def compare(records: Records, tokens: Tokenized, pairs: Array) -> Array:
    """The comparisons of the whole records, and then of each field as its kind says."""
    columns = [overlaps(view, pairs) for view in tokens.whole]
    columns[1] = np.nan_to_num(columns[1])  # an empty record is like no other
    for j, feature in enumerate(records.features):
        if not feature.vector:
            columns += KINDS[feature.kind].compare(*records.cells[pairs.T, j])
        if j in tokens.fields:
            views = tokens.fields[j]
            columns += [overlaps(view, pairs) for view in (views if feature.kind == "text" else [views.grams])]
    for vector in dict.fromkeys(feature.vector for feature in records.features if feature.vector):
        own = records.cells[:, [feature.vector == vector for feature in records.features]]
        columns.append(np.linalg.norm(own[pairs[:, 0]] - own[pairs[:, 1]], axis=1))
    return np.column_stack(columns).astype(np.float32)


def whole_cosines(tokens: Tokenized, pairs: Array) -> Array:
    """How alike two records are as wholes: by their 3-grams, which forgive a typing error."""
    return np.nan_to_num(overlaps(tokens.whole.grams, pairs)[:, 0])


def overlaps(tokens: Tokens, pairs: Array) -> Array:
    """The cosine; and the larger and the smaller share of one side's weight that the other side contains."""
    from robml.linkage.kernels import pair_overlaps

    vectors = tokens.vectors
    return pair_overlaps(vectors.indptr, vectors.indices, vectors.data, tokens.cell_of[pairs].astype(np.int64))
