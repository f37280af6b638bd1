"""From an estimator and encoded training rows to a Predictor. Test rows never come here."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from robml.certificate.space import Space, space_of
from robml.evaluation.splitters import Rows
from robml.learners.head_fitting import HeadProblem, fit_head
from robml.learners.offer import Offer, offer_of
from robml.learners.predictors import fit_with_structure
from robml.model.predictor import Predictor
from robml.numerics import Array
from robml.numerics.outliers import OutlierWarning
from robml.predictors.heads import Head, KnnHead, LocalHead

# The table reader reports outliers once, by the column's name.
_UNREPORTED = (DeprecationWarning, FutureWarning, OutlierWarning)


@dataclass(frozen=True, kw_only=True)
class Training:
    rows: Rows
    classes: list[str]  # empty for a numeric target
    groups: Array | None = None
    times: Array | None = None

    def take(self, rows: Array) -> "Training":
        groups, times = (None if values is None else values[rows] for values in (self.groups, self.times))
        return replace(self, rows=Rows(self.rows.X[rows], self.rows.y[rows]), groups=groups, times=times)


@dataclass(frozen=True, kw_only=True)
class Fit:
    estimator: Any
    offer: Offer
    space: Space | None
    predictor: Predictor
    converged: bool | None  # None if the estimator does not say
    warnings: list[str]
    seconds: float
    choice: dict[str, Any] = field(default_factory=dict)  # of the tuned arguments

    @property
    def k(self) -> int | None:
        """None unless plain k-NN predicts."""
        reference = self.predictor.reference
        return reference.k if reference is not None and self.predictor.head is reference else None

    def with_k(self, k: int) -> "Fit":
        assert self.predictor.reference is not None
        head = replace(self.predictor.reference, k=k)
        return replace(self, predictor=replace(self.predictor, head=head, reference=head))


@dataclass(frozen=True, kw_only=True)
class EstimatorHead(Head):
    """Another library's `predict`. It cannot be saved without a pickle."""

    reads_rows: ClassVar[bool] = True
    estimator: Any
    seen: Array  # the class codes among the training rows
    n_classes: int

    def predict(self, points: Array) -> Array:
        predictions = np.reshape(self.estimator.predict(np.array(points)), len(points))
        if self.n_classes and not np.isin(predictions, np.arange(self.n_classes)).all():
            raise ValueError("predict returned something other than a class; for numbers, set `task: regression`")
        return predictions.astype(np.int64 if self.n_classes else np.float64)

    def probabilities(self, points: Array) -> Array | None:
        probabilities = np.zeros((len(points), self.n_classes))
        probabilities[:, self.seen] = self.estimator.predict_proba(np.array(points))
        return probabilities


def train(build: Callable[[], Any], training: Training, classifier: str, k: int, search: str = "exact") -> Fit:
    """`classifier` is "knn", "own", "kernel" or "auto"."""
    X, y = training.rows
    n_classes = len(training.classes)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        started = time.perf_counter()
        estimator = _fitted(build(), training)
        seconds = time.perf_counter() - started
        offer = offer_of(estimator)
        space = space_of(estimator, X)
        reference = None
        if space is not None:
            points = space.embed(X)
            reference = KnnHead(
                points=points, y=y, k=k, n_classes=n_classes, similarity=space.similarity, search=search
            )
        head: Head | None = reference
        if classifier == "own":
            head = offer.head or EstimatorHead(estimator=estimator, seen=np.unique(y), n_classes=n_classes)
            if isinstance(head, LocalHead):
                head = replace(head, n_classes=n_classes)  # the training rows may lack a class
        elif classifier != "knn" and space is not None:
            started = time.perf_counter()
            head = _fitted_head(classifier, build, estimator, space, training)
            seconds += time.perf_counter() - started
    assert head is not None
    if isinstance(head, KnnHead) and reference is not None and head is not reference:
        head = replace(head, points=reference.points, search=search)
    converged = getattr(estimator, "converged_", None)
    if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
        converged = False
    return Fit(
        estimator=estimator,
        offer=offer,
        space=space,
        predictor=Predictor(head=head, embed=space.embed if space else None, reference=reference),
        converged=bool(converged) if isinstance(converged, bool | np.bool_) else None,
        warnings=sorted({str(w.message).strip()[:300] for w in caught if not issubclass(w.category, _UNREPORTED)}),
        seconds=seconds,
    )


def _fitted(estimator: Any, training: Training) -> Any:
    X, y = training.rows
    # robml's metrics ignore the classes' names but quote them in warnings; other estimators get codes.
    quotes = getattr(estimator, "quotes_class_names", False) and training.classes and not hasattr(estimator, "predict")
    labels = np.array(training.classes, dtype=object if len(y) > 100_000 else None)[y] if quotes else y.copy()
    # Another library's estimator may overwrite its input.
    is_own = type(estimator).__module__.startswith("robml.learners.")
    fit_with_structure(estimator, X if is_own else np.array(X), labels, training.groups, training.times)
    return estimator


def _fitted_head(kind: str, build: Callable[[], Any], estimator: Any, space: Space, training: Training) -> Head:
    def refit(rows: Array) -> Callable[[Array], Array]:
        part = training.take(rows)
        found = space_of(_fitted(build(), part), part.rows.X)
        assert found is not None
        return found.embed

    problem = HeadProblem(
        X=training.rows.X,
        y=training.rows.y,
        n_classes=len(training.classes),
        groups=training.groups,
        times=training.times,
        similarity=space.similarity,
    )
    return fit_head(kind, problem, estimator, space.embed, refit)
