"""From a loss on distances to gradients, by matrix products alone.

With W the derivatives by each squared distance, and A the Laplacian of W + Wᵀ, the gradient by M is XᵀAX,
by L it is 2(AZ)ᵀX with Z = XLᵀ, and by a diagonal it is the column sums of X∘AX.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robml.learners.losses import Loss
from robml.numerics import Array
from robml.numerics.blocks import row_blocks, squared_distances, squared_norms
from robml.numerics.compiled import compiled
from robml.numerics.threads import map_in_order


class Evaluation(NamedTuple):
    value: float
    minorant: float
    product: Array  # A @ operand


def evaluate(loss: Loss, Z: Array, operand: Array, smoothing: float) -> Evaluation:
    """The loss of the mapped rows Z, and its Laplacian applied to `operand`."""
    n, norms = len(Z), squared_norms(Z)

    def weigh(rows: slice) -> tuple[Array, float, float]:
        values = Z[rows] @ Z.T if loss.similarity else squared_distances(Z[rows], Z, norms[rows], norms)
        return values, *loss.block(values, rows.start, smoothing)

    blocks = row_blocks(loss.n_anchors, n)
    if blocks[0].stop == n:
        weights, value, minorant = weigh(blocks[0])
        _to_laplacian(weights, loss.similarity)
        return Evaluation(value, minorant, weights @ operand)

    def multiply(rows: slice) -> Evaluation:
        weights, value, minorant = weigh(rows)
        product = weights.T @ operand[rows]
        product[rows] += weights @ operand
        if loss.similarity:
            return Evaluation(value, minorant, 0.5 * product)
        degrees = weights.sum(axis=0)
        degrees[rows] += weights.sum(axis=1)
        return Evaluation(value, minorant, degrees[:, None] * operand - product)

    return total(map_in_order(multiply, blocks))


def total(parts: Iterator[Evaluation]) -> Evaluation:
    value, minorant, product = next(parts)
    for part in parts:
        value, minorant = value + part.value, minorant + part.minorant
        product += part.product
    return Evaluation(value, minorant, product)


def exact_value(loss: Loss, Z: Array) -> float:
    return evaluate(loss, Z, np.empty((len(Z), 0)), 0.0).value


@compiled
def _to_laplacian(weights: Array, similarity: bool) -> None:
    n, factor = len(weights), 0.5 if similarity else -1.0
    for i in range(n):
        for j in range(i):
            weights[i, j] = weights[j, i] = factor * (weights[i, j] + weights[j, i])
    if not similarity:
        for i in range(n):
            row, degree = weights[i], 0.0
            row[i] = 0.0
            for j in range(n):
                degree -= row[j]
            row[i] = degree
