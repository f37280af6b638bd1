"""A certificate from all the rows: each block is predicted by a fit on the rows before it."""

import itertools
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from robml import bounds
from robml.certificate.needed import by_budget
from robml.certificate.quantities import majority_error
from robml.certificate.rule import Evidence, Finding, Need, Progress, rule
from robml.learners.core.adapter import as_given, fit_estimator, transformed, uses_own_classifier
from robml.learners.core.arguments import check_count, check_seed, generator
from robml.learners.core.offer import offer_of
from robml.learners.core.sample import read_classes
from robml.learners.sparse import SparseMetric
from robml.numerics import Array
from robml.numerics.knn import NearestNeighbors

N_BLOCKS = 8
UNSCORED_SHARE = 5  # the first fifth


def blocks(n_rows: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """For each fit, the earlier rows and the block that it is scored on."""
    order = rng.permutation(n_rows)
    edges = np.unique(np.linspace(max(n_rows // UNSCORED_SHARE, 1), n_rows, N_BLOCKS + 1).round().astype(int))
    return [(order[:start], order[start:end]) for start, end in itertools.pairwise(edges)]


def validate(y: Array, rng: np.random.Generator, predict: Callable[[Array, Array], Array]) -> Progress:
    """Count the mistakes of `predict(earlier, block)`, which must fit everything on the earlier rows alone."""
    parts = blocks(len(y), rng)
    errors = sum(int(np.sum(predict(earlier, block) != y[block])) for earlier, block in parts)
    return Progress(y=y[np.concatenate([block for _, block in parts])], errors=errors)


@rule("all", asked=Need(lambda evidence: evidence.progress, "it costs eight fits, so it is computed when asked for"))
def progressive(evidence: Evidence) -> Finding:
    assert evidence.progress is not None
    y, errors = evidence.progress()
    bound = bounds.progressive(len(y), errors, classes=evidence.n_classes, delta=evidence.settings.delta)
    note = "about one fit drawn at random from a sequence, not about this one; void if an earlier step saw the labels"
    return Finding(replace(bound, baseline=majority_error(y), note=note), needed=by_budget(bound, len(y)))


class ProgressiveClassifier(ClassifierMixin, BaseEstimator):
    """A randomised classifier that is certified with no rows held out.

    The rows are shuffled. The first fifth is not scored, and the rest is cut into eight blocks, each predicted by a
    fit on all rows before it. Each new row is answered by one of those fits, drawn with a chance in proportion to its
    block. `bound_` limits that classifier's error, and says nothing about a refit on all rows.

    Parameters
    ----------
    estimator : transformer or classifier, optional
        It is cloned for each fit. A transformer is followed by k-NN. None means `SparseMetric()`.
    k : int, default=3
        The number of neighbours.
    delta : float, default=0.05
        The chance that the bound fails.
    random_state : int, RandomState or None, default=0
        The seed of the shuffle, and of the draws. Fix it before seeing the rows.

    Attributes
    ----------
    estimators_ : list
        The fits. Where the earlier rows allowed none, as with one class, None stands for their commonest class.
    weights_ : ndarray of shape (n_fits,)
        The chance of each.
    errors_, n_scored_ : int
        The mistakes, and the rows that were scored.
    progress_ : Progress
        The classes of the scored rows, with those mistakes.
    bound_ : Bound
        The certificate.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    References
    ----------
    A. Blum, A. Kalai and J. Langford. Beating the hold-out: bounds for K-fold and progressive cross-validation.
    COLT, 1999.

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_iris
    >>> robml.ProgressiveClassifier().fit(*load_iris(return_X_y=True)).bound_.value < 0.2
    True
    """

    def __init__(self, estimator: Any = None, k: int = 3, delta: float = 0.05, random_state: Any = 0) -> None:
        self.estimator = estimator
        self.k = k
        self.delta = delta
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Make the fits, and count their mistakes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            An i.i.d. sample.
        y : array-like of shape (n_rows,)
            Labels of any one type.

        Returns
        -------
        self
            The fitted classifier.
        """
        check_count("k", self.k)
        check_seed(self.random_state)
        X = X if hasattr(X, "iloc") else np.asarray(X)
        self.classes_, codes = read_classes(y, len(X))
        self.estimators_: list[Any] = []
        self._answers: list[NearestNeighbors | int | None] = []
        self._rng = generator(self.random_state)
        sizes = []

        def predict(earlier: Array, block: Array) -> Array:
            self._fit_one(_safe_indexing(X, earlier), codes[earlier], is_last=len(earlier) + len(block) == len(codes))
            sizes.append(len(block))
            return self._predict_one(len(sizes) - 1, _safe_indexing(X, block))

        self.progress_ = validate(codes, self._rng, predict)
        self.errors_ = self.progress_.errors
        self.n_scored_ = len(self.progress_.y)
        self.weights_ = np.array(sizes) / self.n_scored_
        bound = bounds.progressive(self.n_scored_, self.errors_, classes=len(self.classes_), delta=self.delta)
        self.bound_ = replace(bound, baseline=majority_error(self.progress_.y))
        return self

    def _fit_one(self, X: Any, codes: Array, is_last: bool) -> None:
        estimator = SparseMetric() if self.estimator is None else clone(self.estimator, safe=False)
        answers: NearestNeighbors | int | None = None
        try:
            with warnings.catch_warnings():
                if not is_last:
                    warnings.simplefilter("ignore")  # the early fits see classes of a row or two
                fit_estimator(estimator, X, self.classes_[codes])
            if not uses_own_classifier(estimator):
                answers = NearestNeighbors(transformed(estimator, X), codes, self.k, offer_of(estimator).similarity)
        except ValueError:
            if is_last:
                raise
            estimator = None
            answers = int(np.bincount(codes).argmax())
        self.estimators_.append(estimator)
        self._answers.append(answers)

    def _predict_one(self, place: int, X: Any) -> Array:
        answers = self._answers[place]
        if isinstance(answers, int):
            return np.full(len(X), answers)
        if answers is None:
            return np.searchsorted(self.classes_, self.estimators_[place].predict(as_given(self.estimators_[place], X)))
        return answers.predict(transformed(self.estimators_[place], X))

    def predict_proba(self, X: Any) -> Array:
        """Compute the chance that `predict` gives each class. It is no estimate of the label's own chance.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The fits' votes, by their weights.
        """
        check_is_fitted(self, "bound_")
        X = X if hasattr(X, "iloc") else np.asarray(X)
        chances = np.zeros((len(X), len(self.classes_)))
        for place, weight in enumerate(self.weights_):
            chances[np.arange(len(X)), self._predict_one(place, X)] += weight
        return chances

    def predict(self, X: Any) -> Array:
        """Answer each row by a newly drawn fit.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        totals = self.predict_proba(X).cumsum(axis=1)
        return self.classes_[np.argmax(totals > self._rng.random((len(totals), 1)) * totals[:, -1:], axis=1)]
