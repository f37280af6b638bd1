"""An embedding and a head: from encoded rows to answers."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from robml.evaluation.scores import Answers, precisions_at_r
from robml.evaluation.splitters import Rows
from robml.numerics import Array
from robml.predictors.embedding import Embedding
from robml.predictors.heads import Head, KnnHead


@dataclass(frozen=True, kw_only=True)
class Predictor:
    head: Head
    embed: Embedding | None = None  # None for a classifier that has no space
    reference: KnnHead | None = None  # the training rows in that space

    def inputs(self, X: Array) -> Array:
        """What the head is given for these encoded rows."""
        if self.head.reads_rows or self.embed is None:
            return X
        return self.embed(X)

    def with_search(self, search: str) -> "Predictor":
        assert self.reference is not None
        reference = replace(self.reference, search=search)
        return replace(self, head=self.head.beside(reference), reference=reference)

    def answers(self, rows: Rows, needs: Collection[str]) -> Answers:
        """The predictions, and the other Answers that are needed. The labels serve only to score a ranking."""
        points = self.inputs(rows.X)
        if "probabilities" in needs:
            predictions, probabilities = self.head.answer(points)
        else:
            predictions = self.head.predict(points)
            probabilities = None
        precisions = None
        if "precisions" in needs and self.embed and self.reference:
            precisions = precisions_at_r(self.embed(rows.X), rows.y, self.reference.similarity)
        return Answers(predictions, probabilities, precisions)
