"""Squared distances a block of rows at a time, so that no n×n array is needed."""

import numpy as np

from robml.numerics import Array
from robml.numerics.compiled import compiled

BLOCK_ENTRIES = 1 << 20
MIN_BLOCK_ROWS = 32
NARROW_COLUMNS = 40


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    step = max(MIN_BLOCK_ROWS, BLOCK_ENTRIES // max(n_columns, 1))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def squared_norms(points: Array) -> Array:
    return np.einsum("ij,ij->i", points, points)


def squared_distances(left: Array, right: Array, left_norms: Array, right_norms: Array) -> Array:
    """From one matrix product. Centre the points first: an offset costs precision."""
    products = left @ right.T
    _products_to_distances(products, left_norms, right_norms)
    return products


def all_squared_distances(points: Array) -> Array:
    """Between all the points, which must be few."""
    # NumPy halves the work of a product with its own transpose, but that pays only for many columns.
    products = points @ (points.T if points.shape[1] > NARROW_COLUMNS else points.T.copy())
    norms = products.diagonal().copy()
    _products_to_distances(products, norms, norms)
    return products


@compiled
def _products_to_distances(products: Array, left_norms: Array, right_norms: Array) -> None:
    zero = products.dtype.type(0)
    for i in range(products.shape[0]):
        row = products[i]
        own = left_norms[i]
        for j in range(row.size):
            row[j] = max(own + right_norms[j] - (row[j] + row[j]), zero)
