"""A weighted mean of the answers of several heads."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from robml.numerics import Array
from robml.predictors.embedding import Embedding
from robml.predictors.heads import Head, KnnHead


@dataclass(frozen=True, kw_only=True)
class MixedHead(Head):
    """Σ share·answer: of probabilities, or of numbers."""

    reads_rows: ClassVar[bool] = True
    is_smooth: ClassVar[bool] = True
    parts: list[Head]
    shares: list[float]
    embedding: Embedding | None = None  # for the parts that do not read rows
    class_weights: Array | None = None

    def describe(self) -> str:
        return " and ".join(
            f"{part.describe()} ({share:.0%})" for part, share in zip(self.parts, self.shares, strict=True)
        )

    def rough(self) -> Self:
        return replace(self, parts=[part.rough() for part in self.parts])

    def beside(self, reference: KnnHead) -> Self:
        return replace(self, parts=[part.beside(reference) for part in self.parts])

    def searched(self) -> KnnHead | None:
        return next(filter(None, (part.searched() for part in self.parts)), None)

    def answer(self, points: Array) -> tuple[Array, Array | None]:
        total = np.zeros(())
        for part, share in zip(self.parts, self.shares, strict=True):
            inputs = points if part.reads_rows or self.embedding is None else self.embedding(points)
            predictions, probabilities = part.answer(inputs)
            total = total + share * (predictions if probabilities is None else probabilities)
        if total.ndim == 1:
            return total, None
        if self.class_weights is not None:
            total = (total + 1e-300) * self.class_weights
            total /= total.sum(axis=1, keepdims=True)
        return total.argmax(axis=1), total
