"""The baseline that learns nothing."""

import math

import numpy as np

from robml.learners.core.base import MetricLearner
from robml.learners.core.optimizers import Outcome, Solution
from robml.learners.core.sample import Sample


class Euclidean(MetricLearner):
    """The identity metric, which learns nothing but the scale of each column.

    Parameters
    ----------
    standardize : bool, default=True
        Scale the columns on the training rows, and fold the scaling into `components_`.
    task : {"classification", "regression"}, default="classification"
        Whether y holds classes or numbers. It is only checked.

    Attributes
    ----------
    components_ : ndarray of shape (n_outputs, n_features)
        L, in the units of X.
    mean_, scale_ : ndarray of shape (n_features,)
        The fitted coordinates are (x − `mean_`)/`scale_`.
    objective_ : float
        The value reached, in the fitted coordinates.
    n_iter_ : int
        The solver's steps.
    converged_ : bool
        If False, `fit` also warned.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had any.

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> robml.Euclidean().fit_transform(X, y).std(axis=0)[:2].round(6)
    array([1., 1.])
    """

    def __init__(self, standardize: bool = True, task: str = "classification") -> None:
        self.task = task
        self.standardize = standardize

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        return 6.0 * n_rows * n_features + 4.0 * n_features**2

    def _solve(self, sample: Sample) -> Solution:
        return Solution(point=np.eye(sample.X.shape[1]), objective=math.nan, n_iter=0, outcome=Outcome.CONVERGED)
