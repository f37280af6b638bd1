"""The small classifier that the compression bound certifies."""

from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from robml.bounds import compression
from robml.errors import brief
from robml.learners.inputs.arguments import check_count, check_flag, check_number
from robml.learners.inputs.sample import column_scales, read_labelled, read_rows, varying_columns
from robml.learners.offer import Offer, Traits
from robml.learners.solvers.prototype_search import PrototypeSearch
from robml.learners.solvers.relevance import f_statistics
from robml.numerics import Array
from robml.numerics.ordering import canonical_order
from robml.predictors.heads import PrototypeHead

POOL = 8
SEARCH_ROWS = 1000


class PrototypeClassifier(ClassifierMixin, BaseEstimator):
    """1-NN over a few training rows and raw columns, chosen to minimise the `compression` bound.

    The distance is Σ wⱼ(xⱼ − x′ⱼ)² with each weight a power of 4, and a tie goes to the earlier row. It is a
    classifier, and has no `transform`.

    The bound takes the rows for an i.i.d. sample, and pays for no earlier step. After any step that was fitted on
    the same rows, such as a metric or a scaler in a pipeline, `bound_` is no guarantee.

    Parameters
    ----------
    delta : float, default=0.05
        δ, the chance that the bound fails.
    columns : array-like of int, optional
        Positions of columns to try beside those with the highest F statistics, such as `SparseMetric.kept_`. The
        bound pays for any choice of columns, so they may come from the same rows.
    quick : bool, default=False
        Take each class's medoid, and only choose the columns. The full search is slow with dozens of classes.

    Attributes
    ----------
    columns_, weights_ : ndarray of shape (n_used,)
        The columns used, and their weights.
    rows_, labels_ : ndarray of shape (n_prototypes,)
        The prototypes' row numbers, and their classes.
    prototypes_ : ndarray of shape (n_prototypes, n_used)
        Their values in the columns used.
    errors_ : int
        Mistakes on the other training rows.
    bound_ : Bound
        The limit on this classifier's true error, if no earlier step was fitted on these rows.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had any.

    References
    ----------
    J. Langford. Tutorial on practical prediction theory for classification. Journal of Machine Learning Research 6,
    2005.

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> robml.PrototypeClassifier().fit(X, y).bound_.value < 0.3
    True
    """

    # The runner then scales nothing: the bound is about raw columns, and pays for their scales itself.
    traits = Traits(weighs_raw_columns=True)
    quick = False

    def __init__(self, delta: float = 0.05, columns: Any = None, quick: bool = False) -> None:
        self.quick = quick
        self.delta = delta
        self.columns = columns

    def check_setup(self, n_rows: int, n_features: int) -> None:
        """Raise ValueError if the arguments are bad.

        Parameters
        ----------
        n_rows, n_features : int
            The shape of the training rows.
        """
        check_flag("quick", self.quick)
        check_number("delta", self.delta, strict=True)
        if self.delta >= 1:
            raise ValueError(f"delta must be below 1; got {self.delta}")
        if self.columns is not None and np.ndim(self.columns) != 1:
            raise ValueError(f"columns must be a list of positions; got {brief(self.columns)}")
        for column in [] if self.columns is None else self.columns:
            check_count("each of columns", column, 0, n_features - 1)

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the columns, weights and prototypes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Finite numbers.
        y : array-like of shape (n_rows,)
            Labels of any one type.

        Returns
        -------
        self
            The fitted classifier.
        """
        X, self.classes_, codes = read_labelled(self, X, y)
        n, p = X.shape
        self.check_setup(n, p)
        order = canonical_order(X, codes)
        some = np.linspace(0, n - 1, min(n, SEARCH_ROWS)).astype(int)
        rows = order.rows[some]
        labels = np.unique(order.labels[some], return_inverse=True)[1]

        @cache
        def price(n_columns: int, n_prototypes: int, errors: int) -> float:
            k = min(n_prototypes, n)
            scaled = min(round(errors * n / len(rows)), n - k)
            return compression(
                rows=n, features=p, columns=n_columns, prototypes=k, errors=scaled, delta=self.delta
            ).value

        pool = self._pool(X[rows], labels)
        # A power of two changes no comparison, and keeps the squares within floating point.
        self._unit = 2.0 ** np.frexp(np.abs(X[:, pool]).max())[1]
        search = PrototypeSearch(X[rows] / self._unit, labels, pool, price)
        scheme = search.best() if not self.quick else search.medoids_only()
        self.columns_ = np.array(list(scheme.powers))
        self.weights_ = 4.0 ** np.array(list(scheme.powers.values()))
        self.rows_ = np.unique(rows[search.candidates[scheme.prototypes]])
        self.prototypes_ = X[np.ix_(self.rows_, self.columns_)]
        self.labels_ = self.classes_[codes[self.rows_]]
        self.errors_ = int(np.sum(np.delete(self._head().predict(X) != self.classes_[codes], self.rows_)))
        bound = compression(
            rows=n,
            features=p,
            columns=len(self.columns_),
            prototypes=len(self.rows_),
            errors=self.errors_,
            classes=len(self.classes_),
            delta=self.delta,
        )
        self.bound_ = replace(bound, baseline=float(1 - np.bincount(codes).max() / n))
        return self

    def _pool(self, X: Array, labels: Array) -> list[int]:
        centred = (X - X[0]) * varying_columns(X)
        ranked = np.argsort(-f_statistics(centred / column_scales(centred), labels), kind="stable")
        given = [] if self.columns is None else list(self.columns)[:POOL]
        return sorted({int(j) for j in [*given, *ranked[:POOL]]})

    def _head(self) -> PrototypeHead:
        return PrototypeHead(
            columns=self.columns_,
            weights=self.weights_,
            prototypes=self.prototypes_,
            labels=self.labels_,
            unit=float(self._unit),
        )

    def offer(self) -> Offer:
        """Say that the `compression` bound is about this classifier.

        Returns
        -------
        Offer
            With itself as `prototypes`.
        """
        check_is_fitted(self, "bound_")
        return Offer(prototypes=self, head=self._head())

    def predict(self, X: Any) -> Array:
        """Predict each row's class.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Finite numbers.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        check_is_fitted(self, "bound_")
        return self._head().predict(read_rows(self, X))
