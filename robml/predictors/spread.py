"""How far off a numeric prediction is likely to be, which makes one interval wider than another."""

from dataclasses import dataclass

import numpy as np

from robml.numerics import Array
from robml.predictors.bins import Bins


@dataclass(frozen=True, kw_only=True)
class Spread:
    """σ(x) = unit·exp(⟨slopes, code(x, f(x))⟩), held between two limits. Any positive σ gives valid intervals."""

    bins: Bins
    columns: Array  # of the encoded rows, which the prediction follows
    slopes: Array
    unit: float
    least: float
    most: float

    def __call__(self, X: Array, predictions: Array) -> Array:
        logarithms = self.bins(np.column_stack([X[:, self.columns], predictions])) @ self.slopes
        return self.unit * np.exp(np.clip(logarithms, self.least, self.most))
