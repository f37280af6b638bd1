"""The risks that bounds speak of, estimated on rows a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robml.bounds.inputs import check_input
from robml.errors import InputError
from robml.learners.losses.triplets import TripletLoss, count_triplets
from robml.numerics import Array
from robml.numerics.blocks import row_blocks, squared_distances, squared_norms
from robml.numerics.threads import map_in_order


@dataclass(frozen=True)
class BoundSettings:
    """Fixed before the data is seen."""

    delta: float = 0.05
    slope: float = 1.0
    upper: float = 0.5
    lower: float = 1.5

    def __post_init__(self) -> None:
        check_input("delta", self.delta)
        check_input("slope", self.slope)
        if not 0 <= self.upper < self.lower < np.inf:
            raise InputError(f"upper and lower must satisfy 0 ≤ upper < lower; got {self.upper} and {self.lower}")

    def clipped_pair(self, distances: Array, same: Array) -> Array:
        return np.clip(self.slope * np.where(same, distances - self.upper, self.lower - distances), 0.0, 1.0)


def pair_hinge(distances: Array, same: Array) -> Array:
    return np.maximum(np.where(same, distances, 2.0 - distances), 0.0)


@dataclass(frozen=True)
class Points:
    """Mapped rows. A similarity s stands for the distance 2 − s, which has the same hinge loss."""

    Z: Array
    codes: Array
    similarity: bool = False

    def scaled(self, factor: float) -> "Points":
        return Points(self.Z * np.sqrt(factor), self.codes, self.similarity)

    def _sum(self, total: Callable[[Array, slice], float], distinct: bool) -> float:
        Z = self.Z if self.similarity else self.Z - self.Z.mean(axis=0)
        norms = squared_norms(Z)

        def block(rows: slice) -> float:
            values = 2.0 - Z[rows] @ Z.T if self.similarity else squared_distances(Z[rows], Z, norms[rows], norms)
            if distinct:
                # So near that no loss counts a row against itself.
                np.fill_diagonal(values[:, rows], min(values.min(), 0.0) - 1.0)
            elif not self.similarity:
                np.fill_diagonal(values[:, rows], 0.0)
            return total(values, rows)

        return sum(map_in_order(block, row_blocks(len(Z), len(Z))))

    def pair_mean(self, loss: Callable[[Array, Array], Array], distinct: bool = True) -> float:
        n = len(self.Z)
        codes = self.codes
        total = self._sum(lambda values, rows: float(loss(values, codes[rows, None] == codes).sum()), distinct)
        return total / (n * (n - distinct)) if n > distinct else np.nan

    def triplet_mean(self, margin: float, slope: float, clip: bool, distinct: bool = True) -> float:
        """Inadmissible triples count as 0."""
        n = len(self.Z)
        loss = TripletLoss(self.codes, margin, slope, clip)
        mean = self._sum(lambda values, rows: loss.block(values, rows.start, 0.0)[0], distinct)
        mean = min(max(mean, 0.0), 1.0 if clip else np.inf)
        count = n * (n - 1) * (n - 2) if distinct else n**3
        return min(mean * count_triplets(self.codes) / count, 1 / 3 if clip else np.inf) if count else np.nan

    def disjoint_pair_mean(self, settings: BoundSettings) -> float:
        (a, b) = disjoint(self.Z, 2)
        (i, j) = disjoint(self.codes, 2)
        return float(settings.clipped_pair(squared_norms(a - b), i == j).mean())

    def disjoint_triplet_mean(self, settings: BoundSettings) -> float:
        (a, b, c) = disjoint(self.Z, 3)
        (i, j, k) = disjoint(self.codes, 3)
        losses = np.clip(settings.slope * (squared_norms(a - b) - squared_norms(a - c)), 0.0, 1.0)
        return float(np.mean(losses * ((i == j) & (i != k))))


def disjoint(rows: Array, size: int) -> list[Array]:
    """The members of consecutive tuples. The rows must be in random order."""
    return [rows[member : len(rows) - len(rows) % size : size] for member in range(size)]


RISKS: dict[str, Callable[[Points, BoundSettings, bool], float]] = {
    "pair_hinge_risk": lambda points, _, distinct: points.pair_mean(pair_hinge, distinct),
    "triplet_hinge_risk": lambda points, _, distinct: points.triplet_mean(1.0, 1.0, False, distinct),
    "clipped_pair_risk": lambda points, given, distinct: points.pair_mean(given.clipped_pair, distinct),
    "clipped_triplet_risk": lambda points, given, distinct: points.triplet_mean(0.0, given.slope, True, distinct),
}
