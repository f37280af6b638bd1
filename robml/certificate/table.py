"""`robml.certify`: the bounds for a user's own fit."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.validation import check_array, check_is_fitted

from robml.bounds.inputs import check_input
from robml.certificate.evidence import Ball, Evidence, Rows
from robml.certificate.quantities import BoundSettings
from robml.certificate.rules import bound_rows
from robml.certificate.space import named, space_of
from robml.learners.arguments import check_count, generator
from robml.learners.prototypes import PrototypeClassifier
from robml.numerics import Array
from robml.numerics.knn import NearestNeighbors
from robml.numerics.ordering import row_keys


def certify(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    X_validation: Any = None,
    radius: float | None = None,
    center: Any = None,
    k: int = 3,
    delta: float = 0.05,
    slope: float = 1.0,
    upper: float = 0.5,
    lower: float = 1.5,
    random_state: Any = 0,
) -> pd.DataFrame:
    """A table of every bound for a fitted estimator, with the failing assumption where one does not apply.

    All rows must be an i.i.d. sample, split at random without stratifying, and the settings must be chosen
    before the data is seen. Neither can be checked here.

    Parameters
    ----------
    estimator : any fitted transformer or classifier.
    X, y : the rows that it was fitted on.
    X_test, y_test : rows that played no part in fitting or tuning, for the hold-out bounds.
    X_validation : other rows, whose mean and extent give the ball that some bounds need.
    radius, center : that ball, stated in advance instead; the centre defaults to the origin.
    k : the number of neighbours in the certified k-NN.
    delta, slope, upper, lower : δ, and the clipped loss's λ and limits.
    random_state : the seed of the order in which rows are paired.

    Returns
    -------
    The columns of bounds.csv, with `tightest` marking the least valid value for each quantity. Each row holds
    with probability 1 − δ; `tightest_delta` is the chance of failure after picking among them.
    `attrs["prototypes"]` is the fitted PrototypeClassifier that the `compression` row certifies.
    """
    check_is_fitted(estimator)
    check_count("k", k)
    settings = BoundSettings(delta, slope, upper, lower)
    if (X_test is None) != (y_test is None):
        raise ValueError("give both X_test and y_test, or neither")
    features = _read(estimator, X, "X")
    held = None if X_test is None else _read(estimator, X_test, "X_test")
    labels = [_labels(y, features, "y")] + ([] if held is None else [_labels(y_test, held, "y_test")])
    if held is not None and not set(labels[0].tolist()) & set(labels[1].tolist()):
        raise ValueError("y_test shares no class with y; give both the same kind of labels")
    classes, codes = np.unique(np.concatenate(labels), return_inverse=True)
    order = generator(random_state).permutation(len(features))
    train = Rows(features[order], codes[order])
    space = space_of(estimator, features) if hasattr(estimator, "transform") else None
    if space is None and not is_classifier(estimator):
        raise ValueError(f"{type(estimator).__name__} is neither a transformer nor a classifier")
    evidence = Evidence(estimator, space, train, len(classes), settings)
    evidence.ball = _ball(estimator, features, X_validation, radius, center)
    if held is not None:
        evidence.test = Rows(held, codes[len(features) :])
        if space is None:
            evidence.classifier = "classifier"
            wrong = estimator.predict(named(estimator, held)) != labels[1]
        else:
            neighbors = NearestNeighbors(space.embed(train.X), train.codes, k, space.similarity)
            wrong = neighbors.predict(space.embed(held)) != evidence.test.codes
        evidence.test_errors = int(np.sum(wrong))
        if _reuses(held, features):
            evidence.holdout_flaw = "the test rows repeat training rows, so they are not held out"
    prototypes = estimator
    if not isinstance(estimator, PrototypeClassifier):
        prototypes = PrototypeClassifier(delta, getattr(estimator, "kept_", None))
        prototypes.fit(named(estimator, train.X), labels[0][order])
        prototypes.rows_ = order[prototypes.rows_]
    elif estimator.delta != delta:
        raise ValueError(f"delta={delta} differs from the classifier's own, {estimator.delta}")
    evidence.prototypes = _Coded(prototypes, classes)
    table = _mark_tightest(pd.DataFrame(bound_rows(evidence, keep_inapplicable=True)), delta)
    table.attrs["prototypes"] = prototypes
    return table


class _Coded:
    """The prototype classifier, answering in class codes."""

    def __init__(self, classifier: PrototypeClassifier, classes: Array) -> None:
        self._classifier = classifier
        self._classes = classes
        self.bound_ = classifier.bound_

    def predict(self, X: Array) -> Array:
        return np.searchsorted(self._classes, self._classifier.predict(named(self._classifier, X)))


def _read(estimator: Any, X: Any, name: str) -> Array:
    expected = getattr(estimator, "feature_names_in_", None)
    if expected is not None and hasattr(X, "columns") and list(X.columns) != list(expected):
        raise ValueError(f"the feature names of {name} differ from those at fit, or are in another order")
    rows = check_array(X, dtype=np.float64, input_name=name)
    if rows.shape[1] != getattr(estimator, "n_features_in_", rows.shape[1]):
        raise ValueError(f"{name} has {rows.shape[1]} columns, but the fit had {estimator.n_features_in_}")
    return rows


def _labels(y: Any, X: Array, name: str) -> Array:
    labels = np.asarray(y).ravel()
    if len(labels) != len(X) or pd.isna(labels).any():
        raise ValueError(f"{name} must hold one label for each of the {len(X)} rows, with none missing")
    return labels


def _reuses(held: Array, train: Array) -> bool:
    """Whether clearly more held rows are copies of training rows than the table's own duplicates explain."""
    keys = row_keys(train)
    counts = np.unique(keys, return_counts=True)[1]
    expected = counts[counts > 1].sum() / len(train)
    copies = np.isin(row_keys(held), keys).sum()
    return bool(copies == len(held) and expected < 0.5) or copies > (0.05 + 1.5 * expected) * len(held) + 3


def _ball(estimator: Any, train: Array, X_validation: Any, radius: float | None, center: Any) -> Ball | None:
    if radius is None:
        if center is not None:
            raise ValueError("center needs a radius")
        if X_validation is None:
            return None
        rows = _read(estimator, X_validation, "X_validation")
        if _reuses(rows, train):
            warnings.warn("X_validation repeats training rows, so it cannot give a radius", stacklevel=3)
            return None
        return Ball.around(rows)
    if X_validation is not None:
        raise ValueError("give X_validation or radius, not both")
    check_input("radius", radius)
    middle = np.zeros(train.shape[1]) if center is None else np.asarray(center, dtype=np.float64)
    if middle.shape != train.shape[1:] or not np.isfinite(middle).all():
        raise ValueError(f"center must hold {train.shape[1]} finite numbers")
    return Ball(middle, float(radius))


def _mark_tightest(table: pd.DataFrame, delta: float) -> pd.DataFrame:
    valid = table[table["status"] != "assumption_unmet"].groupby("quantity")["log10_value"]
    table["tightest"] = table.index.isin(valid.idxmin())
    table["tightest_delta"] = (delta * valid.transform("size")).where(table["tightest"])
    return table
