"""The continuous distribution of the studies: two Gaussian classes that differ in the first column."""

import numpy as np

from robml.certificate.quantities import BoundSettings
from robml.evaluation.splitters import Rows
from robml.numerics import Array
from robml.numerics.blocks import squared_norms

PARTNERS = 10


def two_gaussians(rng: np.random.Generator, n_rows: int, n_features: int, spread: float) -> Rows:
    """Class means at ±½ with deviation ½ in the first column; every other column is noise of this spread."""
    y = rng.integers(2, size=n_rows)
    y[:2] = y[:2] if y.min() < y.max() else (0, 1)  # a learner needs both classes
    X = spread * rng.standard_normal((n_rows, n_features))
    X[:, 0] = y - 0.5 + 0.5 * rng.standard_normal(n_rows)
    return Rows(X, y)


def estimated_risk(Z: Array, y: Array) -> float:
    """The clipped pair risk from many fresh rows, each paired with a few others."""
    losses = [
        BoundSettings().clipped_pair(squared_norms(Z[shift:] - Z[:-shift]), y[shift:] == y[:-shift]).mean()
        for shift in range(1, PARTNERS + 1)
    ]
    return float(np.mean(losses))
