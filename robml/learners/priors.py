"""ITML's priors, each as a factor G with M₀ = GᵀG in the fitted coordinates."""

from typing import Any

import numpy as np

from robml.errors import brief
from robml.learners.relevance import f_statistics
from robml.learners.sample import Sample
from robml.learners.span import scale_free_factor
from robml.numerics import Array

_SLACK = 1e-9


def checked_prior(prior: Any, n_features: int) -> Array:
    try:
        matrix = np.array(prior, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"prior must be 'identity', 'rank_one' or a positive semidefinite array; got {brief(prior)}"
        ) from None
    if matrix.shape != (n_features, n_features):
        raise ValueError(f"prior has the wrong shape: {matrix.shape}, not ({n_features}, {n_features})")
    if not np.isfinite(matrix).all():
        raise ValueError("prior contains NaN or infinity")
    if not matrix.any():
        raise ValueError("prior is all zeros, so no metric lies in its range")
    # On the scale of its own diagonal, so that one column in huge units hides nothing in the others.
    root = np.sqrt(np.abs(matrix.diagonal()))
    root = np.maximum(root, 1e-12 * np.sqrt(np.abs(matrix).max()))
    unit = matrix / np.outer(root, root)
    if np.abs(unit - unit.T).max() > _SLACK * np.abs(unit).max():
        raise ValueError("prior is not symmetric")
    values = np.linalg.eigvalsh(unit)
    if values[0] < -_SLACK * abs(values[-1]):
        raise ValueError("prior is indefinite: it must be positive semidefinite")
    return (matrix + matrix.T) / 2


def prior_factor(prior: Any, sample: Sample) -> Array | None:
    """None stands for the identity. An array is in the user's units."""
    n_columns = sample.X.shape[1]
    if not isinstance(prior, str):
        return scale_free_factor(checked_prior(prior, n_columns)) * sample.scale
    if prior == "rank_one":
        return np.eye(1, n_columns, int(np.argmax(f_statistics(sample.X, sample.labels))))
    return None
