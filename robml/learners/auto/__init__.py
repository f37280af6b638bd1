"""The default learner: a sum of metrics whose errors differ, or one of them where that is clearly better."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from robml.learners.auto.mixture import CANDIDATES, Ingredients, choose, stacked
from robml.learners.inputs.arguments import generator
from robml.learners.inputs.sample import Sample, prepare
from robml.learners.inputs.stream import BatchDrawer, Stream
from robml.learners.offer import Fold, Offer
from robml.learners.scalable import ScalableLearner
from robml.learners.solvers.neighborhood import STRENGTH, minibatch_start, on_minibatches, with_variance
from robml.learners.solvers.process import Process
from robml.learners.solvers.solution import Outcome, Solution
from robml.learners.solvers.span import leading_directions
from robml.numerics import Array
from robml.numerics.importance import column_importances
from robml.numerics.row_info import take
from robml.predictors.embedding import Embedding
from robml.progress import log

# A long table's candidates are compared on this many rows, with at least so many from a class.
SAMPLE_ROWS = 2000
SAMPLE_ROWS_PER_CLASS = 20
MAX_SAMPLED_COLUMNS = 20_000
MAX_STEPS = 1000
TOLERANCE = 1e-3
# Rows of unit length count as embeddings from this size on.
EMBEDDING_COLUMNS = 32
EMBEDDING_ROWS = 200


class AutoMetric(ScalableLearner):
    """One linear map, made of several learners' metrics and chosen on inner folds. It needs no tuning.

    By default it stacks five maps, each scaled to the same total variance: a kernel fit's gradient outer product,
    shrunk NCA, `SparseMetric`, a shrunk discriminant and `LMNN`. It leaves that sum for `SparseMetric` alone, the sum
    on the columns that it keeps, or `LMNN` alone, only if 5-NN on three inner folds gains two paired standard errors.
    For a numeric target the sum is of the full and the diagonal gradient outer product.

    Beyond 3,000 rows it chooses on a sample, and goes on from there by minibatch NCA. Sparse rows, and embeddings
    (rows of unit length), go to minibatch NCA directly; for embeddings the output is scaled to unit length too.

    Parameters
    ----------
    task : {"classification", "regression"}, default="classification"
        Whether y holds classes or numbers.
    n_components : int, optional
        The width of the output: the directions that best keep the training rows' learnt distances.
    random_state : int, RandomState or None, default=0
        The seed of the inner folds and the minibatches.
    verbose : bool, default=False
        Print each stage as it starts.

    Attributes
    ----------
    choice_ : str
        The candidate that it took. Inside the default model it is "evidence" where that member is used alone.
    parts_ : dict of str to float
        The parts of that candidate, and each one's share of the mapped rows' variance.
    candidate_losses_ : dict of str to float
        The held-out Brier score or squared error of the candidates that were judged on every fold.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the mapped rows' variance.
    importances_ : dict of str to float
        The same by name, largest first.
    normalize_ : bool
        Whether it took the rows for embeddings, so that `transform` is L(x − `mean_`) scaled to unit length.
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

    References
    ----------
    A. Radhakrishnan, D. Beaglehole, P. Pandit and M. Belkin. Mechanism for feature learning in neural networks and
    backpropagation-free machine learning models. Science 383, 2024.

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> sorted(list(robml.AutoMetric().fit(X, y).importances_)[:2])
    ['petal length (cm)', 'petal width (cm)']
    """

    def __init__(
        self,
        task: str = "classification",
        n_components: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.task = task
        self.n_components = n_components
        self.random_state = random_state
        self.verbose = verbose

    # Its parts always see standardised columns, so the runner scales nothing.
    traits = ScalableLearner.traits._replace(weighs_raw_columns=True)

    def _normalizes(self) -> bool:
        return self.normalize_

    def _streams(self, X: Any) -> bool:
        self.normalize_ = self.task == "classification" and is_embedding(X)
        self._folds: list[tuple[Array, Array, Array]] = []
        return self.normalize_ or super()._streams(X)

    def _solve(self, sample: Sample) -> Solution:
        candidates = CANDIDATES[self.task]
        choice = choose(sample, candidates, generator(self.random_state))
        log.info(f"fitting the {choice.name} metric")
        parts = Ingredients(sample, {})
        self.choice_ = choice.name
        maps = stacked(parts, candidates[choice.name])
        if not maps:
            self.choice_ = "sum"
            maps = stacked(parts, candidates["sum"]) or {
                "identity": with_variance(np.eye(sample.X.shape[1]), sample.X, 1.0)
            }
        for name, reason in parts.failures.items():
            warnings.warn(f"AutoMetric goes on without its part {name!r}, which failed: {reason}", stacklevel=4)
        self.parts_ = dict.fromkeys(maps, 1 / len(maps))
        self.candidate_losses_ = choice.losses
        self._folds = [
            (sample.rows[train], sample.rows[held], self._in_all_columns(self._compact(L, sample.X[train]), sample))
            for train, held, L in choice.folds
        ]
        L = self._compact(np.vstack(list(maps.values())), sample.X)
        return Solution(point=L, objective=choice.losses.get(choice.name, np.nan), n_iter=1, outcome=Outcome.CONVERGED)

    def _compact(self, L: Array, X: Array) -> Array:
        """The stack's own metric with no more rows than it needs, or its best `n_components`."""
        used = np.flatnonzero(L.any(axis=0))
        if len(L) > len(used) > 0:
            square = np.zeros((len(used), L.shape[1]))
            square[:, used] = np.linalg.qr(L[:, used], mode="r")
            L = square
        Z = X @ L.T
        return leading_directions(L, Z - Z.mean(axis=0), min(self.n_components or len(L), len(L)))

    def _in_all_columns(self, L: Array, sample: Sample) -> Array:
        full = np.zeros((len(L), self.n_features_in_))
        full[:, sample.columns] = L / sample.scale
        return full

    def _solve_stream(self, stream: Stream, rng: np.random.Generator) -> Solution:
        n, p = stream.X.shape
        if self.normalize_ or stream.is_sparse or p > MAX_SAMPLED_COLUMNS:
            self.choice_ = "nca"
            self.parts_ = {"nca": 1.0}
            self.candidate_losses_ = {}
            start = minibatch_start(stream, self.n_components, self.normalize_, rng)
        else:
            rows = BatchDrawer(stream.labels, np.arange(n), rng)(SAMPLE_ROWS, SAMPLE_ROWS_PER_CLASS)
            start = self._solve_sample(stream, rows, rng)
        log.info("refining the metric on minibatches")
        found = on_minibatches(stream, start, self.normalize_, STRENGTH, MAX_STEPS, TOLERANCE, rng)
        # It takes the best point so far, and has no limit for a user to raise.
        return replace(found, outcome=Outcome.CONVERGED)

    def _solve_sample(self, stream: Stream, rows: Array, rng: np.random.Generator) -> Array:
        classes, codes = np.unique(stream.labels[rows], return_inverse=True)
        target = take(stream.target, rows)
        X = stream.read(rows).astype(np.float64)
        if len(classes) < 2 or not np.ptp(X, axis=0).any():
            self.choice_ = "nca"
            self.parts_ = {"nca": 1.0}
            return minibatch_start(stream, self.n_components, self.normalize_, rng)
        sample = prepare(X, classes, codes, True, False, getattr(self, "feature_names_in_", None), target, self._blocks)
        L = self._solve(replace(sample, info=stream.info.take(rows[sample.rows]))).point
        self._folds = []  # they stand for the sample, not for the refined map
        return self._in_all_columns(L, sample)

    def _adopt(self, process: Process, X: Array, y: Array, columns: Any) -> Self:
        """Take the process's diagonal map, where the default model has no use for the rotations."""
        self._forget()
        self._read_y(y)
        self.n_features_in_ = X.shape[1]
        if columns is not None:
            self.feature_names_in_ = columns
        self.choice_ = "evidence"
        self.parts_ = {"evidence": 1.0}
        self.candidate_losses_ = {}
        self.normalize_ = False
        self._folds = []
        L = process.embedding.L[: self.n_components]
        self.components_ = np.pad(L, ((0, max((self.n_components or 0) - len(L), 0)), (0, 0)))
        self.mean_ = process.metric.center
        self.scale_ = process.metric.scale
        self._record(process.solution)
        self._describe(X)
        return self

    def _describe(self, X: Any) -> None:
        self.feature_importances_ = column_importances(self.components_, X)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        order = np.argsort(-self.feature_importances_, kind="stable")
        self.importances_ = {str(names[j]): float(self.feature_importances_[j]) for j in order}

    def offer(self) -> Offer:
        """Say what the bounds may use of this fit.

        Returns
        -------
        Offer
            L, and the fits of its inner folds.
        """
        folds = [Fold(train, held, Embedding(L=L, center=self.mean_)) for train, held, L in self._folds]
        return replace(super().offer(), folds=folds or None, choice=self.choice_)


def is_embedding(X: Any) -> bool:
    if scipy.sparse.issparse(X) or X.shape[1] < EMBEDDING_COLUMNS or len(X) < EMBEDDING_ROWS:
        return False
    some = X[:: max(1, len(X) // 2000)].astype(np.float64)
    with np.errstate(over="ignore"):
        return bool(
            np.mean(np.abs(np.linalg.norm(some, axis=1) - 1) < 0.01) > 0.99 and np.count_nonzero(some) > some.size / 2
        )
