"""Means over all admissible triplets (yᵢ = yⱼ ≠ yₖ, with j = i included), from sorted distances."""

import math

import numpy as np

from robml.numerics import Array
from robml.numerics.compiled import compiled


def count_triplets(labels: Array) -> float:
    sizes = np.bincount(labels).astype(float)
    return float(sizes**2 @ (len(labels) - sizes))


class TripletLoss:
    """The mean of min(top, slope·[margin + d(i,j) − d(i,k)]₊); `top` is 1 if clipped, else infinite."""

    similarity = False

    def __init__(self, labels: Array, margin: float = 1.0, slope: float = 1.0, clip: bool = False) -> None:
        self.labels, self.n_anchors = labels, len(labels)
        self.margin, self.slope, self.clip = float(margin), float(slope), clip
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
    near, far = np.empty(n), np.empty(n)
    near_at, far_at = np.empty(n, np.int64), np.empty(n, np.int64)
    sums, squares, near_sums = np.zeros(n + 1), np.zeros(n + 1), np.zeros(n + 1)
    half, sharpness = 0.5 * smoothing, 1.0 / smoothing if smoothing > 0 else 0.0
    total = minorant = 0.0
    for i in range(len(values)):
        row, n_near, n_far = values[i], 0, 0
        for j in order[i]:
            d, row[j] = row[j], 0.0
            if labels[j] == labels[start + i]:
                near[n_near], near_at[n_near], near_sums[n_near + 1] = d, j, near_sums[n_near] + d
                n_near += 1
            else:
                far[n_far], far_at[n_far] = d, j
                sums[n_far + 1], squares[n_far + 1] = sums[n_far] + d, squares[n_far] + d * d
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
                count, top, band = high - low, edge + half, sums[high] - sums[low]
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
