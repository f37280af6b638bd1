"""The continuous distribution of the studies: two Gaussian classes that differ in the first column."""

import numpy as np

from robml.certificate.evidence import Rows
from robml.certificate.quantities import BoundSettings
from robml.numerics import Array
from robml.numerics.blocks import squared_norms

PARTNERS = 10


def two_gaussians(rng: np.random.Generator, n_rows: int, n_features: int, spread: float) -> Rows:
    """Class means at ±½ with deviation ½ in the first column; every other column is noise of this spread."""
    codes = rng.integers(2, size=n_rows)
    codes[:2] = codes[:2] if codes.min() < codes.max() else (0, 1)  # a learner needs both classes
    X = spread * rng.standard_normal((n_rows, n_features))
    X[:, 0] = codes - 0.5 + 0.5 * rng.standard_normal(n_rows)
    return Rows(X, codes)


def estimated_risk(Z: Array, codes: Array) -> float:
    """The clipped pair risk from many fresh rows, each paired with a few others."""
    losses = [
        BoundSettings().clipped_pair(squared_norms(Z[shift:] - Z[:-shift]), codes[shift:] == codes[:-shift]).mean()
        for shift in range(1, PARTNERS + 1)
    ]
    return float(np.mean(losses))
