"""Means over all admissible triplets (yᵢ = yⱼ ≠ yₖ, with j = i included), in time n² and not n³.

Each anchor's distances within its class are sorted, and summed cumulatively. A row of another class then finds its
place among them through a grid, and meets them all at once.
"""

import math

import numpy as np

from robml.learners.losses.base import BlockLoss, GroupedLoss
from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined

GRID_CELLS = 4  # for each distance within the class
# A table of LEAST_GROUPS groups of GROUP_ROWS rows is long enough to gain from an estimate within groups.
GROUP_ROWS = 200
LEAST_GROUPS = 4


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
        self.members = {label: np.flatnonzero(labels == label) for label in np.unique(labels).tolist()}

    def within_groups(self) -> GroupedLoss | None:
        """An estimate from the triplets inside small groups, each of which takes its share of every class."""
        n_groups = self.n_anchors // GROUP_ROWS
        if n_groups < LEAST_GROUPS:
            return None
        labels = (self.labels[group::n_groups] for group in range(n_groups))
        return GroupedLoss([TripletLoss(part, self.margin, self.slope, self.clip) for part in labels])

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        # A clipped hinge is the difference of two hinges.
        margins = np.array([self.margin, self.margin - 1.0 / self.slope] if self.clip else [self.margin])
        labels = self.labels[start : start + len(values)]
        value = 0.0
        minorant = 0.0
        for label in np.unique(labels).tolist():
            anchors = np.flatnonzero(labels == label)
            own = self.members[label]
            nearest_first = own[np.argsort(values[anchors].take(own, axis=1), axis=1)]
            rivals = np.flatnonzero(self.labels != label)
            sums = _hinges(values, anchors, nearest_first, rivals, margins, smoothing / self.slope, self.share)
            value += sums[0]
            minorant += sums[1]
        return value, math.nan if self.clip else minorant


@inlined
def _count_up_to(near: Array, grid: Array, density: float, x: float) -> int:
    """How many of the rising values are at most x. `near` ends with two infinities."""
    place = grid[np.uint64(min(max((x - near[0]) * density, 0.0), len(grid) - 1.0))]
    place += np.uint64(near[place] <= x)  # most cells hold one value or none, and this step needs no branch
    while near[place] <= x:
        place += np.uint64(1)
    return place


@compiled
def _hinges(
    values: Array, anchors: Array, nearest_first: Array, rivals: Array, margins: Array, smoothing: float, share: float
) -> tuple[float, float]:
    m = nearest_first.shape[1]
    near = np.full(m + 2, np.inf)
    far = np.empty(len(rivals))
    # Over near[a:], the sums of the values and of their squares.
    sums = np.zeros(m + 1)
    squares = np.zeros(m + 1)
    grid = np.empty(GRID_CELLS * m + 1, np.uint64)
    # At each near value: the rivals that start to be violated in full, those that start at all, and their feet.
    changes = np.empty((m + 1, 3))
    half = 0.5 * smoothing
    sharpness = 1.0 / smoothing if smoothing > 0 else 0.0
    total = 0.0
    rounding = 0.0
    for i in range(len(anchors)):
        row = values[anchors[i]]
        own = nearest_first[i]
        for a in range(m):
            near[a] = row[own[a]]
        for b in range(len(rivals)):
            far[b] = row[rivals[b]]
        row[:] = 0.0
        if not near[m - 1] - near[0] < np.inf:
            return np.nan, np.nan
        for a in range(m - 1, -1, -1):
            sums[a] = sums[a + 1] + near[a]
            squares[a] = squares[a + 1] + near[a] * near[a]
        density = (len(grid) - 1) / max(near[m - 1] - near[0], 1e-100)
        grid[:] = 0
        for a in range(m):
            cell = int((near[a] - near[0]) * density) + 1
            if cell < len(grid):
                grid[cell] += 1
        for cell in range(1, len(grid)):
            grid[cell] += grid[cell - 1]
        sign = share
        for margin in margins:
            changes[:] = 0.0
            for b in range(len(rivals)):
                # near[high:] violate in full, and near[low:high] lie in the rounded part, which starts at `foot`.
                foot = far[b] - margin - half
                if not foot < near[m - 1]:
                    continue
                low = _count_up_to(near, grid, density, foot)
                high = _count_up_to(near, grid, density, foot + smoothing) if smoothing > 0 else low
                n_full = float(m) - high
                n_rounded = float(high) - low
                band = sums[low] - sums[high]
                slope = (band - n_rounded * foot) * sharpness
                curve = (squares[low] - squares[high] - foot * (2.0 * band - n_rounded * foot)) * sharpness
                total += sign * (sums[high] - n_full * (foot + half) + 0.5 * curve)
                rounding += sign * (half * slope - 0.5 * curve)
                row[rivals[b]] -= sign * (n_full + slope)
                changes[low, 1] += 1.0
                changes[low, 2] += foot
                changes[high, 0] += 1.0
                changes[high, 2] -= foot
            full = 0.0
            reached = 0.0
            feet = 0.0
            for a in range(m):
                full += changes[a, 0]
                reached += changes[a, 1]
                feet += changes[a, 2]
                row[own[a]] += sign * (full + ((reached - full) * near[a] - feet) * sharpness)
            sign = -sign
    return total, total - rounding
