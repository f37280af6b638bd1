"""A loss over a list of tuples: what pairs, triplets and quadruplets share.

A tuple is one or two edges between items, each with a sign, and its loss is a function of Σ sign·distance. A pair
has one edge, of sign +1 if it should be short. A comparison has two: the edge that should be shorter, and the other.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from robml.learners.core.loss import Evaluation
from robml.numerics import Array
from robml.numerics.compiled import compiled

# From t, and the smoothing, to each tuple's loss, its slope, and the value of its minorant.
Link = Callable[[Array, float], tuple[Array, Array, Array]]


@dataclass(frozen=True, kw_only=True)
class Tuples:
    first: Array  # (tuples, edges): the item at one end
    second: Array  # and at the other
    signs: Array  # (tuples, edges)
    weights: Array  # (tuples,), with a mean of 1

    @classmethod
    def of(cls, items: Array, y: Array | None, weights: Array | None = None) -> "Tuples":
        """From pairs with y = ±1, triplets (anchor, nearer, farther), or quadruplets (a, b, c, d) with ab shorter."""
        m, size = items.shape
        first, second = {2: ([0], [1]), 3: ([0, 0], [1, 2]), 4: ([0, 2], [1, 3])}[size]
        signs = np.tile([1.0, -1.0], (m, 1)) if y is None else y.astype(np.float64)[:, None]
        return cls(
            first=np.ascontiguousarray(items[:, first]),
            second=np.ascontiguousarray(items[:, second]),
            signs=signs,
            weights=np.ones(m) if weights is None else weights / weights.mean(),
        )

    @property
    def are_pairs(self) -> bool:
        return self.signs.shape[1] == 1

    def values(self, Z: Array, similarity: bool = False) -> Array:
        """Each edge's squared length; for a similarity s, 2 − s."""
        return _edge_values(Z, self.first.ravel(), self.second.ravel(), similarity).reshape(self.signs.shape)

    def product(self, slopes: Array, operand: Array, similarity: bool = False) -> Array:
        """A @ operand, for the Laplacian A of the edges with these derivatives."""
        return _edge_product(
            np.ascontiguousarray(operand), self.first.ravel(), self.second.ravel(), slopes.ravel(), similarity
        )


def hinge(t: Array, smoothing: float) -> tuple[Array, Array, Array]:
    slope = np.clip(t / max(smoothing, 1e-100) + 0.5, 0.0, 1.0)
    return slope * (t + 0.5 * smoothing * (1.0 - slope)), slope, slope * t


def clipped_hinge(t: Array, smoothing: float) -> tuple[Array, Array, Array]:
    t = np.minimum(t, 2.0 + smoothing)
    rise, rising, _ = hinge(t, smoothing)
    excess, flat, _ = hinge(t - 1.0, smoothing)
    return rise - excess, rising - flat, np.full(1, math.nan)


def logistic(t: Array, smoothing: float) -> tuple[Array, Array, Array]:
    values = np.logaddexp(0.0, t)
    return values, expit(t), values


class TupleLoss:
    """The weighted mean of link(slope·(offset + Σ sign·d)), with d the squared distance."""

    def __init__(
        self, tuples: Tuples, link: Link, offsets: Array | float, slope: float = 1.0, similarity: bool = False
    ) -> None:
        self.tuples = tuples
        self.link = link
        self.offsets = offsets
        self.slope = slope
        self.similarity = similarity
        self.convex = link is not clipped_hinge

    def evaluate(self, Z: Array, operand: Array, smoothing: float) -> Evaluation:
        tuples = self.tuples
        shares = tuples.weights / len(tuples.weights)
        t = self.slope * (self.offsets + np.einsum("ie,ie->i", tuples.signs, tuples.values(Z, self.similarity)))
        values, slopes, minorants = self.link(t, smoothing)
        product = tuples.product((self.slope * shares * slopes)[:, None] * tuples.signs, operand, self.similarity)
        return Evaluation(float(shares @ values), float(np.sum(shares * minorants)), product)


@compiled
def _edge_values(Z: Array, first: Array, second: Array, similarity: bool) -> Array:
    values = np.empty(len(first))
    for edge in range(len(first)):
        a = Z[first[edge]]
        b = Z[second[edge]]
        total = 0.0
        if similarity:
            for j in range(len(a)):
                total -= a[j] * b[j]
            total += 2.0
        else:
            for j in range(len(a)):
                total += (a[j] - b[j]) ** 2
        values[edge] = total
    return values


@compiled
def _edge_product(operand: Array, first: Array, second: Array, slopes: Array, similarity: bool) -> Array:
    product = np.zeros_like(operand)
    for edge in range(len(first)):
        slope = slopes[edge]
        if slope == 0.0:
            continue
        a = first[edge]
        b = second[edge]
        for j in range(operand.shape[1]):
            if similarity:
                product[a, j] -= 0.5 * slope * operand[b, j]
                product[b, j] -= 0.5 * slope * operand[a, j]
            else:
                pull = slope * (operand[a, j] - operand[b, j])
                product[a, j] += pull
                product[b, j] -= pull
    return product
