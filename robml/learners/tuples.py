"""Learning from pairs, triplets or quadruplets, by metric-learn's conventions: one class for each kind of input."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_array, check_is_fitted

from robml.errors import brief, listed
from robml.evaluation.calibration import STRATEGIES, best_threshold
from robml.evaluation.scores import area_under_roc
from robml.learners.core.arguments import check_choice, check_number
from robml.learners.core.offer import Offer, Traits, traits_of
from robml.learners.core.sample import read_weights
from robml.learners.core.tuple_loss import Tuples
from robml.learners.logistic import LogisticMetric
from robml.numerics import Array
from robml.numerics.column_scaling import Blocks
from robml.numerics.ordering import row_keys

KINDS = {2: "pairs", 3: "triplets", 4: "quadruplets"}
# Beyond this many entries, items are kept in single precision, and copies among them are not looked for.
LARGE_ENTRIES = 4_000_000


def fetch(preprocessor: Any, indices: Array) -> Array:
    """The rows that these indices name: positions in an array, or whatever a function takes."""
    if callable(preprocessor):
        try:
            rows = preprocessor(indices)
        except (LookupError, TypeError) as error:
            raise ValueError(f"the preprocessor cannot find an item: {type(error).__name__}: {error}") from None
    else:
        if scipy.sparse.issparse(preprocessor):
            raise ValueError("a sparse preprocessor is not supported; make it dense with X.toarray()")
        table = np.asarray(preprocessor)
        if indices.dtype.kind not in "iu":
            labels = getattr(preprocessor, "index", None)
            places = labels.get_indexer(indices) if isinstance(labels, pd.Index) and indices.dtype.kind != "f" else None
            if places is None:
                raise ValueError(
                    f"indices into the preprocessor must be whole numbers; got {brief(indices.tolist()[0])}"
                )
        else:
            places = indices
        if (absent := (places < 0) | (places >= len(table))).any():
            raise ValueError(f"the index {listed(indices[absent])} is not among the preprocessor's {len(table)} rows")
        rows = np.empty(
            (len(places), *table.shape[1:]), np.float32 if len(places) * table[0].size > LARGE_ENTRIES else np.float64
        )
        for start in range(0, len(places), 10_000):
            rows[start : start + 10_000] = table[places[start : start + 10_000]]
    rows = check_array(
        rows, dtype=[np.float64, np.float32], input_name="the preprocessor's output", copy=callable(preprocessor)
    )
    if len(rows) != len(indices):
        raise ValueError(f"the preprocessor returned {len(rows)} rows for {len(indices)} indices")
    return rows


def read_tuples(tuples: Any, size: int, preprocessor: Any, distinct: bool = False) -> tuple[Array, Array]:
    """A new array of items, and for each tuple their places in it. With `distinct`, each item once, sorted."""
    kind = KINDS[size]
    array = np.asarray(tuples)
    if array.ndim not in (2, 3) or array.shape[1] != size or not len(array):
        other = KINDS.get(array.shape[1]) if array.ndim == 3 or (array.ndim == 2 and preprocessor is not None) else None
        advice = (
            f"for {other}, use From{other.title()}"
            if other and other != kind
            else "for rows with classes, use a learner such as AutoMetric"
        )
        raise ValueError(
            f"{kind} must have the shape (n, {size}, n_features), or (n, {size}) as indices into a preprocessor; "
            f"got {array.shape}; {advice}"
        )
    if array.ndim == 2:
        if preprocessor is None:
            raise ValueError(
                f"{kind} of the shape {array.shape} are indices, and need a preprocessor: the array of items"
            )
        indices, places = np.unique(array, return_inverse=True)
        items = fetch(preprocessor, indices)
    else:
        items = check_array(array.reshape(-1, array.shape[2]), dtype=np.float64, input_name=kind, copy=True)
        places = np.arange(len(items))
    if distinct and items.size <= LARGE_ENTRIES:
        _, first, inverse = np.unique(row_keys(items), return_index=True, return_inverse=True)
        items = items[first].astype(np.float64)
        places = inverse[places]
    return items, places.reshape(-1, size)


def read_pair_labels(y: Any, n_pairs: int) -> tuple[Array, Array]:
    """The two labels as they were given, different first; and for each pair, whether it is the same."""
    labels = np.asarray(y)
    if y is None or labels.shape != (n_pairs,):
        raise ValueError(
            f"y must hold one label for each of the {n_pairs} pairs: +1 for the same, and -1 for different"
        )
    found = set(labels.tolist())
    if not (found <= {-1, 1} or found <= {0, 1}):
        raise ValueError(
            f"y must hold +1 and -1, 1 and 0, or True and False; got {listed(sorted(map(repr, found)))}. "
            "If these are the classes of rows, use a learner such as AutoMetric"
        )
    if len(found) < 2:
        raise ValueError(f"all pairs are {'the same' if 1 in found else 'different'}, and both kinds are needed")
    return np.unique(labels), labels == 1


def warn_of_contradictions(places: Array, same: Array | None) -> None:
    """Warn of tuples that contradict each other. They are kept, as a noisy label is."""
    size = places.max() + 1

    def edge(first: int, second: int) -> Array:
        return np.minimum(places[:, first], places[:, second]) * size + np.maximum(places[:, first], places[:, second])

    if same is not None:
        edges = edge(0, 1)
        count = np.isin(np.unique(edges[same]), edges[~same]).sum() + np.sum((places[:, 0] == places[:, 1]) & ~same)
        text = "pairs are marked both the same and different, or different though their items are equal"
    else:
        near, far = np.unique([edge(0, 1), edge(0, 2) if places.shape[1] == 3 else edge(2, 3)], return_inverse=True)[
            1
        ].reshape(2, -1)
        count = np.isin(near * 2 * len(near) + far, far * 2 * len(near) + near).sum()
        text = f"{KINDS[places.shape[1]]} compare the same two distances in both directions"
    if count:
        warnings.warn(
            f"{count} {text}; these contradictory {KINDS[places.shape[1]]} are kept, and may cancel", stacklevel=4
        )


CHUNK_ENTRIES = 1 << 21


class _FromTuples(BaseEstimator):
    size: int
    traits = Traits(takes_tuples=True)
    _blocks: Blocks | None = None

    def __init__(self, learner: Any = None, preprocessor: Any = None) -> None:
        self.learner = learner
        self.preprocessor = preprocessor

    @property
    def components_(self) -> Array:
        """L, in the units of the items. Assigning to it changes the metric, and leaves any threshold as it is."""
        return self.learner_.components_

    @components_.setter
    def components_(self, L: Array) -> None:
        self.learner_.components_ = np.asarray(L, dtype=np.float64)

    def with_blocks(self, blocks: Any) -> Self:
        """Say which columns of the items are scaled together in later fits, as the outputs of one text are.

        Parameters
        ----------
        blocks : Blocks or None
            The `blocks_` of a fitted `TableEncoder`.

        Returns
        -------
        self
            This estimator.
        """
        self._blocks = blocks
        return self

    def _new_learner(self) -> Any:
        if self.learner is None:
            return LogisticMetric()
        if self.size not in traits_of(self.learner).tuple_sizes:
            able = "PairMetric, ITML" if self.size == 2 else "TripletMetric"
            name = (
                self.learner.__name__ + " (a class, not an instance)"
                if isinstance(self.learner, type)
                else type(self.learner).__name__
            )
            raise ValueError(f"{name} cannot learn from {KINDS[self.size]}; use {able}, ClippedMetric or None")
        learner = clone(self.learner)
        if getattr(learner, "loss", None) in ("pair", "triplet"):
            learner.set_params(loss="pair" if self.size == 2 else "triplet")
        return learner

    def _fit(self, tuples: Any, same: Array | None, weights: Array) -> None:
        learner = self._new_learner().with_blocks(self._blocks)
        used = weights > 0
        items, places = read_tuples(
            tuples if used.all() else np.asarray(tuples)[used], self.size, self.preprocessor, distinct=True
        )
        if same is not None:
            same = same[used]
            if same.all() or not same.any():
                raise ValueError("sample_weight leaves pairs of one kind only, and both kinds are needed")
        warn_of_contradictions(places, same)
        signs = None if same is None else np.where(same, 1.0, -1.0)
        rows = items if isinstance(learner, LogisticMetric) else items.astype(np.float64, copy=False)
        self.learner_ = learner._fit_tuples(rows, Tuples.of(places, signs, weights[used]))
        self.n_features_in_ = items.shape[1]

    def _distances(self, tuples: Any, size: int, *edges: tuple[int, int]) -> list[Array]:
        """Of each edge of each tuple, a chunk at a time; for a bilinear form, minus the similarity."""
        check_is_fitted(self, "components_")
        tuples = np.asarray(tuples)
        step = max(1, CHUNK_ENTRIES // (size * self.n_features_in_))
        parts = []
        for start in range(0, len(tuples), step) if tuples.ndim and len(tuples) else [None]:
            items, places = read_tuples(
                tuples if start is None else tuples[start : start + step], size, self.preprocessor
            )
            parts.append([-self.learner_.pair_score(items[places[:, list(edge)]]) for edge in edges])
        return [np.concatenate(values) for values in zip(*parts, strict=True)]

    def transform(self, X: Any) -> Array:
        """Map items to the learnt space, where the metric is Euclidean.

        Parameters
        ----------
        X : array-like of shape (n_items, n_features), or (n_items,) with a preprocessor
            The items.

        Returns
        -------
        ndarray of shape (n_items, n_outputs)
            Lx for each.
        """
        check_is_fitted(self, "components_")
        if np.ndim(X) == 1 and self.preprocessor is not None:
            X = fetch(self.preprocessor, np.asarray(X))
        return self.learner_.transform(check_array(X, dtype=np.float64))

    def pair_score(self, pairs: Any) -> Array:
        """Score each pair, higher for more similar items.

        Parameters
        ----------
        pairs : array-like of shape (n, 2, n_features), or (n, 2) with a preprocessor
            The pairs.

        Returns
        -------
        ndarray of shape (n,)
            Minus the distance, or the similarity of a bilinear form.
        """
        return -self._distances(pairs, 2, (0, 1))[0]

    def pair_distance(self, pairs: Any) -> Array:
        """Measure the distance within each pair.

        Parameters
        ----------
        pairs : array-like of shape (n, 2, n_features), or (n, 2) with a preprocessor
            The pairs.

        Returns
        -------
        ndarray of shape (n,)
            ‖L(x − x′)‖, not squared.
        """
        if not self.offer().similarity:
            return self._distances(pairs, 2, (0, 1))[0]
        items, places = read_tuples(pairs, 2, self.preprocessor)
        return self.learner_.pair_distance(items[places])

    def get_mahalanobis_matrix(self) -> Array:
        """Return M = LᵀL.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            In the units of the items.
        """
        check_is_fitted(self, "components_")
        return self.learner_.get_mahalanobis_matrix()

    def get_metric(self) -> Callable[..., float]:
        """Return the distance as a function, which later fits leave unchanged.

        Returns
        -------
        callable
            `metric(u, v, squared=False)` of two items.
        """
        check_is_fitted(self, "components_")
        return self.learner_.get_metric()

    def offer(self) -> Offer:
        """Say what the bounds may use of this fit.

        Returns
        -------
        Offer
            The fitted learner's.
        """
        check_is_fitted(self, "components_")
        return self.learner_.offer()


class FromPairs(ClassifierMixin, _FromTuples):
    """Learn a metric from pairs that are the same or different, and verify new pairs by a threshold on the distance.

    Parameters
    ----------
    learner : estimator, optional
        `PairMetric`, `ITML` or `ClippedMetric`, with any of their arguments; it is cloned.
        None is a logistic loss of the distances with a pull of L towards a scaled identity, which needs no tuning.
    preprocessor : array-like of shape (n_items, n_features) or callable, optional
        With one, tuples may be given as indices into it.

    Attributes
    ----------
    learner_ : MetricLearner
        The fitted learner.
    components_ : ndarray of shape (n_outputs, n_features)
        L, in the units of the items.
    threshold_ : float
        A pair is the same if its distance is at most this.
    classes_ : ndarray of shape (2,)
        The labels for different and for the same, as they were given.
    n_features_in_ : int
        The number of columns of an item.

    References
    ----------
    W. de Vazelhes, CJ Carey, Y. Tang, N. Vauquier and A. Bellet. metric-learn: metric learning algorithms in Python.
    Journal of Machine Learning Research 21(138), 2020.

    Examples
    --------
    >>> import numpy as np, robml
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> pairs = np.random.default_rng(0).integers(len(X), size=(600, 2))
    >>> same = y[pairs[:, 0]] == y[pairs[:, 1]]
    >>> robml.FromPairs(preprocessor=X).fit(pairs[:300], same[:300]).score(pairs[300:], same[300:]) > 0.95
    True
    """

    size = 2

    def fit(
        self, pairs: Any, y: Any, sample_weight: Any = None, calibration_params: dict[str, Any] | None = None
    ) -> Self:
        """Learn the metric, and calibrate the threshold on the same pairs.

        Parameters
        ----------
        pairs : array-like of shape (n, 2, n_features), or (n, 2) with a preprocessor
            The pairs.
        y : array-like of shape (n,)
            +1 (or 1, or True) for the same, and -1 (or 0, or False) for different.
        sample_weight : array-like of shape (n,), optional
            Each tuple's weight in the loss. Only their proportions matter.
        calibration_params : dict, optional
            Arguments for `calibrate_threshold`.

        Returns
        -------
        self
            The fitted estimator.
        """
        if np.ndim(pairs) < 2 or np.shape(pairs)[1] != 2:
            read_tuples(pairs, 2, self.preprocessor)  # which names the right class
        self.classes_, same = read_pair_labels(y, len(pairs))
        _check_calibration(**(calibration_params or {}))
        weights = read_weights(sample_weight, len(same))
        self._fit(pairs, same, weights)
        used = weights > 0
        distances = self._distances(pairs, 2, (0, 1))[0]
        self.threshold_ = best_threshold(
            distances[used], same[used], **(calibration_params or {}), weights=weights[used]
        )
        return self

    def calibrate_threshold(
        self,
        pairs_valid: Any,
        y_valid: Any,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
    ) -> Self:
        """Choose the threshold on these pairs, which should be new to the fit.

        Parameters
        ----------
        pairs_valid : array-like of shape (n, 2, n_features), or (n, 2) with a preprocessor
            The pairs.
        y_valid : array-like of shape (n,)
            +1 (or 1, or True) for the same, and -1 (or 0, or False) for different.
        strategy : {"accuracy", "f_beta", "max_tpr", "max_tnr"}, default="accuracy"
            What to maximise. "max_tpr" keeps the true negative rate at `min_rate` or more, so the false positive
            rate is at most 1 − `min_rate`. "max_tnr" keeps the true positive rate there.
        min_rate : float, optional
            From 0 to 1.
        beta : float, default=1.0
            The weight of recall in "f_beta".

        Returns
        -------
        self
            With the new `threshold_`.
        """
        _check_calibration(strategy, min_rate, beta)
        distances = self._distances(pairs_valid, 2, (0, 1))[0]
        self.threshold_ = best_threshold(
            distances, read_pair_labels(y_valid, len(distances))[1], strategy, min_rate, beta
        )
        return self

    def set_threshold(self, threshold: float) -> Self:
        """Set the threshold by hand.

        Parameters
        ----------
        threshold : float
            The largest distance, not squared, at which a pair is the same.

        Returns
        -------
        self
            With the new `threshold_`.
        """
        check_is_fitted(self, "components_")
        check_number("threshold", threshold, -np.inf, finite=False)
        self.threshold_ = float(threshold)
        return self

    def decision_function(self, pairs: Any) -> Array:
        """Score each pair, higher for more similar items.

        Parameters
        ----------
        pairs : array-like of shape (n, 2, n_features), or (n, 2) with a preprocessor
            The pairs.

        Returns
        -------
        ndarray of shape (n,)
            Minus the distance, as in metric-learn: the boundary is at −`threshold_`, not at 0.
        """
        return self.pair_score(pairs)

    def predict(self, pairs: Any) -> Array:
        """Say whether each pair is the same.

        Parameters
        ----------
        pairs : array-like of shape (n, 2, n_features), or (n, 2) with a preprocessor
            The pairs.

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes_`.
        """
        is_same = -self.pair_score(pairs) <= self.threshold_
        return self.classes_[is_same.astype(int)]

    def score(self, pairs: Any, y: Any) -> float:
        """Compute the area under the ROC curve, which needs no threshold.

        Parameters
        ----------
        pairs : array-like of shape (n, 2, n_features), or (n, 2) with a preprocessor
            The pairs.
        y : array-like of shape (n,)
            +1 (or 1, or True) for the same, and -1 (or 0, or False) for different.

        Returns
        -------
        float
            The chance that a pair that is the same is nearer than one that is not.
        """
        scores = self.pair_score(pairs)
        return area_under_roc(read_pair_labels(y, len(scores))[1], scores)


def _check_calibration(strategy: str = "accuracy", min_rate: float | None = None, beta: float = 1.0) -> None:
    check_choice("strategy", strategy, *STRATEGIES)
    check_number("beta", beta)
    if strategy in ("max_tpr", "max_tnr"):
        check_number("min_rate", min_rate)
        if (min_rate or 0) > 1:
            raise ValueError(f"min_rate must be from 0 to 1; got {min_rate}")


class _FromComparisons(_FromTuples):
    def _fit_comparisons(self, tuples: Any, y: Any, sample_weight: Any) -> Self:
        if y is not None and not np.all(np.asarray(y) == 1):
            raise ValueError(
                f"{KINDS[self.size]} take no y: put the nearer items first. For weights, use sample_weight"
            )
        self._fit(tuples, None, read_weights(sample_weight, max(len(tuples), 1)))
        return self

    def decision_function(self, tuples: Any) -> Array:
        """Measure by how much each tuple is in the right order.

        Parameters
        ----------
        tuples : array-like
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            The distance that should be longer, minus the one that should be shorter.
        """
        near, far = self._distances(tuples, self.size, (0, 1), (0, 2) if self.size == 3 else (2, 3))
        return far - near

    def predict(self, tuples: Any) -> Array:
        """Say whether each tuple is in the right order.

        Parameters
        ----------
        tuples : array-like
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            +1 if it is, and -1 if not or if the distances tie.
        """
        return np.where(self.decision_function(tuples) > 0, 1, -1)

    def score(self, tuples: Any, y: Any = None) -> float:
        """Compute the share of tuples that are in the right order.

        Parameters
        ----------
        tuples : array-like
            As for `fit`.
        y : None
            Not used.

        Returns
        -------
        float
            The accuracy.
        """
        return float(np.mean(self.predict(tuples) > 0))


class FromTriplets(_FromComparisons):
    """Learn a metric from triplets (a, b, c), in each of which a is nearer to b than to c.

    Parameters
    ----------
    learner : estimator, optional
        `TripletMetric` or `ClippedMetric`, with any of their arguments; it is cloned.
        None is a logistic loss of the distances with a pull of L towards a scaled identity, which needs no tuning.
    preprocessor : array-like of shape (n_items, n_features) or callable, optional
        With one, tuples may be given as indices into it.

    Attributes
    ----------
    learner_ : MetricLearner
        The fitted learner.
    components_ : ndarray of shape (n_outputs, n_features)
        L, in the units of the items.
    n_features_in_ : int
        The number of columns of an item.

    References
    ----------
    W. de Vazelhes, CJ Carey, Y. Tang, N. Vauquier and A. Bellet. metric-learn: metric learning algorithms in Python.
    Journal of Machine Learning Research 21(138), 2020.

    Examples
    --------
    >>> import numpy as np, robml
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> drawn = np.random.default_rng(0).integers(len(X), size=(3000, 3))
    >>> triplets = drawn[(y[drawn[:, 0]] == y[drawn[:, 1]]) & (y[drawn[:, 0]] != y[drawn[:, 2]])]
    >>> robml.FromTriplets(preprocessor=X).fit(triplets[:300]).score(triplets[300:]) > 0.95
    True
    """

    size = 3

    def fit(self, triplets: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the metric.

        Parameters
        ----------
        triplets : array-like of shape (n, 3, n_features), or (n, 3) with a preprocessor
            The triplets.
        y : None
            Not used: the order within each tuple says it all.
        sample_weight : array-like of shape (n,), optional
            Each tuple's weight in the loss. Only their proportions matter.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_comparisons(triplets, y, sample_weight)


class FromQuadruplets(_FromComparisons):
    """Learn a metric from quadruplets (a, b, c, d), in each of which a and b are nearer than c and d.

    Parameters
    ----------
    learner : estimator, optional
        `TripletMetric` or `ClippedMetric`, with any of their arguments; it is cloned.
        None is a logistic loss of the distances with a pull of L towards a scaled identity, which needs no tuning.
    preprocessor : array-like of shape (n_items, n_features) or callable, optional
        With one, tuples may be given as indices into it.

    Attributes
    ----------
    learner_ : MetricLearner
        The fitted learner.
    components_ : ndarray of shape (n_outputs, n_features)
        L, in the units of the items.
    n_features_in_ : int
        The number of columns of an item.

    References
    ----------
    W. de Vazelhes, CJ Carey, Y. Tang, N. Vauquier and A. Bellet. metric-learn: metric learning algorithms in Python.
    Journal of Machine Learning Research 21(138), 2020.

    Examples
    --------
    >>> import numpy as np, robml
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> drawn = np.random.default_rng(0).integers(len(X), size=(3000, 4))
    >>> quadruplets = drawn[(y[drawn[:, 0]] == y[drawn[:, 1]]) & (y[drawn[:, 2]] != y[drawn[:, 3]])]
    >>> robml.FromQuadruplets(preprocessor=X).fit(quadruplets[:300]).score(quadruplets[300:]) > 0.95
    True
    """

    size = 4

    def fit(self, quadruplets: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the metric.

        Parameters
        ----------
        quadruplets : array-like of shape (n, 4, n_features), or (n, 4) with a preprocessor
            The quadruplets.
        y : None
            Not used: the order within each tuple says it all.
        sample_weight : array-like of shape (n,), optional
            Each tuple's weight in the loss. Only their proportions matter.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_comparisons(quadruplets, y, sample_weight)
