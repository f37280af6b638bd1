"""Means over all n² ordered pairs, each row with itself included."""

import math

import numpy as np

from robml.learners.core.loss import BlockLoss
from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined


class PairLoss(BlockLoss):
    """g(y(1 − d)) for distances and g(y(s − 1)) for similarities (Bellet & Habrard, Eq. 9)."""

    convex = True

    def __init__(
        self, labels: Array, logistic: bool = False, similarity: bool = False, weights: tuple[float, float] = (1.0, 1.0)
    ) -> None:
        self.weights = weights  # of a pair within a class, and across
        self.labels = labels
        self.logistic = logistic
        self.similarity = similarity
        self.n_anchors = len(labels)

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        sign = -1.0 if self.similarity else 1.0
        if self.logistic:
            value = _logistic(values, start, self.labels, sign, *self.weights)
            return value, value
        return _hinge(values, start, self.labels, sign, smoothing, *self.weights)


class ClippedPairLoss(BlockLoss):
    """min(1, λ[d − upper]₊) within a class and min(1, λ[lower − d]₊) across (Verma & Branson, Eq. 1)."""

    def __init__(self, labels: Array, slope: float, upper: float, lower: float, clip: bool = True) -> None:
        self.labels = labels
        self.n_anchors = len(labels)
        self.settings = (float(slope), float(upper), float(lower), 1.0 if clip else 1e300)

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        return _clipped(values, start, self.labels, *self.settings, smoothing), math.nan


@inlined
def _rounded_hinge(t: float, smoothing: float, sharpness: float) -> tuple[float, float]:
    slope = min(max(t * sharpness + 0.5, 0.0), 1.0)
    return slope * (t + 0.5 * smoothing * (1.0 - slope)), slope


@compiled
def _hinge(
    values: Array, start: int, labels: Array, sign: float, smoothing: float, within: float, across: float
) -> tuple[float, float]:
    share = 1.0 / len(labels) ** 2
    sharpness = 1.0 / max(smoothing, 1e-100)
    total = minorant = 0.0
    for i in range(len(values)):
        row = values[i]
        own = labels[start + i]
        for j in range(row.size):
            direction = sign if labels[j] == own else -sign
            weight = within if labels[j] == own else across
            t = 1.0 + direction * (row[j] - 1.0)
            if direction > 0 and sign > 0:
                # A similar pair's loss is its distance, which never reaches the hinge's flat side.
                value = t
                slope = 1.0
            else:
                value, slope = _rounded_hinge(t, smoothing, sharpness)
            total += weight * value
            minorant += weight * slope * t
            row[j] = weight * direction * slope * share
    return total * share, minorant * share


@compiled
def _logistic(values: Array, start: int, labels: Array, sign: float, within: float, across: float) -> float:
    share = 1.0 / len(labels) ** 2
    total = 0.0
    for i in range(len(values)):
        row = values[i]
        own = labels[start + i]
        for j in range(row.size):
            direction = sign if labels[j] == own else -sign
            weight = within if labels[j] == own else across
            t = direction * (row[j] - 1.0)
            tail = np.exp(-abs(t))
            total += weight * (max(t, 0.0) + np.log1p(tail))
            row[j] = weight * direction * share * (1.0 if t > 0 else tail) / (1.0 + tail)
    return total * share


@compiled
def _clipped(
    values: Array,
    start: int,
    labels: Array,
    slope: float,
    upper: float,
    lower: float,
    top: float,
    smoothing: float,
) -> float:
    share = 1.0 / len(labels) ** 2
    sharpness = 1.0 / max(smoothing, 1e-100)
    total = 0.0
    for i in range(len(values)):
        row = values[i]
        own = labels[start + i]
        for j in range(row.size):
            same = labels[j] == own
            t = slope * (row[j] - upper if same else lower - row[j])
            t = min(t, top + smoothing + 1.0)
            rise, rising = _rounded_hinge(t, smoothing, sharpness)
            excess, clipped = _rounded_hinge(max(t - top, -1e100), smoothing, sharpness)
            total += rise - excess
            row[j] = (slope if same else -slope) * (rising - clipped) * share
    return total * share
