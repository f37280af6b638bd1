"""Kernel-PCA coordinates, in which a kernel metric is an ordinary linear one."""

from typing import Any

import numpy as np
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from robml.numerics import Array


class KernelMap:
    """Maps rows to an orthonormal basis of the span of the training rows' images."""

    def __init__(self, X: Array, kernel: str, settings: dict[str, Any]) -> None:
        self.X, self.kernel, self.settings = X, kernel, settings
        with np.errstate(over="ignore"):
            gram = self._gram(X)
        if not np.isfinite(gram).all() or np.abs(gram).max() > 1e100:
            raise ValueError("the kernel overflows; lower degree or gamma, or use standardize=True")
        values, vectors = np.linalg.eigh(gram)
        keep = values > 1e-10 * values[-1]
        self.projection = (vectors[:, keep] / np.sqrt(values[keep]))[:, ::-1].copy()

    def _gram(self, rows: Array) -> Array:
        return (rbf_kernel if self.kernel == "rbf" else polynomial_kernel)(rows, self.X, **self.settings)

    def __call__(self, rows: Array) -> Array:
        return self._gram(rows) @ self.projection
