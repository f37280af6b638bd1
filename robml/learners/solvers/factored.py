"""Descent on a factor L of M = LᵀL (Burer–Monteiro): always semidefinite, and cheap once its rank has fallen."""

from collections.abc import Callable

import numpy as np

from robml.learners.losses.base import Loss
from robml.learners.solvers.span import Span
from robml.numerics import Array
from robml.numerics.blocks import squared_norms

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
