"""What a solver may ask of a loss, and how a loss on all pairs of rows becomes a gradient.

Let W hold the loss's derivatives by each squared distance, and let A be the graph Laplacian of W + Wᵀ. The
gradient by M is XᵀAX, by L it is 2(AZ)ᵀX with Z = XLᵀ, and by a diagonal it is the column sums of X∘AX. So a
loss need only multiply a matrix by A.

A hinge max(0, t) is rounded off over |t| < smoothing/2 (Huber's smoothing). A smoothing of 0 gives the exact loss.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from robml.numerics import Array
from robml.numerics.blocks import row_blocks, squared_distances, squared_norms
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
        norms = squared_norms(Z)

        def weigh(rows: slice) -> tuple[Array, float, float]:
            values = Z[rows] @ Z.T if self.similarity else squared_distances(Z[rows], Z, norms[rows], norms)
            return values, *self.block(values, rows.start, smoothing)

        blocks = row_blocks(self.n_anchors, len(Z))
        if blocks[0].stop == len(Z):
            weights, value, minorant = weigh(blocks[0])
            _to_laplacian(weights, self.similarity)
            return Evaluation(value, minorant, weights @ operand)

        def multiply(rows: slice) -> Evaluation:
            weights, value, minorant = weigh(rows)
            product = weights.T @ operand[rows]
            product[rows] += weights @ operand
            if self.similarity:
                return Evaluation(value, minorant, 0.5 * product)
            degrees = weights.sum(axis=0)
            degrees[rows] += weights.sum(axis=1)
            return Evaluation(value, minorant, degrees[:, None] * operand - product)

        return total(map_in_order(multiply, blocks))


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
    factor = 0.5 if similarity else -1.0
    for i in range(n):
        for j in range(i):
            weights[i, j] = weights[j, i] = factor * (weights[i, j] + weights[j, i])
    if not similarity:
        for i in range(n):
            row = weights[i]
            degree = 0.0
            row[i] = 0.0
            for j in range(n):
                degree -= row[j]
            row[i] = degree
