"""Soft leave-one-out losses: a row's neighbour is drawn by a softmax of minus the distances.

References
----------
J. Goldberger, S. Roweis, G. Hinton and R. Salakhutdinov. Neighbourhood components analysis. NIPS 17, 2004.
"""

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


class SoftNeighborLogLoss(BlockLoss):
    """The mean of −ln P(the neighbour has the row's class). A row that is alone in its class adds nothing."""

    def __init__(self, labels: Array) -> None:
        self.labels = labels
        self.n_anchors = len(labels)
        self.counted = np.bincount(labels)[labels] > 1

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        np.fill_diagonal(values[:, start:], np.inf)
        return _log_losses(values, values.min(axis=1), start, self.labels, self.counted), math.nan


@compiled
def _log_losses(values: Array, nearest: Array, start: int, labels: Array, counted: Array) -> float:
    share = 1.0 / len(labels)
    total = 0.0
    odds = np.empty_like(values[0])
    for i in range(len(values)):
        row = values[i]
        if not counted[start + i]:
            row[:] = 0.0
            continue
        own = labels[start + i]
        least = nearest[i]
        for j in range(row.size):
            odds[j] = _decay(row[j] - least)
        odds[start + i] = 0.0
        rivals = 0.0
        same = 0.0
        for j in range(row.size):
            rivals += 0.0 if labels[j] == own else odds[j]
            same += odds[j] if labels[j] == own else 0.0
        lag = 0.0
        if same < 1e-8:
            # Behind a much nearer rival the odds of the row's own class would vanish, so they get their own origin.
            lag = row[labels == own].min() - least
            same = 0.0
            for j in range(row.size):
                if labels[j] == own and j != start + i:
                    odds[j] = _decay(row[j] - least - lag)
                    same += odds[j]
        everyone = rivals + same * np.exp(-lag)
        total += np.log(everyone / same) + lag
        across = -share / everyone
        within = share * rivals / (everyone * same)
        for j in range(row.size):
            row[j] = odds[j] * (within if labels[j] == own else across)
    return total * share


class SoftRegressionLoss(BlockLoss):
    """Half the mean squared error of the soft neighbours' mean target, over the first `n_anchors` rows.

    References
    ----------
    K. Q. Weinberger and G. Tesauro. Metric learning for kernel regression. AISTATS, 2007.
    """

    def __init__(self, target: Array, n_anchors: int) -> None:
        self.target = target
        self.n_anchors = n_anchors

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        np.fill_diagonal(values[:, start:], np.inf)
        return _squared_errors(values, values.min(axis=1), start, self.target, 1.0 / self.n_anchors), math.nan


@compiled
def _squared_errors(odds: Array, nearest: Array, start: int, target: Array, share: float) -> float:
    total = 0.0
    for i in range(len(odds)):
        row = odds[i]
        least = nearest[i]
        for j in range(row.size):
            row[j] = _decay(row[j] - least)
        everyone = 0.0
        weighted = 0.0
        for j in range(row.size):
            everyone += row[j]
            weighted += row[j] * target[j]
        predicted = weighted / everyone
        residual = predicted - target[start + i]
        total += 0.5 * residual * residual
        scale = share * residual / everyone
        for j in range(row.size):
            row[j] *= scale * (predicted - target[j])
    return total * share
