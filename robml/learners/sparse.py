"""A diagonal metric that gives most columns no weight, so that noise does not hurt it.

References
----------
J. Goldberger, S. Roweis, G. Hinton and R. Salakhutdinov. Neighbourhood components analysis. NIPS 17, 2004.
"""

import math
from dataclasses import replace

import numpy as np
import scipy.optimize

from robml.learners.core.arguments import check_choice, check_flag, check_number
from robml.learners.core.base import MetricLearner
from robml.learners.core.discriminant import ExtendedBIC
from robml.learners.core.factored import factored_objective
from robml.learners.core.loss import BlockLoss, Loss, exact_value
from robml.learners.core.offer import Offer
from robml.learners.core.optimizers import Outcome, Solution, lbfgs
from robml.learners.core.sample import Sample, column_scales
from robml.numerics import Array
from robml.numerics.compiled import compiled, inlined


class SoftNeighborLoss(BlockLoss):
    """The mean chance, over the first `n_anchors` rows, of drawing a neighbour from another class."""

    def __init__(self, labels: Array, n_anchors: int) -> None:
        self.labels = labels
        self.n_anchors = n_anchors

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        np.fill_diagonal(values[:, start:], np.inf)
        return _soft_errors(values, values.min(axis=1), start, self.labels, 1.0 / self.n_anchors), math.nan


@inlined
def _decay(x: float) -> float:
    """exp(−x) for x ≥ 0, within 1e-13, in a form that vectorises; the library's exp took half of a fit.

    The floor at exp(−40) also keeps subnormal numbers, which are very slow, out of the products that follow.
    """
    t = min(x, 40.0) * (-1.0 / 64)
    tail = 1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320))))
    root = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * tail)))
    root *= root
    root *= root
    root *= root
    root *= root
    root *= root
    return root * root


@compiled
def _soft_errors(odds: Array, nearest: Array, start: int, labels: Array, share: float) -> float:
    total = 0.0
    for i in range(len(odds)):
        row = odds[i]
        own = labels[start + i]
        everyone = same = 0.0
        least = nearest[i]
        for j in range(row.size):
            row[j] = _decay(row[j] - least)
        for j in range(row.size):
            everyone += row[j]
            same += row[j] if labels[j] == own else 0.0
        right = same / everyone
        scale = share / everyone
        total += 1.0 - right
        for j in range(row.size):
            row[j] *= scale * (1.0 - right if labels[j] == own else -right)
    return total * share


class SoftNeighborLogLoss(BlockLoss):
    """The mean of −ln P(the neighbour has the row's class). A row that is alone in its class adds nothing."""

    def __init__(self, labels: Array) -> None:
        self.labels = labels
        self.n_anchors = len(labels)
        self.counted = np.bincount(labels)[labels] > 1

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        np.fill_diagonal(values[:, start:], np.inf)
        return _log_losses(values, values.min(axis=1), start, self.labels, self.counted), math.nan


@compiled
def _log_losses(values: Array, nearest: Array, start: int, labels: Array, counted: Array) -> float:
    share = 1.0 / len(labels)
    total = 0.0
    odds = np.empty_like(values[0])
    for i in range(len(values)):
        row = values[i]
        if not counted[start + i]:
            row[:] = 0.0
            continue
        own = labels[start + i]
        least = nearest[i]
        for j in range(row.size):
            odds[j] = _decay(row[j] - least)
        odds[start + i] = 0.0
        rivals = 0.0
        same = 0.0
        for j in range(row.size):
            rivals += 0.0 if labels[j] == own else odds[j]
            same += odds[j] if labels[j] == own else 0.0
        lag = 0.0
        if same < 1e-8:
            # Behind a much nearer rival the odds of the row's own class would vanish, so they get their own origin.
            lag = row[labels == own].min() - least
            same = 0.0
            for j in range(row.size):
                if labels[j] == own and j != start + i:
                    odds[j] = _decay(row[j] - least - lag)
                    same += odds[j]
        everyone = rivals + same * np.exp(-lag)
        total += np.log(everyone / same) + lag
        across = -share / everyone
        within = share * rivals / (everyone * same)
        for j in range(row.size):
            row[j] = odds[j] * (within if labels[j] == own else across)
    return total * share


class SoftRegressionLoss(BlockLoss):
    """Half the mean squared error of the soft neighbours' mean target, over the first `n_anchors` rows.

    References
    ----------
    K. Q. Weinberger and G. Tesauro. Metric learning for kernel regression. AISTATS, 2007.
    """

    def __init__(self, target: Array, n_anchors: int) -> None:
        self.target = target
        self.n_anchors = n_anchors

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        np.fill_diagonal(values[:, start:], np.inf)
        return _squared_errors(values, values.min(axis=1), start, self.target, 1.0 / self.n_anchors), math.nan


@compiled
def _squared_errors(odds: Array, nearest: Array, start: int, target: Array, share: float) -> float:
    total = 0.0
    for i in range(len(odds)):
        row = odds[i]
        least = nearest[i]
        for j in range(row.size):
            row[j] = _decay(row[j] - least)
        everyone = 0.0
        weighted = 0.0
        for j in range(row.size):
            everyone += row[j]
            weighted += row[j] * target[j]
        predicted = weighted / everyone
        residual = predicted - target[start + i]
        total += 0.5 * residual * residual
        scale = share * residual / everyone
        for j in range(row.size):
            row[j] *= scale * (predicted - target[j])
    return total * share


# Most weights reach zero within a few steps, after which their columns need not be multiplied.
STEPS_WHILE_WIDE = 10
NARROW = 48
# The statuses of SciPy's L-BFGS-B.
_ITERATION_LIMIT = 1
_ABNORMAL = 2


def diagonal_objective(w: Array, loss: Loss, X: Array, costs: Array) -> tuple[float, Array]:
    used = np.flatnonzero(w > 0)
    Z = (X if len(used) == len(w) else np.take(X, used, axis=1)) * np.sqrt(w[used]).astype(X.dtype)
    value, _, product = loss.evaluate(Z, X, 0.0)
    return value + float(costs @ w), np.einsum("ij,ij->j", X, product) + costs


def minimize_diagonal(
    loss: Loss, X: Array, costs: Array, start: Array, max_iter: int, tol: float, thorough: bool = True
) -> Solution:
    """Bounded L-BFGS. If `thorough`, it looks at every column before it stops."""
    w = start.copy()
    n_iter = 0
    settled = False
    value, gradient = diagonal_objective(w, loss, X, costs)
    while n_iter < max_iter:
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return Solution(point=w, objective=value, n_iter=n_iter, outcome=Outcome.NOT_FINITE)
        working = np.flatnonzero((w > 0) | (gradient < 0))
        if not working.size or (settled and not np.any((w == 0) & (gradient < -0.01 * costs))):
            return Solution(point=w, objective=value, n_iter=max(n_iter, 1), outcome=Outcome.CONVERGED)
        steps = min(STEPS_WHILE_WIDE if len(working) > NARROW else max_iter, max_iter - n_iter)
        known = value, gradient[working]
        found = _descend(loss, np.take(X, working, axis=1), costs[working], w[working], known, steps, tol)
        gain = value - found.fun
        settled = found.status != _ITERATION_LIMIT
        w[working] = found.x
        n_iter = n_iter + max(found.nit, 1)
        if settled and (not gain > tol or not thorough or len(working) == len(w)):
            return Solution(point=w, objective=float(found.fun), n_iter=n_iter, outcome=_outcome(found, tol))
        value, gradient = diagonal_objective(w, loss, X, costs)
    return Solution(point=w, objective=value, n_iter=n_iter, outcome=Outcome.OUT_OF_ITERATIONS)


def _outcome(found: scipy.optimize.OptimizeResult, tol: float) -> Outcome:
    """An abnormal exit is a failed line search, which is harmless only where the projected gradient is about 0."""
    if not (np.isfinite(found.fun) and np.isfinite(found.jac).all()):
        return Outcome.NOT_FINITE
    projected = np.minimum(found.jac, found.x)
    if found.status == _ABNORMAL and np.abs(projected).max() > np.sqrt(tol):
        return Outcome.STALLED
    return Outcome.CONVERGED


def _descend(
    loss: Loss, X: Array, costs: Array, start: Array, at_start: tuple[float, Array], steps: int, tol: float
) -> scipy.optimize.OptimizeResult:
    def objective(w: Array) -> tuple[float, Array]:
        return at_start if np.array_equal(w, start) else diagonal_objective(w, loss, X, costs)

    options = {"maxiter": steps, "ftol": tol, "gtol": 1e-3 * tol}
    bounds = scipy.optimize.Bounds(0.0, np.inf)
    return scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)


def drop_weak_columns(
    loss: Loss, X: Array, costs: Array, found: Solution, charge: ExtendedBIC, max_iter: int, tol: float
) -> Solution:
    """Backward elimination of the charged columns that do not earn their charge. The last column always stays."""
    kept = np.flatnonzero(found.point)
    w = found.point[found.point > 0]
    value = found.objective
    n_iter = found.n_iter
    outcome = found.outcome
    batch = len(kept)
    while len(kept) > 1 and charge(kept) > 0 and outcome is Outcome.CONVERGED:
        columns = np.take(X, kept, axis=1)
        suspects = np.flatnonzero(charge.suspects[kept])
        without = w * (1.0 - np.eye(len(w))[suspects])
        harm = np.array([exact_value(loss, columns * np.sqrt(row)) + costs[kept] @ row for row in without]) - value
        # Columns can stand in for each other, so only half of the weak ones go before the rest are refitted.
        batch = max(1, min(batch, int(np.sum(harm < charge(kept) / len(suspects))) // 2))
        stay = np.delete(np.arange(len(kept)), suspects[np.argsort(harm, kind="stable")[:batch]])
        trial = minimize_diagonal(loss, columns[:, stay], costs[kept[stay]], w[stay], max_iter, tol)
        fewer = kept[stay][trial.point > 0]
        if fewer.size and trial.objective + charge(fewer) < value + charge(kept):
            kept = fewer
            w = trial.point[trial.point > 0]
            value = trial.objective
            outcome = trial.outcome
        elif batch == 1:
            break
        else:
            batch //= 2
        n_iter += trial.n_iter
    weights = np.zeros_like(found.point)
    weights[kept] = w
    return Solution(point=weights, objective=value, n_iter=n_iter, outcome=outcome)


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
        return lbfgs(objective, start, int(self.max_iter), float(self.tol), floor=1.0)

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
