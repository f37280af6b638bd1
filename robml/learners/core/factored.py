"""M = LᵀL: descent on the factor L (Burer–Monteiro), within the span of the training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from robml.learners.core.loss import Loss
from robml.numerics import Array
from robml.numerics.blocks import squared_norms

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


Penalty = Callable[[Array], tuple[float, Array]]

# With nearly as many dimensions as rows, many metrics are almost optimal, and whitened descent reaches those
# that lean on the faintest directions, which predict badly.
WHITEN_UP_TO = 0.75


def preconditioner(span: Span, strength: float) -> tuple[Array, bool]:
    """A factor for each of the span's coordinates, and whether they whiten. Λ > 0 makes the optimum unique."""
    n, rank = span.coordinates.shape
    whitened = strength > 0 or rank <= WHITEN_UP_TO * n
    spread = span.variances if whitened else np.full(rank, span.variances[0])
    return 1.0 / np.sqrt(spread + np.sqrt(strength)), whitened


def factored_objective(rows: Array, loss: Loss, smoothing: float, *penalties: Penalty) -> Penalty:
    """The function of L that gives loss(rows·Lᵀ) plus the penalties, and its gradient."""
    doubled = 2.0 * rows

    def objective(L: Array) -> tuple[float, Array]:
        Z = rows @ L.T
        value, _, product = loss.evaluate(Z, Z, smoothing)
        gradient = product.T @ doubled
        for penalty in penalties:
            extra, slope = penalty(L)
            value += extra
            gradient += slope
        return value, gradient

    return objective


def suits_single_precision(Z: Array, allowance: float) -> bool:
    """Whether it would move no squared distance between the mapped rows Z by much more than `allowance`."""
    return bool(np.finfo(np.float32).eps * squared_norms(Z).max() <= allowance)


def squared_frobenius(strength: float, scaling: Array | float = 1.0) -> Penalty:
    """Λ‖M‖_F² (Verma & Branson, Eq. 4) for M's factor L·scaling."""

    # With Λ folded into the columns' weights, no product leaves the range of single precision.
    weights = np.asarray(strength**0.25 * scaling)

    def penalty(L: Array) -> tuple[float, Array]:
        factors = weights.astype(L.dtype, copy=False)
        weighted = L * factors
        gram = weighted @ weighted.T
        weighted *= 4.0 * factors
        return float(np.vdot(gram, gram)), gram @ weighted

    return penalty


def trim(L: Array, gram: Array, negligible: float, most: int | None = None) -> Array:
    """Rotate L's rows to the axes of `gram`, and drop those that together weigh under `negligible`."""
    weights, axes = np.linalg.eigh(gram)
    kept = max(1, int(np.sum(np.cumsum(weights) > negligible)))
    return axes[:, ::-1][:, : min(kept, most or kept)].T @ L


def at_unit_norm(objective: Penalty, scaling: Array) -> Penalty:
    """The objective after dividing L by the largest singular value of L·scaling."""

    def normalized(L: Array) -> tuple[float, Array]:
        actual = L * scaling
        squares, axes = np.linalg.eigh(actual @ actual.T)
        sigma = np.sqrt(squares[-1])
        top = axes[:, -1]
        value, gradient = objective(L / sigma)
        return value, (gradient - np.vdot(gradient, L) / sigma**2 * np.outer(top, top @ actual) * scaling) / sigma

    return normalized
