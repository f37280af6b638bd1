"""The span of the training rows, where a rotation-invariant problem has min(n, features) dimensions."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from robml.numerics import Array

# Below this ratio of variances a Gram matrix has lost too many digits, and the slower SVD is needed.
_GRAM_PRECISION = 1e-10


@dataclass(frozen=True)
class Span:
    coordinates: Array  # rows × rank
    basis: Array  # rank × features, orthonormal
    variances: Array  # the mean square of each coordinate, falling


def row_span(X: Array, centred: bool = True) -> Span:
    n, p = X.shape
    squares, vectors = np.linalg.eigh(X.T @ X if p <= n else X @ X.T)
    rank = min(n - centred, p)
    squares = squares[::-1][:rank]
    vectors = vectors[:, ::-1][:, :rank]
    if squares[-1] > _GRAM_PRECISION * squares[0]:
        basis = vectors.T if p <= n else (vectors / np.sqrt(squares)).T @ X
    else:
        _, singular, basis = scipy.linalg.svd(X, full_matrices=False, check_finite=False)
        keep = singular > singular[0] * max(n, p) * np.finfo(float).eps * 8
        squares = singular[keep] ** 2
        basis = basis[keep]
    # Signs are arbitrary in LAPACK, and must not flip with the last digit of the data.
    basis = basis * np.where(basis @ np.sqrt(np.arange(2.0, p + 2)) < 0, -1.0, 1.0)[:, None]
    return Span(coordinates=X @ basis.T, basis=basis, variances=squares / n)


def factor(matrix: Array) -> Array:
    """L with LᵀL = the positive part of `matrix`, largest direction first, and at least one row."""
    values, vectors = np.linalg.eigh(matrix)
    keep = max(1, int(np.sum(values > 4 * len(values) * np.finfo(float).eps * max(values[-1], 0.0))))
    return np.ascontiguousarray((vectors * np.sqrt(np.maximum(values, 0.0))).T[::-1][:keep])


def scale_free_factor(matrix: Array) -> Array:
    """Like `factor`, but a column in small units is not mistaken for rounding."""
    root = np.sqrt(np.maximum(matrix.diagonal(), 0.0))
    inverse = np.divide(1.0, root, out=np.zeros_like(root), where=root > 0)
    return factor(matrix * np.outer(inverse, inverse)) * root


def leading_directions(L: Array, Z: Array, count: int) -> Array:
    """L, turned to the principal axes of the centred points Z that it gave, and cut to the first `count`."""
    axes = np.linalg.eigh(Z.T @ Z)[1][:, ::-1][:, :count]
    return (axes * np.where(Z[np.abs(Z).sum(axis=1).argmax()] @ axes < 0, -1.0, 1.0)).T @ L
