"""Means over all admissible triplets (yᵢ = yⱼ ≠ yₖ, with j = i included), from sorted distances."""

import math

import numpy as np

from robml.learners.losses.base import BlockLoss
from robml.numerics import Array
from robml.numerics.compiled import compiled


def count_triplets(labels: Array) -> float:
    sizes = np.bincount(labels).astype(float)
    return float(sizes**2 @ (len(labels) - sizes))


class TripletLoss(BlockLoss):
    """The mean of min(top, slope·[margin + d(i,j) − d(i,k)]₊); `top` is 1 if clipped, else infinite."""

    def __init__(self, labels: Array, margin: float = 1.0, slope: float = 1.0, clip: bool = False) -> None:
        self.labels = labels
        self.n_anchors = len(labels)
        self.margin = float(margin)
        self.slope = float(slope)
        self.clip = clip
        self.convex = not clip
        self.share = slope / max(count_triplets(labels), 1.0)

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        # A clipped hinge is the difference of two hinges.
        margins = [self.margin, self.margin - 1.0 / self.slope] if self.clip else [self.margin]
        order = np.argsort(values, axis=1)
        value, minorant = _hinges(
            values, order, start, self.labels, np.array(margins), smoothing / self.slope, self.share
        )
        return value, math.nan if self.clip else minorant


@compiled
def _hinges(
    values: Array, order: Array, start: int, labels: Array, margins: Array, smoothing: float, share: float
) -> tuple[float, float]:
    n = len(labels)
    near = np.empty(n)
    far = np.empty(n)
    near_at = np.empty(n, np.int64)
    far_at = np.empty(n, np.int64)
    sums = np.zeros(n + 1)
    squares = np.zeros(n + 1)
    near_sums = np.zeros(n + 1)
    half = 0.5 * smoothing
    sharpness = 1.0 / smoothing if smoothing > 0 else 0.0
    total = minorant = 0.0
    for i in range(len(values)):
        row = values[i]
        n_near = 0
        n_far = 0
        for j in order[i]:
            d = row[j]
            row[j] = 0.0
            if labels[j] == labels[start + i]:
                near[n_near] = d
                near_at[n_near] = j
                near_sums[n_near + 1] = near_sums[n_near] + d
                n_near += 1
            else:
                far[n_far] = d
                far_at[n_far] = j
                sums[n_far + 1] = sums[n_far] + d
                squares[n_far + 1] = squares[n_far] + d * d
                n_far += 1
        sign = share
        for margin in margins:
            low = high = 0  # far[:low] violate in full, and far[low:high] lie in the rounded part
            for a in range(n_near):
                edge = margin + near[a]
                while low < n_far and far[low] < edge - half:
                    low += 1
                while high < n_far and far[high] < edge + half:
                    high += 1
                count = high - low
                top = edge + half
                band = sums[high] - sums[low]
                slope = (count * top - band) * sharpness
                rounded = (count * top * top - 2.0 * top * band + squares[high] - squares[low]) * sharpness
                total += sign * (low * edge - sums[low] + 0.5 * rounded)
                minorant += sign * (low * edge - sums[low] + rounded - half * slope)
                row[near_at[a]] += sign * (low + slope)
            low = high = 0  # near[high:] violate in full, and near[low:high] lie in the rounded part
            for b in range(n_far):
                edge = far[b] - margin
                while low < n_near and near[low] <= edge - half:
                    low += 1
                while high < n_near and near[high] <= edge + half:
                    high += 1
                slope = (near_sums[high] - near_sums[low] - (high - low) * (edge - half)) * sharpness
                row[far_at[b]] -= sign * (n_near - high + slope)
            sign = -sign
    return total, minorant
