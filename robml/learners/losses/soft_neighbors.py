"""The soft leave-one-out error: a row's neighbour is drawn by a softmax of minus the distances."""

import math

import numpy as np

from robml.numerics import Array
from robml.numerics.compiled import compiled


class SoftNeighborLoss:
    """The mean chance, over the first `n_anchors` rows, of drawing a neighbour from another class."""

    similarity = False

    def __init__(self, labels: Array, n_anchors: int) -> None:
        self.labels, self.n_anchors = labels, n_anchors

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        np.fill_diagonal(values[:, start:], np.inf)
        np.subtract(values.min(axis=1, keepdims=True), values, out=values)
        # The floor keeps subnormal numbers, which are very slow, out of the products that follow.
        np.exp(np.maximum(values, -200.0, out=values), out=values)
        return _soft_errors(values, start, self.labels, 1.0 / self.n_anchors), math.nan


@compiled
def _soft_errors(odds: Array, start: int, labels: Array, share: float) -> float:
    total = 0.0
    for i in range(len(odds)):
        row, own = odds[i], labels[start + i]
        everyone = same = 0.0
        for j in range(row.size):
            everyone += row[j]
            same += row[j] if labels[j] == own else 0.0
        right, scale = same / everyone, share / everyone
        total += 1.0 - right
        for j in range(row.size):
            row[j] *= scale * (1.0 - right if labels[j] == own else -right)
    return total * share
