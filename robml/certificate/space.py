"""Any fitted estimator, seen as a space in which rows are compared."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from robml.learners.offer import offer_of
from robml.learners.span import squared_singular_values
from robml.numerics import Array

MAX_PROBED_COLUMNS = 5000
RANK_TOLERANCE = 1e-8


@dataclass(frozen=True, kw_only=True)
class Space:
    embed: Callable[[Array], Array]
    L: Array | None = None  # None if the map is not known to be linear in the rows or in a kernel's space
    kernel: bool = False
    similarity: bool = False

    @property
    def is_mahalanobis(self) -> bool:
        return self.L is not None and not self.kernel and not self.similarity

    @cached_property
    def diagonal(self) -> Array | None:
        """M's diagonal, if M has nothing else."""
        if self.L is None or np.count_nonzero(self.L, axis=1).max() > 1:
            return None
        return np.einsum("ij,ij->j", self.L, self.L)

    @cached_property
    def eigenvalues(self) -> Array:
        if self.L is None:
            return np.full(1, np.nan)
        if self.diagonal is not None:
            return self.diagonal
        return squared_singular_values(self.L[self.L.any(axis=1)])

    @property
    def norm(self) -> float:
        """M's largest eigenvalue."""
        return float(self.eigenvalues.max())

    @property
    def unit(self) -> float:
        """The factor on squared distances that makes σ_max = 1."""
        return 1.0 / self.norm if self.norm > 0 and not self.similarity else 1.0

    @property
    def complexity(self) -> float:
        """Verma & Branson's d: ‖M‖_F² after scaling to σ_max = 1."""
        return float(np.sum((self.eigenvalues / (self.norm or 1.0)) ** 2))

    @property
    def rank(self) -> int | None:
        return None if self.L is None else int(np.sum(self.eigenvalues > RANK_TOLERANCE * self.norm))


def named(estimator: Any, X: Array) -> Any:
    """A copy of the rows, as an estimator may overwrite its input, with the names that it saw at fit."""
    names = getattr(estimator, "feature_names_in_", None)
    return np.array(X) if names is None else pd.DataFrame(np.array(X), columns=names)


def space_of(estimator: Any, X: Array) -> Space | None:
    """The space of a fitted transformer, whose training rows are X. None if it has no `transform`."""
    if not hasattr(estimator, "transform"):
        return None
    offer = offer_of(estimator)
    if embedding := offer.embedding():
        kernel = offer.feature_map is not None and offer.feature_map.kernel is not None
        return Space(
            embed=embedding, L=None if offer.normalize else embedding.L, kernel=kernel, similarity=offer.similarity
        )

    def transform(rows: Array) -> Array:
        points = estimator.transform(named(estimator, rows))
        points = points.toarray() if scipy.sparse.issparse(points) else points
        points = np.array(points, dtype=np.float64).reshape(len(rows), -1)
        if not points.size or not np.isfinite(points).all():
            raise ValueError(f"{type(estimator).__name__}.transform returned NaN, infinity or no columns")
        return points

    return Space(embed=transform, L=_linear_part(transform, X))


def _linear_part(transform: Callable[[Array], Array], X: Array) -> Array | None:
    """Measure L along each column, and accept it if it predicts the training rows and rows far from them."""
    if X.shape[1] > MAX_PROBED_COLUMNS:
        return None
    X = X[:10_000].astype(np.float64)
    centre = X.mean(axis=0)
    steps = np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1.0)
    far = 100 * steps * np.random.default_rng(0).standard_normal((8, X.shape[1]))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            images = transform(centre + np.vstack([np.zeros_like(centre), np.diag(steps)]))
            slopes = images[1:] - images[0]
            slopes[np.abs(slopes) < 1e-13 * np.abs(images).max(axis=0)] = 0.0
            L = (slopes / steps[:, None]).T
            for offsets in (X[:1000] - centre, far):
                actual = transform(centre + offsets) - images[0]
                if np.abs(actual - offsets @ L.T).max() > 1e-7 * np.abs(actual).max():
                    return None
    except Exception:
        # A transformer may refuse rows unlike its own, such as negative ones; then it is not linear.
        return None
    return L
