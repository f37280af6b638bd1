"""Step 4: from probabilities to links and clusters, or to the pairs that a person should label."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from robml.errors import InputError, brief
from robml.numerics import Array

MAX_COMPLETED = 200  # records of a connected set whose pairs are all scored
ASKED_AMONG = 4  # times as many of the least certain pairs, so that those asked are not all of one sort


class Wanted(NamedTuple):
    """What a user asks of `match`."""

    one_to_one: bool = False
    min_probability: float | None = None
    ask: int | None = None
    sample: int | None = None

    def check(self) -> None:
        if self.ask is not None and self.sample is not None:
            raise InputError("give `ask` or `sample`, not both")
        for name in ("ask", "sample"):
            count = getattr(self, name)
            if count is not None and (isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1):
                raise InputError(f"`{name}` must be a number of pairs, at least 1; got {brief(count)}")
        cut = self.min_probability
        if cut is not None and not (isinstance(cut, int | float) and 0 < cut < 1):
            raise InputError(f"min_probability must be above 0 and below 1; got {brief(cut)}")


def best_of_each(pairs: Array, chances: Array) -> Array:
    """The places of the links that stay if each record keeps at most one, the likeliest first."""
    taken: set[int] = set()
    kept = []
    order = np.argsort(-chances, kind="stable")
    for place, pair in zip(order.tolist(), pairs[order].tolist(), strict=True):
        if taken.isdisjoint(pair):
            taken.update(pair)
            kept.append(place)
    return np.sort(np.array(kept, dtype=np.int64))


def components(pairs: Array, n_records: int) -> Array:
    """A number for each record, which it shares with all that a chain of links joins it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = coo_array((np.ones(len(pairs), dtype=np.int8), (pairs[:, 0], pairs[:, 1])), (n_records, n_records))
    return connected_components(edges, directed=False)[1]


def within_components(pairs: Array, n_records: int) -> Array:
    """All pairs of each connected set of records, since a large one has more pairs than the candidates hold."""
    of_record = components(pairs, n_records)
    sizes = np.bincount(of_record)
    order = np.argsort(of_record, kind="stable")
    found = [np.empty((0, 2), dtype=np.int64)]
    for size in np.unique(sizes[(sizes > 2) & (sizes <= MAX_COMPLETED)]):
        members = order[sizes[of_record[order]] == size].reshape(-1, size)
        found.append(members[:, np.column_stack(np.triu_indices(size, 1))].reshape(-1, 2))
    return np.vstack(found)


def clusters(pairs: Array, chances: Array) -> Array:
    """For each link, its cluster from 0; or −1 if it joins two clusters.

    The likeliest links come first, and two clusters merge only if most pairs between them are links, so no chain forms.
    """
    members = {record: [record] for record in np.unique(pairs).tolist()}
    cluster_of = {record: record for record in members}
    between: dict[int, Counter[int]] = defaultdict(Counter)
    for a, b in pairs.tolist():
        between[a][b] = between[b][a] = 1
    for pair in pairs[np.argsort(-chances, kind="stable")].tolist():
        small, large = sorted((cluster_of[record] for record in pair), key=lambda cluster: len(members[cluster]))
        if small == large or 2 * between[small][large] <= len(members[small]) * len(members[large]):
            continue
        cluster_of |= dict.fromkeys(members[small], large)
        members[large] += members.pop(small)
        for other, count in between.pop(small).items():
            del between[other][small]
            if other != large:
                between[large][other] = between[other][large] = between[large][other] + count
    ends = np.array([cluster_of[record] for record in pairs.ravel().tolist()], dtype=np.int64).reshape(-1, 2)
    is_within = ends[:, 0] == ends[:, 1]
    numbers = np.full(len(pairs), -1)
    numbers[is_within] = np.unique(ends[is_within, 0], return_inverse=True)[1]
    return numbers


def least_certain(chances: Array, threshold: float, count: int) -> Array:
    """The places of the pairs whose odds are nearest the threshold's, the nearest first."""
    odds = np.log(chances + 1e-12) - np.log1p(1e-12 - chances) - np.log(threshold / (1 - threshold))
    return np.argsort(np.abs(odds), kind="stable")[:count]


def at_random(places: Any, count: int) -> Array:
    return np.random.default_rng(0).permutation(places)[:count]
