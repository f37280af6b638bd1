"""Squared distances between points, and kernels of them. `blocks.py` has the compiled loop of the papers' losses."""

import numpy as np

from robml.numerics import Array


def distances(left: Array, right: Array) -> Array:
    """The squared distances between centred points, by one matrix product."""
    squares = left @ right.T
    squares *= -2
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    return np.maximum(squares, 0, out=squares)


def median_distance(squares: Array) -> float:
    """The median of the distances that are not zero, from a sample of their squares."""
    some = squares[:: max(1, len(squares) // 100)].ravel()
    some = some[some > 1e-10 * some.max()]
    return float(np.sqrt(np.median(some))) if some.size else 1.0


def kernel_values(squares: Array, kernel: str, bandwidth: float) -> Array:
    """exp(−d/h) for "laplace", and exp(−d²/2h²) for "gaussian", from squared distances d²."""
    exponents = np.sqrt(squares) * (-1 / bandwidth) if kernel == "laplace" else squares * (-0.5 / bandwidth**2)
    # Values much below this would be subnormal in later products, which is very slow.
    return np.exp(np.maximum(exponents, -30.0, out=exponents), out=exponents)
