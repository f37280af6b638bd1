"""The baseline that learns nothing."""

import math

import numpy as np

from robml.learners.base import MetricLearner
from robml.learners.sample import Sample
from robml.learners.solvers.solution import Outcome, Solution


class Euclidean(MetricLearner):
    """The identity metric, on standardised columns unless `standardize=False`."""

    def __init__(self, standardize: bool = True) -> None:
        self.standardize = standardize

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        return 6.0 * n_rows * n_features + 4.0 * n_features**2

    def _solve(self, sample: Sample) -> Solution:
        return Solution(np.eye(sample.X.shape[1]), math.nan, 0, Outcome.CONVERGED)
