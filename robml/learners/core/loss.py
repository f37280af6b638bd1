"""What a solver may ask of a loss, and how a loss on all pairs of rows becomes a gradient.

Let W hold the loss's derivatives by each squared distance, and let A be the graph Laplacian of W + Wᵀ. The
gradient by M is XᵀAX, by L it is 2(AZ)ᵀX with Z = XLᵀ, and by a diagonal it is the column sums of X∘AX. So a
loss need only multiply a matrix by A.

A hinge max(0, t) is rounded off over |t| < smoothing/2 (Huber's smoothing). A smoothing of 0 gives the exact loss.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from robml.numerics import Array, blocks
from robml.numerics.blocks import all_squared_distances, row_blocks, squared_distances, squared_norms
from robml.numerics.compiled import compiled
from robml.numerics.threads import map_in_order


class Evaluation(NamedTuple):
    value: float  # the smoothed loss
    minorant: float  # the value here of an affine function of M that lies below the exact loss; NaN unless convex
    product: Array  # A @ operand


class Loss(Protocol):
    similarity: bool  # whether it reads inner products, not squared distances
    convex: bool  # in M; if so, its evaluations carry a minorant

    def evaluate(self, Z: Array, operand: Array, smoothing: float) -> Evaluation:
        """The loss of the mapped rows Z, and its Laplacian applied to `operand`, which has one row for each."""
        ...


class BlockLoss:
    """A loss on the distances between all rows, which it sees a block of rows at a time."""

    similarity = False
    convex = False
    n_anchors: int  # how many leading rows have terms of their own

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        """Overwrite the values of rows `start`... with derivatives, and return their share of loss and minorant."""
        raise NotImplementedError

    def evaluate(self, Z: Array, operand: Array, smoothing: float) -> Evaluation:
        if self.n_anchors == len(Z) and len(Z) ** 2 <= blocks.BLOCK_ENTRIES:
            weights = Z @ Z.T if self.similarity else all_squared_distances(Z)
            value, minorant = self.block(weights, 0, smoothing)
            _to_laplacian(weights, self.similarity)
            return Evaluation(value, minorant, weights @ operand)
        norms = squared_norms(Z)

        def multiply(rows: slice) -> Evaluation:
            weights = Z[rows] @ Z.T if self.similarity else squared_distances(Z[rows], Z, norms[rows], norms)
            value, minorant = self.block(weights, rows.start, smoothing)
            if not operand.size:
                return Evaluation(value, minorant, operand)
            product = weights.T @ operand[rows]
            product[rows] += weights @ operand
            if self.similarity:
                return Evaluation(value, minorant, 0.5 * product)
            degrees = weights.sum(axis=0)
            degrees[rows] += weights.sum(axis=1)
            return Evaluation(value, minorant, degrees[:, None] * operand - product)

        return total(map_in_order(multiply, row_blocks(self.n_anchors, len(Z))))


class GroupedLoss:
    """The mean of G losses, of which number g sees only rows g, g + G, g + 2G, ... It costs a G-th of all pairs."""

    similarity = False
    convex = False  # it gives no minorant

    def __init__(self, losses: Sequence[Loss]) -> None:
        self.losses = losses

    def evaluate(self, Z: Array, operand: Array, smoothing: float) -> Evaluation:
        count = len(self.losses)
        value = 0.0
        product = np.empty_like(operand)
        for group, loss in enumerate(self.losses):
            part = loss.evaluate(Z[group::count].copy(), operand[group::count].copy(), smoothing)
            value += part.value
            product[group::count] = part.product
        return Evaluation(value / count, np.nan, product / count)


def total(parts: Iterator[Evaluation]) -> Evaluation:
    value, minorant, product = next(parts)
    for part in parts:
        value += part.value
        minorant += part.minorant
        product += part.product
    return Evaluation(value, minorant, product)


def exact_value(loss: Loss, Z: Array) -> float:
    return loss.evaluate(Z, np.empty((len(Z), 0)), 0.0).value


@compiled
def _to_laplacian(weights: Array, similarity: bool) -> None:
    n = len(weights)
    factor = weights.dtype.type(0.5 if similarity else -1.0)
    for i in range(n):
        for j in range(i):
            weights[i, j] = weights[j, i] = factor * (weights[i, j] + weights[j, i])
    if not similarity:
        for i in range(n):
            row = weights[i]
            degree = weights.dtype.type(0)
            row[i] = 0.0
            for j in range(n):
                degree -= row[j]
            row[i] = degree
