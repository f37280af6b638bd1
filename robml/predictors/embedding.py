"""The map from rows to the learnt space."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robml.numerics import Array
from robml.predictors.feature_maps import FeatureMap

CHUNK_ENTRIES = 1 << 21
RANK_TOLERANCE = 1e-8


@dataclass(frozen=True, kw_only=True)
class Embedding:
    """L(x − center), or Lφ(x) with a feature map; with `normalize`, scaled to unit length."""

    L: Array
    center: Array | None = None
    feature_map: FeatureMap | None = None
    normalize: bool = False
    similarity: bool = False  # whether its points are compared by inner products

    def __call__(self, X: Any) -> Array:
        """Map the rows. X may be sparse or memory-mapped, and is read a chunk at a time. float32 stays float32."""
        dtype = np.float32 if X.dtype == np.float32 and self.feature_map is None else np.float64
        columns = self.L.T.astype(dtype, copy=False)
        is_dense = isinstance(X, np.ndarray)
        if not is_dense:
            columns = np.ascontiguousarray(columns)
        Z: Array = np.empty((X.shape[0], len(self.L)), dtype)
        step = max(256, CHUNK_ENTRIES // (max(self.L.shape) if is_dense else len(self.L)))
        for start in range(0, X.shape[0], step):
            rows = X[start : start + step]
            if self.feature_map is not None:
                rows = self.feature_map(rows)
            elif self.center is not None and is_dense:
                rows = (rows - self.center).astype(dtype, copy=False)
            points = rows @ columns
            if self.center is not None and not is_dense:
                points -= self.L @ self.center
            Z[start : start + step] = on_sphere(points) if self.normalize else points
        return Z

    @property
    def linear(self) -> Array | None:
        """L, if the map is linear in the rows or in a kernel's space."""
        if self.normalize:
            return None
        return self.L

    @property
    def has_kernel(self) -> bool:
        return self.feature_map is not None and self.feature_map.kernel is not None

    @property
    def is_mahalanobis(self) -> bool:
        return self.linear is not None and not self.has_kernel and not self.similarity

    @cached_property
    def diagonal(self) -> Array | None:
        """M's diagonal, if M has nothing else."""
        if self.linear is None or np.count_nonzero(self.linear, axis=1).max() > 1:
            return None
        return np.einsum("ij,ij->j", self.linear, self.linear)

    @cached_property
    def eigenvalues(self) -> Array:
        if self.linear is None:
            return np.full(1, np.nan)
        if self.diagonal is not None:
            return self.diagonal
        return squared_singular_values(self.linear[self.linear.any(axis=1)])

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
        return None if self.linear is None else int(np.sum(self.eigenvalues > RANK_TOLERANCE * self.norm))


def on_sphere(points: Array) -> Array:
    """Scale each point to unit length. A point at the origin stays there."""
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    return points / np.where(lengths > 0, lengths, 1)[:, None]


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


def squared_singular_values(L: Array) -> Array:
    """The eigenvalues of M = LᵀL that can be non-zero, rising."""
    return np.maximum(np.linalg.eigvalsh(L @ L.T if len(L) <= L.shape[1] else L.T @ L), 0.0)
