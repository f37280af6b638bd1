"""Feature maps φ. A kernel metric or a bilinear form is an ordinary linear one on φ(x)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from robml.numerics import Array

# The second is scikit-learn's name for exp(−gamma·‖a − b‖₁).
LAPLACE_NORMS = {"laplace": "euclidean", "laplacian": "cityblock"}


@dataclass(kw_only=True)
class KernelMap:
    """Kernel PCA: coordinates in an orthonormal basis of the span of the training rows' images."""

    X: Array
    kernel: Any  # its name, or a function of two arrays of rows
    settings: dict[str, Any]  # the arguments of scikit-learn's kernel; for a function, its `constants`
    projection: Array

    @classmethod
    def fit(cls, X: Array, kernel: Any, settings: dict[str, Any]) -> "KernelMap":
        """Fit kernel PCA. Settings that are None keep scikit-learn's defaults."""
        stated = {name: value for name, value in settings.items() if value is not None}
        fitted = cls(X=X, kernel=kernel, settings=stated, projection=np.empty(0))
        with np.errstate(over="ignore"):
            gram = fitted._gram(X)
        if gram.shape != (len(X), len(X)):
            raise ValueError(f"kernel(A, B) must return an array of len(A) × len(B); got the shape {gram.shape}")
        if not np.isfinite(gram).all() or np.abs(gram).max() > 1e100:
            raise ValueError("the kernel overflows; lower degree or gamma, or use standardize=True")
        values, vectors = np.linalg.eigh(gram)
        if callable(kernel) and not (np.allclose(gram, gram.T) and values[0] >= -1e-6 * values[-1]):
            raise ValueError("the kernel must be symmetric and positive semidefinite")
        keep = values > 1e-10 * values[-1]
        fitted.projection = (vectors[:, keep] / np.sqrt(values[keep]))[:, ::-1].copy()
        return fitted

    def _gram(self, rows: Array) -> Array:
        if callable(self.kernel):
            return np.asarray(self.kernel(rows, self.X), dtype=np.float64)
        if self.kernel in LAPLACE_NORMS:
            from scipy.spatial.distance import cdist

            return np.exp(-self.settings["gamma"] * cdist(rows, self.X, LAPLACE_NORMS[self.kernel]))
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

    @property
    def has_constants(self) -> bool:
        return self.kernel is None or not callable(self.kernel.kernel) or "constants" in self.kernel.settings

    def on_ball(self, center: Array, radius: float) -> dict[str, float]:
        """What φ does to a ball of raw rows, as arguments of `robml.bounds.robustness`."""
        reach = radius + float(np.linalg.norm(self.origin - center))  # the largest ‖x − origin‖
        if self.kernel is None:
            return {"feature_radius": reach}
        settings = self.kernel.settings
        scale = float(self.scale.min())
        if callable(self.kernel.kernel):
            radius, slope, exponent = settings["constants"]
            return {"feature_radius": radius, "feature_slope": slope / scale**exponent, "feature_exponent": exponent}
        if self.kernel.kernel in LAPLACE_NORMS:
            # ‖φ(a) − φ(b)‖² = 2 − 2·exp(−gamma·‖a − b‖) ≤ 2·gamma·‖a − b‖, and ‖·‖₁ ≤ √D·‖·‖₂.
            rate = (
                settings["gamma"] / scale * (math.sqrt(len(self.columns)) if self.kernel.kernel == "laplacian" else 1)
            )
            return {"feature_radius": 1.0, "feature_slope": math.sqrt(2 * rate), "feature_exponent": 0.5}
        if self.kernel.kernel == "rbf":
            return {"sigma": scale / math.sqrt(2.0 * settings["gamma"])}
        # For k(x, x′) = (γ⟨x, x′⟩ + c)^q: ‖φ(x)‖² = k(x, x), and φ's squared slope is at most k's mixed derivative.
        degree = settings.get("degree", 3)
        gamma = settings["gamma"] / scale**2
        base = gamma * reach**2 + settings.get("coef0", 1.0)
        stretch = degree * gamma * base ** (degree - 2) * (base + (degree - 1) * gamma * reach**2)
        return {"feature_radius": base ** (degree / 2), "feature_slope": math.sqrt(stretch)}
