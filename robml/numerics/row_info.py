"""What is known of each row beside its features and its label."""

from typing import NamedTuple

import numpy as np

from robml.numerics import Array


class RowInfo(NamedTuple):
    groups: Array | None = None  # numbered from 0
    times: Array | None = None  # numbers that sort as the times do
    weights: Array | None = None

    def take(self, rows: Array | slice) -> "RowInfo":
        return RowInfo(*(take(values, rows) for values in self))

    def with_unit_weights(self) -> "RowInfo":
        """The same with weights whose mean is 1, since only their ratios matter. Equal weights are no weights."""
        if self.weights is None or self.weights.min() == self.weights.max():
            return self._replace(weights=None)
        return self._replace(weights=np.maximum(self.weights / self.weights.mean(), 1e-12))

    @property
    def is_structured(self) -> bool:
        """Whether groups or time limit how the rows may be split."""
        return self.groups is not None or self.times is not None


NO_INFO = RowInfo()


def take(values: Array | None, rows: Array | slice) -> Array | None:
    """Some rows of an array that may be absent."""
    if values is None:
        return None
    return values[rows]
