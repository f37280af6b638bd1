"""A model's answers for some rows, from which their sets, intervals and sureness follow."""

from typing import NamedTuple

import numpy as np

from robml.errors import InputError
from robml.model.assessment import Assessment
from robml.numerics import Array
from robml.predictors.predictor import Predictor, of_classes


class Answered(NamedTuple):
    predictor: Predictor
    X: Array
    predictions: Array
    probabilities: Array | None  # by class code

    @classmethod
    def of(cls, predictor: Predictor, assessment: Assessment, X: Array) -> "Answered":
        if not predictor.head.answers_rows:
            raise InputError("this model was learnt from pairs or triplets, so it has no classes; give it --pairs")
        predictions, probabilities = predictor.answer(X)
        if assessment.decision is not None and probabilities is not None:
            predictions = assessment.decision(predictions, probabilities)
        return cls(predictor, X, predictions, probabilities)

    @property
    def confidences(self) -> Array:
        assert self.probabilities is not None
        return of_classes(self.probabilities, self.predictions)

    def sets(self, limits: Array, with_likeliest: bool) -> Array:
        assert self.probabilities is not None
        sets = self.predictor.nonconformity(self.X, self.probabilities) <= limits
        if with_likeliest:
            sets[np.arange(len(sets)), self.probabilities.argmax(axis=1)] = True
        return sets

    def intervals(self, limit: float) -> Array:
        reach = limit * self.predictor.spreads(self.X, self.predictions)
        return np.column_stack([self.predictions - reach, self.predictions + reach])
