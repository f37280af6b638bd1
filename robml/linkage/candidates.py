"""Step 1: each record's nearest others by TF-IDF, found through its rarest tokens, in a time that grows as n.

References
----------
D. Paulsen, Y. Govind and A. Doan. Sparkly: a simple yet surprisingly strong TF/IDF blocker for entity matching.
VLDB 16(6), 2023.
"""

from typing import Any, NamedTuple

import numpy as np

from robml.linkage.comparisons import whole_cosines
from robml.linkage.records import Records
from robml.linkage.tokens import Tokenized, Tokens
from robml.numerics import Array
from robml.numerics.threads import map_in_order
from robml.progress import log

NEAREST = 10
SHORTLIST = 20  # the records that share the most of the rare tokens, whose cosines are then computed in full
# A record looks at so many entries of the index; on a small table, at its share of the second number.
LEAST_VISITS = 2500
ALL_VISITS = 200_000_000
BLOCK_ROWS = 5000


class Candidates(NamedTuple):
    nearest: Array  # (records, NEAREST): rows of the other table, or of the same one; −1 where there are fewer
    cosines: Array  # falling, and 0 where there is no row

    def pairs(self) -> Array:
        """Each pair once, with its earlier row first."""
        rows, ranks = np.nonzero(self.nearest >= 0)
        return distinct_pairs(np.column_stack([rows, self.nearest[rows, ranks]]))

    def rivals(self, pairs: Array) -> Array:
        """For each of a pair's two records, its highest cosine with any other than that partner."""
        is_best = self.nearest[pairs, 0] == pairs[:, ::-1]
        return self.cosines[pairs, is_best.astype(int)]


def pair_keys(pairs: Array) -> Array:
    """A number for each pair, in whichever order it is given."""
    return (pairs.min(axis=1).astype(np.int64) << 32) | pairs.max(axis=1)


def distinct_pairs(pairs: Array) -> Array:
    keys = np.unique(pair_keys(pairs))
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def find_candidates(tokens: Tokenized, records: Records) -> Candidates:
    from robml.linkage.kernels import shortlists

    nearest = np.full((len(records), NEAREST), -1, np.int32)
    cosines = np.zeros((len(records), NEAREST), np.float32)
    first, second = records.sides
    for queries, targets in [(first, second)] if len(records.ids) == 1 else [(first, second), (second, first)]:
        visits = max(LEAST_VISITS, ALL_VISITS // len(records))
        indexes = [_index(view, targets, visits) for view in (tokens.whole.words, tokens.whole.grams)]

        def of_block(rows: Array, indexes: list[Any] = indexes, visits: int = visits) -> tuple[Array, Array]:
            listed = shortlists(rows, len(records), SHORTLIST, visits, *indexes)
            pairs = np.column_stack([np.repeat(rows, SHORTLIST), listed.ravel().clip(0)])
            found = np.where(listed >= 0, whole_cosines(tokens, pairs).reshape(listed.shape), 0)
            order = np.argsort(-found, axis=1, kind="stable")[:, :NEAREST]
            return np.take_along_axis(listed, order, axis=1), np.take_along_axis(found, order, axis=1)

        blocks = np.array_split(queries, 1 + len(queries) // BLOCK_ROWS)
        for rows, found in zip(blocks, map_in_order(of_block, blocks), strict=True):
            nearest[rows], cosines[rows] = found
            log.debug(f"found the candidates of {rows[-1] + 1:,} of {len(records):,} records")
    return Candidates(nearest, cosines)


def _index(tokens: Tokens, targets: Array, visits: int) -> tuple[Array, ...]:
    """Each record's tokens, and each token's records among the targets. A token that is too common is left out."""
    vectors = tokens.vectors
    own = vectors if len(targets) == vectors.shape[0] else vectors[targets]
    is_rare = np.bincount(own.indices, minlength=own.shape[1]) <= visits
    rare = np.flatnonzero(is_rare)
    postings = own[:, rare].tocsc()
    sizes = np.zeros(len(is_rare), np.int64)
    sizes[rare] = np.diff(postings.indptr)
    rows = (postings.indices + targets[0]).astype(np.int32)
    return vectors.indptr, vectors.indices, vectors.data, np.append(0, np.cumsum(sizes)), rows, postings.data
