"""The constraint σ_max(L·scaling) ≤ 1, as an augmented Lagrangian."""

import numpy as np

from robml.numerics import Array


class SpectralCap:
    def __init__(self, scaling: Array) -> None:
        self.scaling, self.stiffness = scaling, 1.0
        self.multiplier = np.zeros((len(scaling), len(scaling)))

    def clip(self, L: Array) -> Array:
        _, singular, axes = np.linalg.svd(L * self.scaling, full_matrices=False)
        return np.minimum(singular, 1.0)[:, None] * axes / self.scaling

    def _force(self, L: Array) -> Array:
        unit = L * self.scaling
        values, vectors = np.linalg.eigh(self.multiplier + self.stiffness * (unit.T @ unit - np.eye(unit.shape[1])))
        return (vectors[:, values > 0] * values[values > 0]) @ vectors[:, values > 0].T

    def penalty(self, L: Array) -> tuple[float, Array]:
        force = self._force(L)
        return float(np.vdot(force, force)) / (2.0 * self.stiffness), 2.0 * (L * self.scaling) @ force * self.scaling

    def update(self, L: Array) -> tuple[float, float]:
        """Take the dual step. Returns how far L is from meeting the cap exactly, and the multiplier's size."""
        force = self._force(L)
        moved, self.multiplier = float(np.linalg.norm(force - self.multiplier)) / self.stiffness, force
        return moved, float(np.linalg.norm(force))
