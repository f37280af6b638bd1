"""The soft leave-one-out error: a row's neighbour is drawn by a softmax of minus the distances."""

import math

import numpy as np

from robml.learners.losses.base import BlockLoss
from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined


class SoftNeighborLoss(BlockLoss):
    """The mean chance, over the first `n_anchors` rows, of drawing a neighbour from another class."""

    def __init__(self, labels: Array, n_anchors: int) -> None:
        self.labels = labels
        self.n_anchors = n_anchors

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        np.fill_diagonal(values[:, start:], np.inf)
        return _soft_errors(values, values.min(axis=1), start, self.labels, 1.0 / self.n_anchors), math.nan


@inlined
def _decay(x: float) -> float:
    """exp(−x) for x ≥ 0, within 1e-13, in a form that vectorises; the library's exp took half of a fit.

    The floor at exp(−40) also keeps subnormal numbers, which are very slow, out of the products that follow.
    """
    t = min(x, 40.0) * (-1.0 / 64)
    tail = 1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320))))
    root = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * tail)))
    root *= root
    root *= root
    root *= root
    root *= root
    root *= root
    return root * root


@compiled
def _soft_errors(odds: Array, nearest: Array, start: int, labels: Array, share: float) -> float:
    total = 0.0
    for i in range(len(odds)):
        row = odds[i]
        own = labels[start + i]
        everyone = same = 0.0
        least = nearest[i]
        for j in range(row.size):
            row[j] = _decay(row[j] - least)
        for j in range(row.size):
            everyone += row[j]
            same += row[j] if labels[j] == own else 0.0
        right = same / everyone
        scale = share / everyone
        total += 1.0 - right
        for j in range(row.size):
            row[j] *= scale * (1.0 - right if labels[j] == own else -right)
    return total * share
