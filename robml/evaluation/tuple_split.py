"""Holding out pairs or triplets, so that no item is on both sides and few tuples go unused."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from robml.numerics import Array

# Tuples that fall into components no larger than this share are held out by whole components, which loses none.
SMALL_COMPONENT = 0.05
CLUSTER_SHARE = 0.01  # of the items, at most
MAX_CLUSTER = 50
MAX_CLUSTERED_TUPLES = 200_000
MAX_PATHS = 20_000_000
MOST_CUT = 0.7  # the share of tuples across clusters beyond which clusters gain nothing


class TupleSplit(NamedTuple):
    is_train: Array
    is_test: Array
    weights: Array  # the inverse of each tuple's chance to be tested, up to a factor


def split_by_item(units: Array, holdout: float, rng: np.random.Generator) -> TupleSplit:
    """Deal out clusters of items (or of groups), which no label chose. `units` is (tuples, size).

    A tuple is used only if all its clusters are on one side. So one that spans two is less likely to be tested than
    one within a cluster, and weighs more.
    """
    m, size = units.shape
    count = units.max() + 1
    first = np.repeat(units[:, 0], size - 1)
    second = units[:, 1:].ravel()
    graph = scipy.sparse.coo_array((np.ones(len(first)), (first, second)), (count, count)).tocsr()
    clusters = connected_components(graph, directed=False)[1]
    share = holdout
    if np.bincount(clusters[units[:, 0]]).max() > SMALL_COMPONENT * m:
        clusters = _dense_clusters(graph, first, second, rng)
        if np.mean(np.ptp(clusters[units], axis=1) > 0) > MOST_CUT:
            clusters = np.arange(count)
            # A share q of the items tests about q^size of the tuples.
            odds = (holdout / (1 - holdout)) ** (1 / size)
            share = odds / (1 + odds)
    members = np.sort(clusters[units], axis=1)
    present = rng.permutation(np.unique(members))
    n_held = np.isin(members, present[: max(1, round(share * len(present)))]).sum(axis=1)
    return TupleSplit(n_held == 0, n_held == size, share ** -np.count_nonzero(np.diff(members), axis=1).astype(float))


def _dense_clusters(graph: Any, first: Array, second: Array, rng: np.random.Generator) -> Array:
    """Join the ends of edges while their cluster stays small, first those with the most neighbours in common."""
    count = graph.shape[0]
    graph = ((graph + graph.T) > 0).astype(np.float32)
    degrees = np.diff(graph.indptr)
    if len(first) > MAX_CLUSTERED_TUPLES or np.sum(degrees[first] + degrees[second]) > MAX_PATHS:
        return np.arange(count)
    common = np.ravel(graph[first].multiply(graph[second]).sum(axis=1))
    overlap = (common + 1) / (degrees[first] + degrees[second] - common)
    most = int(np.clip(CLUSTER_SHARE * np.count_nonzero(degrees), 2, MAX_CLUSTER))
    clusters = DisjointSet(range(count))
    order = np.lexsort((rng.random(len(first)), -overlap))
    for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if clusters.subset_size(a) + clusters.subset_size(b) <= most:
            clusters.merge(a, b)
    return np.array([clusters[item] for item in range(count)])
