"""Feature maps φ. A kernel metric or a bilinear form is an ordinary linear one on φ(x)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from robml.numerics import Array


@dataclass(kw_only=True)
class KernelMap:
    """Kernel PCA: coordinates in an orthonormal basis of the span of the training rows' images."""

    X: Array
    kernel: str
    settings: dict[str, Any]  # the arguments of scikit-learn's kernel
    projection: Array

    @classmethod
    def fit(cls, X: Array, kernel: str, settings: dict[str, Any]) -> "KernelMap":
        """Fit kernel PCA. Settings that are None keep scikit-learn's defaults."""
        stated = {name: value for name, value in settings.items() if value is not None}
        fitted = cls(X=X, kernel=kernel, settings=stated, projection=np.empty(0))
        with np.errstate(over="ignore"):
            gram = fitted._gram(X)
        if not np.isfinite(gram).all() or np.abs(gram).max() > 1e100:
            raise ValueError("the kernel overflows; lower degree or gamma, or use standardize=True")
        values, vectors = np.linalg.eigh(gram)
        keep = values > 1e-10 * values[-1]
        fitted.projection = (vectors[:, keep] / np.sqrt(values[keep]))[:, ::-1].copy()
        return fitted

    def _gram(self, rows: Array) -> Array:
        from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

        return (rbf_kernel if self.kernel == "rbf" else polynomial_kernel)(rows, self.X, **self.settings)

    def __call__(self, rows: Array) -> Array:
        return self._gram(rows) @ self.projection


@dataclass(frozen=True, kw_only=True)
class FeatureMap:
    """φ(x) = x − origin; or with a kernel, the kernel's map of the used columns of (x − origin)/scale."""

    origin: Array
    scale: Array
    columns: Array
    kernel: KernelMap | None

    def __call__(self, X: Array) -> Array:
        if self.kernel is None:
            return X - self.origin
        return self.kernel(((X - self.origin) / self.scale)[:, self.columns])

    def on_ball(self, center: Array, radius: float) -> dict[str, float]:
        """What φ does to a ball of raw rows, as arguments of `robml.bounds.robustness`."""
        reach = radius + float(np.linalg.norm(self.origin - center))  # the largest ‖x − origin‖
        if self.kernel is None:
            return {"feature_radius": reach}
        settings = self.kernel.settings
        scale = float(self.scale.min())
        if self.kernel.kernel == "rbf":
            return {"sigma": scale / math.sqrt(2.0 * settings["gamma"])}
        # For k(x, x′) = (γ⟨x, x′⟩ + c)^q: ‖φ(x)‖² = k(x, x), and φ's squared slope is at most k's mixed derivative.
        degree = settings.get("degree", 3)
        gamma = settings["gamma"] / scale**2
        base = gamma * reach**2 + settings.get("coef0", 1.0)
        stretch = degree * gamma * base ** (degree - 2) * (base + (degree - 1) * gamma * reach**2)
        return {"feature_radius": base ** (degree / 2), "feature_slope": math.sqrt(stretch)}
