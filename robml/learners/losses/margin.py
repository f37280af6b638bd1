"""The large-margin loss: each row's target neighbours against every row of another class."""

import numpy as np

from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined
from robml.numerics.ordering import class_edges


class MarginLoss:
    """Σ over targets (i, j) of pull·d(i,j) + push·Σₗ [1 + d(i,j) − d(i,l)]₊. A target of -1 is absent."""

    similarity = False

    def __init__(self, labels: Array, targets: Array, pull: float, push: float) -> None:
        self.labels, self.targets, self.pull, self.push = labels, targets, pull, push
        self.edges, self.n_anchors = class_edges(labels), len(labels)

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        return _margins(values, start, self.labels, self.edges, self.targets, self.pull, self.push, smoothing)

    def sample(self, n_anchors: int) -> tuple[Array, "MarginLoss"]:
        """Some rows with their targets, and an estimate of this loss from them alone."""
        able = np.flatnonzero(self.targets[:, 0] >= 0)
        anchors = np.random.default_rng(0).permutation(able)[:n_anchors]
        chosen = self.targets[anchors]
        rows = np.union1d(anchors, chosen[chosen >= 0])
        targets = np.full((len(rows), chosen.shape[1]), -1)
        targets[np.searchsorted(rows, anchors)] = np.where(chosen >= 0, np.searchsorted(rows, chosen), -1)
        weight, thinning = len(able) / len(anchors), len(self.labels) / len(rows)
        return rows, MarginLoss(self.labels[rows], targets, weight * self.pull, weight * thinning * self.push)


@inlined
def _push(distances: Array, weights: Array, edge: float, smoothing: float, push: float) -> tuple[float, float, float]:
    sharpness = 1.0 / max(smoothing, 1e-100)
    linear = slopes = squares = 0.0
    for j in range(distances.size):
        t = edge - distances[j]
        slope = min(max(t * sharpness + 0.5, 0.0), 1.0)
        linear += slope * t
        slopes += slope
        squares += slope * slope
        weights[j] -= push * slope
    return linear, slopes, squares


@compiled
def _margins(
    values: Array, start: int, labels: Array, edges: Array, targets: Array, pull: float, push: float,
    smoothing: float,
) -> tuple[float, float]:  # fmt: skip
    distances = np.empty(values.shape[1])
    minorant = rounding = 0.0
    for i in range(len(values)):
        row = values[i]
        for j in range(row.size):
            distances[j], row[j] = row[j], 0.0
        low, high = edges[labels[start + i]], edges[labels[start + i] + 1]
        for j in targets[start + i]:
            if j >= 0:
                before = _push(distances[:low], row[:low], 1.0 + distances[j], smoothing, push)
                after = _push(distances[high:], row[high:], 1.0 + distances[j], smoothing, push)
                minorant += pull * distances[j] + push * (before[0] + after[0])
                rounding += before[1] + after[1] - before[2] - after[2]
                row[j] = pull + push * (before[1] + after[1])
    return minorant + 0.5 * smoothing * push * rounding, minorant
