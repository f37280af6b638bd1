"""From a head's outputs to probabilities."""

from dataclasses import dataclass

import numpy as np

from robml.numerics import Array

FLOOR = 0.02  # inside the logarithm, as an output can be 0 or less
MAX_ENTRIES = 2_000_000


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """softmax(a·f + b·ln([f]₊ + FLOOR) + ln w), for outputs f and class weights w. With a, b ≥ 0 it keeps f's order."""

    a: float = 1.0
    b: float = 1.0
    class_weights: Array | None = None

    def __call__(self, outputs: Array) -> Array:
        logits = self.a * outputs + self.b * _logarithm(outputs)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        if self.class_weights is not None:
            odds = (odds + 1e-300) * self.class_weights
        return odds / odds.sum(axis=1, keepdims=True)

    @classmethod
    def fit(cls, outputs: Array, y: Array) -> "Calibration":
        """The least log loss on outputs for rows that the fit did not see.

        As in Platt's method, the labels are softened by one row's worth, so that no mistakes does not mean certainty.
        """
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        step = -(-outputs.size // MAX_ENTRIES)
        outputs = outputs[::step].astype(np.float64)
        n, n_classes = outputs.shape
        doubt = 1 / (n + 2)
        targets = np.full(outputs.shape, doubt / (n_classes - 1))
        targets[np.arange(n), y[::step]] = 1 - doubt
        terms = np.stack([outputs, _logarithm(outputs)], axis=2)

        def loss(weights: Array) -> tuple[float, Array]:
            logs = log_softmax(terms @ weights, axis=1)
            return -float(np.vdot(targets, logs)) / n, np.einsum("ic,ick->k", np.exp(logs) - targets, terms) / n

        a, b = minimize(loss, np.ones(2), jac=True, method="L-BFGS-B", bounds=[(1e-2, 100), (0, 100)]).x
        return cls(a=float(a), b=float(b))


def _logarithm(outputs: Array) -> Array:
    return np.log(np.maximum(outputs, 0) + FLOOR)
