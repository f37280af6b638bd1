"""The map from rows to the learnt space."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robml.numerics import Array

CHUNK_ENTRIES = 1 << 21


@dataclass(frozen=True, kw_only=True)
class Embedding:
    """L(x − center), or Lφ(x) with a feature map; with `normalize`, scaled to unit length."""

    L: Array
    center: Array | None = None
    feature_map: Callable[[Array], Array] | None = None
    normalize: bool = False

    def __call__(self, X: Any) -> Array:
        """X may be sparse or memory-mapped, and is read a chunk at a time. float32 stays float32."""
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


def on_sphere(points: Array) -> Array:
    """A point at the origin stays there."""
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    return points / np.where(lengths > 0, lengths, 1)[:, None]


def distances(left: Array, right: Array) -> Array:
    """Squared, between centred points, by one matrix product."""
    squares = left @ right.T
    squares *= -2
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    return np.maximum(squares, 0, out=squares)
