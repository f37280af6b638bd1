"""Verma & Branson's two-layer networks on top of L, and their ramp loss."""

from dataclasses import dataclass

import numpy as np

from robml.learners.losses.tuple_loss import hinge
from robml.numerics import Array


@dataclass(frozen=True)
class NetworkLoss:
    """The mean of min(1, [1 − λ·y·score]₊) plus Λ‖LᵀL‖_F², of one vector that holds all the weights."""

    X: Array
    signs: Array  # rows × networks, ±1
    n_hidden: int
    n_components: int
    slope: float
    strength: float

    def unpack(self, point: Array) -> tuple[Array, Array, Array]:
        """L, the hidden weights and the output weights."""
        shape = (self.signs.shape[1], self.n_hidden)
        first = self.n_components * self.X.shape[1]
        last = len(point) - shape[0] * shape[1]
        L = point[:first].reshape(self.n_components, -1)
        return L, point[first:last].reshape(*shape, -1), point[last:].reshape(shape)

    def __call__(self, point: Array, clip: bool, smoothing: float) -> tuple[float, Array]:
        L, hidden, output = self.unpack(point)
        Z = self.X @ L.T
        units = hidden.reshape(-1, len(L))
        activations = np.tanh(Z @ units.T).reshape(len(Z), *output.shape)
        shortfall = 1.0 - self.slope * self.signs * np.einsum("ick,ck->ic", activations, output)
        losses, slopes = hinge(shortfall, smoothing)[:2]
        if clip:
            excess, flat = hinge(shortfall - 1.0, smoothing)[:2]
            losses = losses - excess
            slopes = slopes - flat
        by_score = -self.slope * self.signs * slopes / slopes.size
        by_unit = (by_score[:, :, None] * output * (1.0 - activations**2)).reshape(len(Z), -1)
        gram = L @ L.T
        by_map = (by_unit @ units).T @ self.X + 4.0 * self.strength * gram @ L
        gradient = pack(by_map, by_unit.T @ Z, np.einsum("ic,ick->ck", by_score, activations))
        return float(losses.mean() + self.strength * np.vdot(gram, gram)), gradient


def pack(L: Array, hidden: Array, output: Array) -> Array:
    return np.concatenate([L.ravel(), hidden.ravel(), output.ravel()])
