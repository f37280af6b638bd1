"""Step 2: from a pair of records to numbers. A blank on either side gives a gap, and never agreement."""

import numpy as np

from robml.datasets.kinds import KINDS
from robml.linkage.records import Records
from robml.linkage.tokens import Tokenized, Tokens
from robml.numerics import Array
from robml.numerics.compiled import compiled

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
    vectors = tokens.vectors
    return _overlaps(vectors.indptr, vectors.indices, vectors.data, tokens.cell_of[pairs].astype(np.int64))


@compiled
def _overlaps(pointers: Array, columns: Array, weights: Array, pairs: Array) -> Array:
    found = np.full((len(pairs), 3), np.nan, np.float32)
    for place in range(len(pairs)):
        i, end_i = pointers[pairs[place, 0]], pointers[pairs[place, 0] + 1]
        j, end_j = pointers[pairs[place, 1]], pointers[pairs[place, 1] + 1]
        if i == end_i or j == end_j:
            continue
        cosine = 0.0
        of_first = 0.0
        of_second = 0.0
        while i < end_i and j < end_j:
            first = columns[i]
            second = columns[j]
            if first == second:
                cosine += weights[i] * weights[j]
                of_first += weights[i] ** 2
                of_second += weights[j] ** 2
            i += first <= second
            j += second <= first
        found[place, 0] = cosine
        found[place, 1] = max(of_first, of_second)
        found[place, 2] = min(of_first, of_second)
    return found
