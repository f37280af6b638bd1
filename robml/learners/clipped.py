"""Verma & Branson's distance-based learners: Eq. 1, Eq. 4 and Theorem 7."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from robml.bounds import srm_empirical
from robml.learners.core.arguments import check_choice, check_flag, check_frobenius, check_number, check_unused
from robml.learners.core.base import MetricLearner
from robml.learners.core.factored import (
    Span,
    at_unit_norm,
    factor,
    factored_objective,
    preconditioner,
    row_span,
    scale_free_factor,
    squared_frobenius,
)
from robml.learners.core.loss import Loss, exact_value
from robml.learners.core.offer import Offer, Traits
from robml.learners.core.optimizers import (
    OBJECTIVE_FLOOR,
    Objective,
    Outcome,
    Solution,
    lbfgs,
    least_structural_risk,
    minimize_in_stages,
    onto_spectral_box,
)
from robml.learners.core.pair_losses import ClippedPairLoss
from robml.learners.core.sample import Sample
from robml.learners.core.tuple_loss import TupleLoss, Tuples, clipped_hinge, hinge
from robml.learners.triplet import TripletLoss
from robml.numerics import Array
from robml.numerics.blocks import squared_norms


class ClippedSolver:
    """The limits on M seldom bind, so fast unconstrained descent goes first, and projection follows if needed."""

    def __init__(
        self,
        hinge: Loss,
        clipped: Loss,
        span: Span,
        strength: float,
        typical: float,
        pinned: bool,
        tol: float,
        max_iter: int,
    ) -> None:
        # The clipped loss is flat far from its limits, so the convex hinge finds the start.
        self.stages = [(hinge, 0.5), (clipped, 0.2), (clipped, 0.02)]
        self.X = span.coordinates
        self.strength = strength
        self.pinned = pinned
        self.tol = tol
        self.max_iter = max_iter
        self.free = self._descend_freely(span, typical)

    def _descend_freely(self, span: Span, typical: float) -> Solution:
        scaling = preconditioner(span, self.strength)[0]
        rows = self.X * scaling
        penalty = squared_frobenius(self.strength, scaling)
        L = np.eye(len(scaling)) * np.sqrt(typical * len(rows) / (2.0 * np.vdot(rows, rows)))
        n_iter = 0
        if self.pinned:
            # The largest singular value has a gradient only where it stands alone.
            L = np.diag(np.append(1.0, np.full(len(scaling) - 1, 0.5)) / scaling)
        for loss, smoothing in self.stages:
            objective = factored_objective(rows, loss, smoothing, penalty)
            objective = at_unit_norm(objective, scaling) if self.pinned else objective
            found = lbfgs(objective, L, self.max_iter - n_iter, self.tol, OBJECTIVE_FLOOR)
            L = found.point
            n_iter = n_iter + found.n_iter
            outcome = found.outcome
        L = L * scaling
        return Solution(
            point=L.T @ L / (np.linalg.norm(L, 2) ** 2 if self.pinned else 1.0),
            objective=np.nan,
            n_iter=n_iter,
            outcome=outcome,
        )

    def solve(self, cap: float) -> Solution:
        """The point is M."""
        found = self.free
        M = self.free.point
        excess = max(np.linalg.eigvalsh(M)[-1], np.sqrt(np.vdot(M, M) / cap))
        if excess > 1.0 + 1e-12:
            stages = [matrix_objective(loss, self.X, self.strength, smoothing) for loss, smoothing in self.stages]
            project = partial(onto_spectral_box, cap=cap, pinned=self.pinned)
            found = minimize_in_stages(stages, project, M, self.max_iter - found.n_iter, self.tol)
            found = replace(found, n_iter=found.n_iter + self.free.n_iter)
        loss = exact_value(self.stages[-1][0], self.X @ scale_free_factor(found.point).T)
        return replace(found, objective=loss + self.strength * float(np.vdot(found.point, found.point)))


def matrix_objective(loss: Loss, X: Array, strength: float, smoothing: float) -> Objective:
    """The function of M that gives the loss plus Λ‖M‖_F², and its gradient."""

    def objective(M: Array) -> tuple[float, Array]:
        value, _, product = loss.evaluate(X @ factor(M).T, X, smoothing)
        return value + strength * float(np.vdot(M, M)), X.T @ product + 2.0 * strength * M

    return objective


class ClippedMetric(MetricLearner):
    """Verma & Branson's distance-based learner (Eq. 1, Eq. 4 and Theorem 7).

    It minimises a mean loss that is clipped at 1, under σ_max(L) ≤ 1. The answer is a local optimum over all
    pairs, where Theorem 7 speaks of the global one over disjoint pairs, so the theorem's excess risk is not
    promised for it. The bounds on its risk hold for any M.

    Parameters
    ----------
    loss : {"pair", "triplet"}, default="pair"
        min(1, λ[d − upper]₊) within a class and min(1, λ[lower − d]₊) across; or min(1, λ[margin + d(i,j) − d(i,k)]₊).
        Without a margin M = 0 would win, so σ_max is then exactly 1.
    regularizer : {"frobenius", "srm", None}, default="frobenius"
        "frobenius" adds Λ‖M‖_F². "srm" adds the gap of `srm_empirical` at d = ⌈‖M‖_F²⌉.
    strength : float, default=0.0
        Λ ≥ 0, the weight of the Frobenius penalty.
    max_complexity : float, optional
        An upper limit of at least 1 on d = ‖M‖_F², in the fitted coordinates.
    slope : float, default=1.0
        λ > 0, the Lipschitz constant of the loss.
    upper, lower : float, optional
        The pair loss's limits U < L. Default: 0.5 and 1.5.
    margin : float, optional
        The triplet loss's margin. Default: 0, as in the paper.
    srm_weight : float, optional
        A factor on the structural-risk penalty. Default: 1, as in the theorem.
    standardize : bool, default=True
        Scale the columns on the training rows, and fold the scaling into `components_`.
    max_iter : int, default=5000
        The limit on descent steps.
    tol : float, default=1e-3
        The relative progress below which they stop.
    n_components : int, optional
        The width of the output. The full map is learnt, and then cut to the directions that best keep the training
        rows' distances; `objective_` is that of the full map.
    sigma_exact : bool, default=False
        Hold σ_max(L) at 1 exactly, as the paper's class of metrics does.
    srm_prior : {"decaying", "uniform"}, default="decaying"
        μ_d in the structural-risk penalty: 1/(d(d + 1)), or the paper's 1/D.

    Attributes
    ----------
    complexity_ : float
        ‖M‖_F² in the fitted coordinates.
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
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics. Advances in Neural
    Information Processing Systems 28, 2015. https://arxiv.org/abs/1505.02729

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> robml.ClippedMetric(max_complexity=2).fit(X, y).complexity_ <= 2
    True
    """

    passes_over_pairs = 150
    sigma_exact = False
    srm_prior = "decaying"
    traits = Traits(quotes_class_names=True, tuple_sizes=(2, 3, 4))

    def __init__(
        self,
        loss: str = "pair",
        regularizer: str | None = "frobenius",
        strength: float = 0.0,
        max_complexity: float | None = None,
        slope: float = 1.0,
        upper: float | None = None,
        lower: float | None = None,
        margin: float | None = None,
        srm_weight: float | None = None,
        standardize: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
        n_components: int | None = None,
        sigma_exact: bool = False,
        srm_prior: str = "decaying",
    ) -> None:
        self.loss = loss
        self.regularizer = regularizer
        self.strength = strength
        self.max_complexity = max_complexity
        self.slope = slope
        self.upper = upper
        self.lower = lower
        self.margin = margin
        self.srm_weight = srm_weight
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.n_components = n_components
        self.sigma_exact = sigma_exact
        self.srm_prior = srm_prior

    def _limits(self) -> tuple[float, float]:
        return 0.5 if self.upper is None else self.upper, 1.5 if self.lower is None else self.lower

    def _check_arguments(self, n_features: int) -> None:
        check_choice("loss", self.loss, "pair", "triplet")
        check_frobenius(self.regularizer, self.strength, "srm")
        check_number("slope", self.slope, strict=True)
        check_flag("sigma_exact", self.sigma_exact)
        check_choice("srm_prior", self.srm_prior, "decaying", "uniform")
        if self.max_complexity is not None:
            check_number("max_complexity", self.max_complexity, 1.0)
        if self.regularizer != "srm":
            check_unused(
                "without regularizer='srm'",
                srm_weight=self.srm_weight,
                srm_prior=None if self.srm_prior == "decaying" else self.srm_prior,
            )
        elif self.srm_weight is not None:
            check_number("srm_weight", self.srm_weight, strict=True)
        if self.loss == "triplet":
            check_unused("with loss='triplet'", upper=self.upper, lower=self.lower)
            check_number("margin", 0.0 if self.margin is None else self.margin)
        else:
            check_unused("with loss='pair'", margin=self.margin)
            check_number("upper", self._limits()[0])
            check_number("lower", self._limits()[1], self._limits()[0], strict=True)

    def offer(self) -> Offer:
        """Say what the bounds may use of this fit.

        Returns
        -------
        Offer
            L, and its cap on d.
        """
        cap = None if self.max_complexity is None else float(self.max_complexity)
        return replace(super().offer(), complexity_cap=cap)

    def _loss(self, sample: Sample, clip: bool) -> Loss:
        labels = sample.labels
        if (tuples := sample.tuples) is not None:
            upper, lower = self._limits()
            offsets = np.where(tuples.signs[:, 0] > 0, -upper, lower) if tuples.are_pairs else self.margin or 0.0
            return TupleLoss(tuples, clipped_hinge if clip else hinge, offsets, self.slope)
        if self.loss == "triplet":
            return TripletLoss(labels, self.margin or 0.0, self.slope, clip)
        return ClippedPairLoss(labels, self.slope, *self._limits(), clip)

    def _solve(self, sample: Sample) -> Solution:
        span = row_span(sample.X)
        cap = float(self.max_complexity or math.inf)
        pinned = bool(self.sigma_exact) or (self.loss == "triplet" and not self.margin)
        typical = sum(self._limits()) / 2 if self.loss == "pair" else 1.0 + (self.margin or 0.0)
        losses = self._loss(sample, clip=False), self._loss(sample, clip=True)
        solver = ClippedSolver(
            *losses, span, float(self.strength), typical, pinned, float(self.tol), int(self.max_iter)
        )
        found = (
            self._least_structural_risk(solver, span.coordinates, sample.tuples, cap)
            if self.regularizer == "srm"
            else solver.solve(cap)
        )
        self.complexity_ = float(np.vdot(found.point, found.point))
        return replace(found, point=scale_free_factor(found.point) @ span.basis)

    def _least_structural_risk(self, solver: ClippedSolver, X: Array, tuples: Tuples | None, cap: float) -> Solution:
        n = len(X)
        squares = squared_norms(X)
        # The mean of ‖xᵢ − xⱼ‖⁴ over distinct pairs stands for the sum over one random pairing.
        fourth = 2.0 * (n * squares @ squares + squares.sum() ** 2 + 2.0 * np.sum((X.T @ X) ** 2)) / (n * (n - 1))
        m = n // 2
        if tuples is not None:
            m = len(tuples.weights)
            fourth = float(np.mean(np.sum(tuples.values(X) ** 2, axis=1)))

        prior = 1 / self.n_features_in_ if self.srm_prior == "uniform" else None

        def penalty(d: float) -> float:
            bound = srm_empirical(pairs=m, slope=self.slope, complexity=d, fourth_powers=fourth * m, prior=prior)
            return (self.srm_weight or 1.0) * bound.gap

        def solve(d: int) -> tuple[Solution, float, bool]:
            fit = solver.solve(min(d, cap))
            reached = float(np.vdot(fit.point, fit.point))
            return fit, reached, d >= min(cap, X.shape[1]) or reached < 0.9 * d or fit.outcome is not Outcome.CONVERGED

        best, last = least_structural_risk(solve, penalty, math.inf)
        return replace(best, outcome=last.outcome)
