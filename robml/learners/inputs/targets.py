"""Target neighbours: each row's nearest distinct rows of its own class."""

import warnings

import numpy as np

from robml.errors import listed
from robml.learners.inputs.sample import Sample
from robml.numerics import Array
from robml.numerics.blocks import row_blocks, squared_distances, squared_norms
from robml.numerics.compiled import compiled
from robml.numerics.ordering import class_edges
from robml.numerics.search import TIE_TOLERANCE
from robml.numerics.threads import map_in_order


def target_neighbors(sample: Sample, k: int, warn: bool = True) -> Array:
    """An n × k array of row numbers, padded with -1 where a class is too small. Copies count once."""
    edges = class_edges(sample.labels)
    k_found = min(k, len(sample.X))
    targets = np.full((len(sample.X), k_found), -1)
    small = []
    for label, name in enumerate(sample.class_names):
        members = slice(edges[label], edges[label + 1])
        _, distinct, copy_of = np.unique(sample.ranks[members], return_index=True, return_inverse=True)
        if len(distinct) <= k:
            small.append(f"class {name!r} has {len(distinct)}")
        nearest = _nearest_others(sample.X[members][distinct], min(k, len(distinct) - 1))
        targets[members, : nearest.shape[1]] = members.start + distinct[nearest][copy_of]
    if (targets < 0).all():
        raise ValueError("no class has two distinct rows, so there are no target neighbours to learn from")
    if small and warn:
        warnings.warn(
            f"n_neighbors={k} needs {k + 1} distinct rows in a class, but {listed(small)}; "
            "those rows get fewer target neighbours",
            stacklevel=5,
        )
    return targets


def _nearest_others(points: Array, k: int) -> Array:
    points = points - points[len(points) // 2]
    norms = squared_norms(points)

    def search(rows: slice) -> Array:
        distances = squared_distances(points[rows], points, norms[rows], norms)
        np.fill_diagonal(distances[:, rows], np.inf)
        return _smallest(distances, norms[rows], k)

    return np.concatenate(list(map_in_order(search, row_blocks(len(points), len(points)))))


@compiled
def _smallest(distances: Array, norms: Array, k: int) -> Array:
    """The places of each row's k least distances. Ties go to the earlier, also when rounding has separated them."""
    chosen = np.empty((len(distances), k), np.int64)
    for i in range(len(distances)):
        row = distances[i]
        for place in range(k):
            best = 0
            limit = np.inf
            for j in range(row.size):
                if row[j] < limit:
                    best = j
                    limit = row[j] - TIE_TOLERANCE * (norms[i] + row[j])
            chosen[i, place] = best
            row[best] = np.inf
    return chosen
