"""A diagonal metric that gives most columns no weight, so that noise does not hurt it."""

import math
from dataclasses import replace

import numpy as np

from robml.learners.base import MetricLearner
from robml.learners.inputs.arguments import check_choice, check_flag, check_number
from robml.learners.inputs.sample import Sample, column_scales
from robml.learners.losses.base import Loss
from robml.learners.losses.soft_neighbors import SoftNeighborLoss, SoftRegressionLoss
from robml.learners.offer import Offer
from robml.learners.solvers import lbfgs
from robml.learners.solvers.diagonal import drop_weak_columns, minimize_diagonal
from robml.learners.solvers.factored import factored_objective
from robml.learners.solvers.relevance import ExtendedBIC
from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array

ROUGHNESS = 10.0
SCREENING = 100.0
SEARCH_ROWS = 1000
MAX_ANCHORS = 4000


def auto_strength(n_rows: int, n_features: int) -> float:
    return 0.12 * math.sqrt(math.log(n_features + 1) / n_rows)


class SparseMetric(MetricLearner):
    """A diagonal metric that gives most columns no weight, so that noise columns do not hurt it.

    It minimises NCA's soft leave-one-out error plus strength·Σw over M = diag(w), w ≥ 0, from three starts. Among
    many columns some fit by chance, so keeping k of the q that fail an F test is also charged
    column_price·ln C(q, k)/n_rows, as in the extended BIC. `transform` returns the kept columns, heaviest first,
    each times the root of its weight.

    Parameters
    ----------
    strength : float or "auto", default="auto"
        The cost of a unit of weight. "auto" is 0.12·√(ln(n_features + 1)/n_rows).
    refine : bool, default=False
        Go on to learn a full matrix on the kept columns, with strength·tr(M) as its cost.
    column_price : float, default=0.25
        The weight of the extended BIC's term, which `objective_` leaves out. 0 turns it off.
    standardize : bool, default=True
        Scale the columns on the training rows, and fold the scaling into `components_`. Without it, a column in
        large units is cheap to keep.
    max_iter : int, default=2000
        The limit on L-BFGS steps from each start.
    tol : float, default=1e-6
        The gain of a step below which they stop.
    task : {"classification", "regression"}, default="classification"
        With a numeric target, the loss is half the squared error of the soft neighbours' mean.
    n_components : int, optional
        Keep at most this many columns: the heaviest, with their weights fitted again.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        w, in the fitted coordinates.
    kept_ : ndarray of shape (n_kept,)
        The positions of the columns with w > 0, heaviest first.
    kept_columns_ : dict of str to float
        Their weights by name, or by "x0", "x1"... if X has no names.
    strength_ : float
        The strength used.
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
    J. Goldberger, S. Roweis, G. Hinton and R. Salakhutdinov. Neighbourhood components analysis. Advances in Neural
    Information Processing Systems 17, 2004.

    J. Chen and Z. Chen. Extended Bayesian information criteria for model selection with large model spaces.
    Biometrika 95(3), 2008.

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_iris
    >>> sorted(robml.SparseMetric().fit(*load_iris(return_X_y=True, as_frame=True)).kept_columns_)
    ['petal length (cm)', 'petal width (cm)']
    """

    def __init__(
        self,
        strength: float | str = "auto",
        refine: bool = False,
        column_price: float = 0.25,
        standardize: bool = True,
        max_iter: int = 2000,
        tol: float = 1e-6,
        task: str = "classification",
        n_components: int | None = None,
    ) -> None:
        self.strength = strength
        self.refine = refine
        self.column_price = column_price
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.task = task
        self.n_components = n_components

    def _check_arguments(self, n_features: int) -> None:
        if isinstance(self.strength, str):
            check_choice("strength, unless it is a number,", self.strength, "auto")
        else:
            check_number("strength", self.strength)
        check_number("column_price", self.column_price)
        check_flag("refine", self.refine)

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        return 8.0 * n_rows * n_features

    def _keeps_constant_columns(self) -> bool:
        return False

    def _n_outputs(self, n_rows: int, n_features: int) -> int:
        return 1

    def _solve(self, sample: Sample) -> Solution:
        n, p = sample.X.shape
        self.strength_ = auto_strength(n, p) if isinstance(self.strength, str) else float(self.strength)
        # The solver always sees unit variances; raw units only change what each column's weight costs.
        spread = np.ones(p) if self.standardize else column_scales(sample.X)
        X = sample.X if self.standardize else sample.X / spread
        labels = sample.labels
        costs = self.strength_ / spread**2
        charge = ExtendedBIC(X, labels, float(self.column_price))
        y = labels if sample.target is None else sample.target
        loss_of = SoftNeighborLoss if sample.target is None else SoftRegressionLoss
        if n <= SEARCH_ROWS:
            loss = loss_of(y, n)
            found = self._best_start(loss, X, costs, charge)
        else:
            # Any leading part of this order is a random sample, and it is the same at every fit.
            order = np.random.default_rng(0).permutation(n)
            X = X[order]
            y = y[order]
            found = self._best_start(loss_of(y[:SEARCH_ROWS], SEARCH_ROWS), X[:SEARCH_ROWS], costs, charge)
            loss = loss_of(y, min(n, MAX_ANCHORS))
            found = self._follow(loss, X, [costs], found.point)
        if self.n_components and np.count_nonzero(found.point) > self.n_components:
            heaviest = np.argsort(-found.point, kind="stable")[: self.n_components]
            refit = self._follow(loss, X[:, heaviest], [costs[heaviest]], found.point[heaviest])
            found = replace(refit, point=np.bincount(heaviest, refit.point, p), n_iter=found.n_iter + refit.n_iter)
        weights = found.point / spread**2
        kept = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        self._name_columns(sample.columns[kept], weights[kept])
        small = np.diag(np.sqrt(found.point[kept]))
        if self.refine and len(kept) > 1:
            refined = self._refine(loss, X[:, kept], costs[kept], small)
            outcome = refined.outcome if found.outcome is Outcome.CONVERGED else found.outcome
            small = refined.point
            found = replace(refined, n_iter=found.n_iter + refined.n_iter, outcome=outcome)
        L = np.zeros((max(len(kept), 1), p))
        L[: len(kept), kept] = small / spread[kept]
        return replace(found, point=L)

    def _best_start(self, loss: Loss, X: Array, costs: Array, charge: ExtendedBIC) -> Solution:
        """Small weights find columns that matter alone; larger ones, charged gently, those that matter jointly."""
        p = X.shape[1]
        ramp = [costs / 10, costs / 3, costs]
        starts = [(1 / p, [costs]), (1 / math.sqrt(p), ramp), (3 / math.sqrt(p), ramp)]
        # The starts only compete, so they can afford single precision and a looser tolerance.
        rough = X.astype(np.float32)
        fits = [self._follow(loss, rough, path, np.full(p, weight), ROUGHNESS) for weight, path in starts]
        # A start that ends with no column at all has learned nothing, however cheaply.
        fits = [fit for fit in fits if fit.point.any()] or fits
        totals = np.array([fit.objective + charge(np.flatnonzero(fit.point)) for fit in fits])
        # Starts that reach one optimum differ by rounding, which must not choose between them.
        best = fits[int(np.argmax(totals <= totals.min() + 100 * self.tol))]
        polished = self._follow(loss, X, [costs], best.point)
        best = replace(polished, n_iter=best.n_iter + polished.n_iter)
        return drop_weak_columns(loss, X, costs, best, charge, int(self.max_iter), self.tol)

    def _follow(self, loss: Loss, X: Array, path: list[Array], w: Array, roughness: float = 1.0) -> Solution:
        n_iter = 0
        for costs in path:
            # The early stages only screen columns for the last.
            is_last = costs is path[-1]
            tol = self.tol * (roughness if is_last else SCREENING)
            found = minimize_diagonal(loss, X, costs, w, int(self.max_iter) - n_iter, tol, thorough=is_last)
            w = found.point
            n_iter = n_iter + found.n_iter
        return replace(found, n_iter=n_iter)

    def _refine(self, loss: Loss, X: Array, costs: Array, start: Array) -> Solution:
        def trace(L: Array) -> tuple[float, Array]:
            return float(np.vdot(L * costs, L)), 2.0 * L * costs

        objective = factored_objective(X, loss, 0.0, trace)
        return lbfgs.minimize(objective, start, int(self.max_iter), float(self.tol), floor=1.0)

    def offer(self) -> Offer:
        """Say what the bounds may use of this fit.

        Returns
        -------
        Offer
            L, and the columns that it kept.
        """
        return replace(super().offer(), selected={int(j): float(self.weights_[j]) for j in self.kept_})

    def _name_columns(self, kept: Array, weights: Array) -> None:
        self.kept_ = kept
        self.weights_ = np.zeros(self.n_features_in_)
        self.weights_[kept] = weights
        names = getattr(self, "feature_names_in_", None)
        self.kept_columns_ = {f"x{j}" if names is None else str(names[j]): float(self.weights_[j]) for j in kept}
