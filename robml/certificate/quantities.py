"""The risks that bounds speak of, estimated on rows a block at a time."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robml.bounds.inputs import check_input
from robml.errors import InputError
from robml.learners.triplet import TripletLoss, count_triplets
from robml.numerics import Array
from robml.numerics.blocks import row_blocks, squared_distances, squared_norms
from robml.numerics.threads import map_in_order

# Past this many rows, a mean over all pairs gives way to one over disjoint pairs, or over a sample of rows.
MAX_PAIRED_ROWS = 5000


@dataclass(frozen=True)
class BoundSettings:
    """Fixed before the data is seen."""

    delta: float = 0.05
    slope: float = 1.0
    upper: float = 0.5
    lower: float = 1.5
    move: float | None = None  # r, how far a row may move in the raw columns
    density_ratio: float | None = None  # W of a domain shift
    label_shift: float | None = None  # its λ
    prior: str = "decaying"  # μ_d of Theorem 7: 1/(d(d + 1)), or "uniform" for 1/D

    def __post_init__(self) -> None:
        check_input("delta", self.delta)
        check_input("slope", self.slope)
        if self.prior not in ("decaying", "uniform"):
            raise InputError(f"prior must be 'decaying' or 'uniform'; got {self.prior!r}")
        for name in ("move", "density_ratio", "label_shift"):
            if getattr(self, name) is not None:
                check_input(name, getattr(self, name))
        if not 0 <= self.upper < self.lower < np.inf:
            raise InputError(f"upper and lower must satisfy 0 ≤ upper < lower; got {self.upper} and {self.lower}")

    def clipped_pair(self, distances: Array, same: Array) -> Array:
        return np.clip(self.slope * np.where(same, distances - self.upper, self.lower - distances), 0.0, 1.0)


def pair_hinge(distances: Array, same: Array) -> Array:
    return np.maximum(np.where(same, distances, 2.0 - distances), 0.0)


def pair_logistic(distances: Array, same: Array) -> Array:
    return np.logaddexp(0.0, np.where(same, distances - 1.0, 1.0 - distances))


@dataclass(frozen=True)
class Points:
    """Mapped rows. A similarity s stands for the distance 2 − s, which has the same hinge loss."""

    Z: Array
    y: Array
    similarity: bool = False

    def scaled(self, factor: float) -> "Points":
        return Points(self.Z * np.sqrt(factor), self.y, self.similarity)

    def _sum(self, total: Callable[[Array, slice], float], distinct: bool, own: float | None = None) -> float:
        Z = self.Z.astype(np.float64, copy=False)
        Z = Z if self.similarity else Z - Z.mean(axis=0)
        norms = squared_norms(Z)

        def block(rows: slice) -> float:
            values = 2.0 - Z[rows] @ Z.T if self.similarity else squared_distances(Z[rows], Z, norms[rows], norms)
            if distinct:
                # So near that no loss counts a row against itself.
                np.fill_diagonal(values[:, rows], own if own is not None else min(values.min(), 0.0) - 1.0)
            elif not self.similarity:
                np.fill_diagonal(values[:, rows], 0.0)
            return total(values, rows)

        return sum(map_in_order(block, row_blocks(len(Z), len(Z))))

    def pair_mean(self, loss: Callable[[Array, Array], Array], distinct: bool = True) -> float:
        n = len(self.Z)
        if distinct and n > MAX_PAIRED_ROWS:
            return self.disjoint_pair_mean(loss)
        total = self._sum(
            lambda values, rows: float(loss(values, self.y[rows, None] == self.y).sum()), distinct, -np.inf
        )
        return total / (n * (n - distinct)) if n > distinct else np.nan

    def triplet_mean(self, margin: float, slope: float, clip: bool, distinct: bool = True) -> float:
        """Inadmissible triples count as 0."""
        n = len(self.Z)
        if distinct and n > MAX_PAIRED_ROWS:
            # Every order of each disjoint triple, so that at most a third are admissible, as the bound assumes.
            orders = itertools.permutations(range(3))
            return float(np.mean([self.disjoint_triplet_mean(margin, slope, clip, order) for order in orders]))
        loss = TripletLoss(self.y, margin, slope, clip)
        mean = self._sum(lambda values, rows: loss.block(values, rows.start, 0.0)[0], distinct)
        mean = min(max(mean, 0.0), 1.0 if clip else np.inf)
        count = n * (n - 1) * (n - 2) if distinct else n**3
        return min(mean * count_triplets(self.y) / count, 1 / 3 if clip else np.inf) if count else np.nan

    def distinct_pairs(self) -> tuple[Array, Array]:
        """Each pair's squared distance, and whether it shares a class. For a few rows only."""
        Z = self.Z.astype(np.float64) - (0.0 if self.similarity else self.Z.mean(axis=0))
        norms = squared_norms(Z)
        values = 2.0 - Z @ Z.T if self.similarity else squared_distances(Z, Z, norms, norms)
        below = np.tri(len(Z), k=-1, dtype=bool)
        return values[below], (self.y[:, None] == self.y)[below]

    def _between(self, first: Array, second: Array) -> Array:
        return 2.0 - np.einsum("ij,ij->i", first, second) if self.similarity else squared_norms(first - second)

    def disjoint_pair_mean(self, loss: Callable[[Array, Array], Array]) -> float:
        first, second = disjoint(self.y, 2)
        return float(loss(self._between(*disjoint(self.Z, 2)), first == second).mean())

    def disjoint_triplet_mean(
        self, margin: float, slope: float, clip: bool, order: tuple[int, ...] = (0, 1, 2)
    ) -> float:
        anchor, near, far = (disjoint(self.Z, 3)[member] for member in order)
        i, j, k = (disjoint(self.y, 3)[member] for member in order)
        excess = margin + self._between(anchor, near) - self._between(anchor, far)
        return float(np.mean(np.clip(slope * excess, 0.0, 1.0 if clip else np.inf) * ((i == j) & (i != k))))


def disjoint(rows: Array, size: int) -> list[Array]:
    """The members of consecutive tuples. The rows must be in random order."""
    return [rows[member : len(rows) - len(rows) % size : size] for member in range(size)]


RISKS: dict[str, Callable[[Points, BoundSettings, bool], float]] = {
    "pair_hinge_risk": lambda points, _, distinct: points.pair_mean(pair_hinge, distinct),
    "pair_logistic_risk": lambda points, _, distinct: points.pair_mean(pair_logistic, distinct),
    "triplet_hinge_risk": lambda points, _, distinct: points.triplet_mean(1.0, 1.0, False, distinct),
    "clipped_pair_risk": lambda points, given, distinct: points.pair_mean(given.clipped_pair, distinct),
    "clipped_triplet_risk": lambda points, given, distinct: points.triplet_mean(0.0, given.slope, True, distinct),
}


def constant_loss(quantity: str, y: Array, settings: BoundSettings, distinct: bool = True) -> float:
    """The least loss on these rows of an answer that ignores them: one class, or one distance for all pairs."""
    n = len(y)
    sizes = np.bincount(y).astype(float)
    own = float(distinct)  # a row is not its own partner
    same = float(sizes @ (sizes - own)) / max(n * (n - own), 1)
    rarer = min(same, 1 - same)
    if quantity == "pair_logistic_risk":
        # The best distance ρ ≥ 0 has 1 − ρ = logit(same).
        margin = min(math.log(max(same, 1e-300) / max(1 - same, 1e-300)), 1.0)
        return float(same * np.logaddexp(0, -margin) + (1 - same) * np.logaddexp(0, margin))
    if quantity == "network_ramp_risk":
        return float(1 - sizes.max() / n * min(settings.slope, 1.0))
    losses = {
        "verification_error": rarer,
        "pair_hinge_risk": 2 * rarer,
        "clipped_pair_risk": rarer * min(1.0, settings.slope * (settings.lower - settings.upper)),
        "triplet_hinge_risk": float(sizes * (sizes - own) @ (n - sizes)) / max(n * (n - own) * (n - 2 * own), 1),
        "clipped_triplet_risk": 0.0,  # it has no margin, so equal distances lose nothing
    }
    return losses[quantity]


def majority_error(y: Array, weights: Array | None = None) -> float:
    totals = np.bincount(y, weights)
    return float(1 - totals.max() / totals.sum())
