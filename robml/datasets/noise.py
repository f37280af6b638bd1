"""Columns that say nothing about the label. The kinds are our reconstruction of Verma & Branson's noise."""

from collections.abc import Callable

import numpy as np

from robml.numerics import Array

MIXING_ROWS = 1000


def isotropic(rng: np.random.Generator, n_rows: int, dim: int) -> Array:
    """N(0, I)."""
    return rng.standard_normal((n_rows, dim))


def wishart(rng: np.random.Generator, n_rows: int, dim: int) -> Array:
    """N(0, AᵀA) for a standard normal D×D matrix A, so a column's variance is about D."""
    noise = np.zeros((n_rows, dim))
    for start in range(0, dim, MIXING_ROWS):
        mixing = rng.standard_normal((min(MIXING_ROWS, dim - start), dim))
        noise += rng.standard_normal((n_rows, len(mixing))) @ mixing
    return noise


def wishart_unit(rng: np.random.Generator, n_rows: int, dim: int) -> Array:
    """The same with its covariance divided by D, so a column's variance is about 1."""
    return wishart(rng, n_rows, dim) / np.sqrt(max(dim, 1))


NOISES: dict[str, Callable[[np.random.Generator, int, int], Array]] = {
    "wishart": wishart,
    "wishart_unit": wishart_unit,
    "isotropic": isotropic,
}


def add_noise(X: Array, rng: np.random.Generator, kind: str, dim: int, scale: float, rotate: bool) -> Array:
    noisy = np.hstack([X, scale * NOISES[kind](rng, len(X), dim)])
    if not rotate:
        return noisy
    axes, triangle = np.linalg.qr(rng.standard_normal((noisy.shape[1], noisy.shape[1])))
    return noisy @ (axes * np.sign(triangle.diagonal()))
