"""A code on which a diagonal metric can follow steps: each column, and its pieces between quantiles."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robml.numerics import Array
from robml.predictors.embedding import CHUNK_ENTRIES, Embedding

FARTHEST = 1e6  # standard deviations, which keeps squares within single precision


@dataclass(frozen=True, kw_only=True)
class Bins:
    """Output f is (clip(u[sources[f]], low[f], high[f]) − offset[f])·factor[f], for the softened columns u."""

    center: Array
    scale: Array
    softness: Array  # u = z/√(1 + softness·z²), for z = (x − center)/scale
    sources: Array
    low: Array
    high: Array
    offset: Array
    factor: Array

    def softened(self, X: Array) -> Array:
        with np.errstate(over="ignore"):
            z = np.clip((X - self.center) / self.scale, -FARTHEST, FARTHEST)
        return z / np.sqrt(1 + self.softness * z * z)

    def code(self, u: Array) -> Array:
        """The outputs for softened rows, in their precision."""
        outputs = np.take(u, self.sources, axis=1)
        np.maximum(outputs, self.low.astype(u.dtype), out=outputs)
        np.minimum(outputs, self.high.astype(u.dtype), out=outputs)
        outputs -= self.offset.astype(u.dtype)
        outputs *= self.factor.astype(u.dtype)
        return outputs

    def __call__(self, X: Array, dtype: type = np.float64) -> Array:
        outputs: Array = np.empty((len(X), len(self.sources)), dtype)
        step = max(1, CHUNK_ENTRIES // 8 // max(X.shape[1], len(self.sources)))
        for start in range(0, len(X), step):
            outputs[start : start + step] = self.code(self.softened(X[start : start + step]).astype(dtype))
        return outputs

    def weighted(self, weights: Array) -> "Bins":
        """Each output times its weight, and without those of weight 0."""
        kept = np.flatnonzero(weights)
        return replace(
            self,
            sources=self.sources[kept],
            low=self.low[kept],
            high=self.high[kept],
            offset=self.offset[kept],
            factor=(self.factor * weights)[kept],
        )


@dataclass(frozen=True, kw_only=True)
class BinnedEmbedding(Embedding):
    """The weighted code of the rows. It is not linear, so L is only its nearest linear map."""

    bins: Bins

    def __call__(self, X: Array) -> Array:
        return self.bins(X)

    @cached_property
    def linear(self) -> None:
        return None
