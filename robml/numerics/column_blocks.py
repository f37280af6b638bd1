"""Which encoded columns belong together, as the levels of one category do."""

from typing import NamedTuple

import numpy as np

from robml.numerics import Array

# The variance of a fair coin. A rarer flag is not scaled up, or its few rows would lie far from all others.
LEAST_VARIANCE = 0.25


class Blocks(NamedTuple):
    """For each encoded column, its block and its role there."""

    ids: Array  # rising
    roles: Array  # "number", which stands alone; "indicator", of about unit size; or "component" of a vector

    @classmethod
    def of(cls, parts: list[tuple[str, int]]) -> "Blocks":
        """From each block's role and width."""
        roles, widths = zip(*parts, strict=True)
        return cls(np.repeat(np.arange(len(parts)), widths), np.repeat(np.array(roles, dtype=object), widths))

    def take(self, columns: Array) -> "Blocks":
        return Blocks(np.unique(self.ids[columns], return_inverse=True)[1], self.roles[columns])

    def with_numbers(self, count: int) -> "Blocks":
        """With so many more columns, each a number."""
        ids = np.append(self.ids, self.ids[-1] + 1 + np.arange(count))
        return Blocks(ids, np.append(self.roles, np.full(count, "number", dtype=object)))

    def scales(self, deviations: Array) -> Array:
        """From each column's standard deviation, the divisor that gives each block a total variance of at most 1."""
        is_shared = self.roles != "number"
        variances = np.bincount(self.ids, np.where(is_shared, deviations, 0.0) ** 2)[self.ids]
        variances = np.maximum(variances, np.where(self.roles == "indicator", LEAST_VARIANCE, 0.0))
        return np.where(is_shared & (variances > 0), np.sqrt(variances), deviations)
