"""Bellet & Habrard's pair learners: Eq. 9 and Examples 1 to 5."""

from dataclasses import replace
from typing import Any

import numpy as np

from robml.learners.core.arguments import check_choice, check_count, check_flag, check_number, check_unused
from robml.learners.core.convex import NormRegularizedLearner
from robml.learners.core.loss import Loss
from robml.learners.core.offer import Offer, Traits
from robml.learners.core.optimizers import Solution
from robml.learners.core.pair_losses import PairLoss
from robml.learners.core.penalties import NORMS
from robml.learners.core.sample import Sample
from robml.learners.core.tuple_loss import TupleLoss, hinge, logistic
from robml.numerics import Array
from robml.predictors.embedding import FeatureMap as FeatureMap
from robml.predictors.embedding import KernelMap as KernelMap

LINEAR = ("linear", None)


DISTANCE_KERNELS = ("rbf", "laplace", "laplacian")  # which depend on differences alone


def check_kernel(kernel: Any, gamma: Any, degree: Any, coef0: Any, constants: Any = None) -> None:
    if callable(kernel):
        check_unused("with a kernel that is a function", gamma=gamma, degree=degree, coef0=coef0)
        if constants is not None and not (np.shape(constants) == (3,) and min(constants) > 0 and constants[2] <= 1):
            raise ValueError(f"kernel_constants must be three numbers above 0, the last at most 1; got {constants!r}")
        return
    check_choice("kernel, unless it is a function,", kernel, "linear", *DISTANCE_KERNELS, "poly", "polynomial", None)
    check_unused("with a named kernel", kernel_constants=constants)
    if kernel in LINEAR:
        check_unused("with kernel='linear'", gamma=gamma, degree=degree, coef0=coef0)
    if kernel in DISTANCE_KERNELS:
        check_unused(f"with kernel={kernel!r}", degree=degree, coef0=coef0)
    if gamma is not None:
        check_number("gamma", gamma, strict=True)
    if degree is not None:
        check_count("degree", degree)
    if coef0 is not None:
        check_number("coef0", coef0)


# Classes count as rare when more than this share of the pairs lie within one.
RARE_FROM = 2 / 3


class PairMetric(NormRegularizedLearner):
    """Bellet & Habrard's convex learner from all pairs (Eq. 9 and 10, Examples 1 to 5).

    It minimises c‖M‖ + (1/n²)·Σᵢⱼ g(yᵢⱼ·(1 − d(i,j))) over positive semidefinite M, where yᵢⱼ is +1 within a class
    and −1 across.

    Parameters
    ----------
    regularizer : {"frobenius", "l1", "l21", "trace"}, default="frobenius"
        The norm ‖M‖, which is not squared.
    strength : float, default=0.01
        c ≥ 0, the weight of the norm.
    loss : {"hinge", "logistic"}, default="hinge"
        g(t) = max(0, 1 − t), or ln(1 + e^−t).
    form : {"mahalanobis", "bilinear"}, default="mahalanobis"
        "bilinear" learns the similarity xᵀMx′, with the loss g(yᵢⱼ·(xᵀMx′ − 1)). It centres the columns if it
        standardises them. Rank its neighbours by `pair_score`.
    kernel : {"linear", "rbf", "laplace", "laplacian", "poly"} or callable, default="linear"
        With a kernel, `components_` and M act on kernel-PCA coordinates, not on the columns of X. "laplace" is
        exp(−gamma·‖a − b‖₂), and "laplacian" has ‖·‖₁. A function `kernel(A, B)` returns the matrix for two arrays of
        rows, which are standardised if the fit is.
    gamma : float, optional
        As in scikit-learn's kernels. Default: 1/n_features.
    degree : int, optional
        Of the polynomial kernel. Default: 3.
    coef0 : float, optional
        Of the polynomial kernel. Default: 1.
    standardize : bool, default=True
        Scale the columns on the training rows, and fold the scaling into `components_`.
    max_iter : int, default=20000
        The limit on L-BFGS steps.
    tol : float, default=5e-4
        The relative duality gap to reach.
    n_components : int, optional
        The width of the output. The full map is learnt, and then cut to the directions that best keep the training
        rows' distances; `objective_` is that of the full map.
    balance : bool or "auto", default="auto"
        If True, the pairs within classes and those across them each weigh half. With rare classes, M = 0 is the
        optimum of the plain mean; "auto" then fits again with True, and sets `balanced_`.
    kernel_constants : tuple of three floats, optional
        For a function, the (B, s, h) of Example 4's bound: k(a, a) ≤ B², and k(a, a) + k(b, b) − 2k(a, b) is at most
        (s·‖a − b‖^h)². They are taken on trust. Without them the bound is withheld.

    Attributes
    ----------
    balanced_ : bool
        Whether the two kinds of pair weighed alike.
    gap_ : float
        The duality gap: a proven upper limit on `objective_` minus the optimum.
    norm_ : float
        ‖M‖ in the fitted coordinates.
    similarity_ : bool
        Whether the form is bilinear.
    origin_ : ndarray of shape (n_features,)
        The point about which inner products are taken.
    kernel_map_ : KernelMap or None
        From standardised rows to kernel-PCA coordinates.
    gamma_ : float
        With a kernel, the gamma used.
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
    A. Bellet and A. Habrard. Robustness and generalization for metric learning. Neurocomputing 151:259–267, 2015.
    https://arxiv.org/abs/1209.1086

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = robml.PairMetric(regularizer="l1", strength=0.05).fit(X, y)
    >>> bool(metric.gap_ < 0.001 * metric.objective_)
    True
    """

    balance: bool | str = "auto"
    kernel_constants: tuple[float, float, float] | None = None
    traits = Traits(quotes_class_names=True, tuple_sizes=(2,))

    def __init__(
        self,
        regularizer: str = "frobenius",
        strength: float = 0.01,
        loss: str = "hinge",
        form: str = "mahalanobis",
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        standardize: bool = True,
        max_iter: int = 20000,
        tol: float = 5e-4,
        n_components: int | None = None,
        balance: bool | str = "auto",
        kernel_constants: tuple[float, float, float] | None = None,
    ) -> None:
        self.regularizer = regularizer
        self.strength = strength
        self.loss = loss
        self.form = form
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.n_components = n_components
        self.balance = balance
        self.kernel_constants = kernel_constants

    def _check_arguments(self, n_features: int) -> None:
        super()._check_arguments(n_features)
        check_choice("loss", self.loss, "hinge", "logistic")
        check_choice("form", self.form, "mahalanobis", "bilinear")
        if self.balance != "auto":
            check_flag("balance, unless it is 'auto',", self.balance)
        check_kernel(self.kernel, self.gamma, self.degree, self.coef0, self.kernel_constants)
        if self.kernel not in LINEAR and not NORMS[self.regularizer].rotation_invariant:
            raise ValueError(
                f"regularizer={self.regularizer!r} has no meaning with kernel={self.kernel!r}, whose space "
                "has no columns to select; use 'frobenius' or 'trace'"
            )

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        return super()._floats_needed(n_rows, n_features) + (0.0 if self.kernel in LINEAR else 40.0 * n_rows**2)

    def _solve(self, sample: Sample) -> Solution:
        self.similarity_ = self.form == "bilinear"
        # Inner products depend on the origin, which stays the user's unless the columns are standardised.
        shifts = self.standardize or self.kernel in DISTANCE_KERNELS or (self.kernel in LINEAR and not self.similarity_)
        self.origin_ = self.mean_ if shifts else np.zeros_like(self.mean_)
        X = sample.X if shifts else sample.X + sample.mean
        self.kernel_map_ = None
        if self.kernel not in LINEAR:
            self.gamma_ = 1.0 / X.shape[1] if self.gamma is None else float(self.gamma)
            settings: dict[str, Any] = {"gamma": self.gamma_, "degree": self.degree, "coef0": self.coef0}
            if callable(self.kernel):
                settings = {"constants": self.kernel_constants}
            self.kernel_map_ = KernelMap.fit(X, self.kernel, settings)
            X = self.kernel_map_(X)
            if not self.similarity_:
                X -= X.mean(axis=0)
            if not X.any():
                raise ValueError("the kernel sees all rows as identical; raise gamma")
        self.balanced_ = self.balance != "auto" and bool(self.balance)
        solution = self._minimize(self._loss(sample), X)
        if self.balance == "auto" and not solution.point.any() and _similar_share(sample) > RARE_FROM:
            self.balanced_ = True
            solution = self._minimize(self._loss(sample), X)
        return solution

    def _loss(self, sample: Sample) -> Loss:
        share = _similar_share(sample)
        weights = (0.5 / share, 0.5 / (1 - share)) if self.balanced_ else (1.0, 1.0)
        is_logistic = self.loss == "logistic"
        if sample.tuples is None:
            return PairLoss(sample.labels, is_logistic, self.similarity_, weights)
        y = sample.tuples.signs[:, 0]
        tuples = replace(sample.tuples, weights=sample.tuples.weights * np.where(y > 0, *weights))
        # g(y(1 − d)) is ln(1 + exp(yd − y)), or [1 − y + yd]₊.
        return TupleLoss(
            tuples, logistic if is_logistic else hinge, -y if is_logistic else 1 - y, similarity=self.similarity_
        )

    def _most_components(self, n_rows: int, n_features: int) -> int:
        return n_features if self.kernel in LINEAR else n_rows

    def _reduce(self, L: Array, sample: Sample) -> Array:
        X = sample.X + (self.mean_ - self.origin_)[sample.columns] / sample.scale
        X = self.kernel_map_(X) if self.kernel_map_ else X
        return super()._reduce(L, replace(sample, X=X if self.similarity_ else X - X.mean(axis=0)))

    def _to_user_units(self, L: Array, sample: Sample) -> Array:
        self._columns = sample.columns
        if self.kernel_map_:
            return np.pad(L, ((0, max((self.n_components or 0) - len(L), 0)), (0, 0)))
        return super()._to_user_units(L, sample)

    def _feature_map(self) -> FeatureMap | None:
        if self.kernel_map_ is None and not self.similarity_:
            return None
        return FeatureMap(origin=self.origin_, scale=self.scale_, columns=self._columns, kernel=self.kernel_map_)

    def _compares_by_similarity(self) -> bool:
        return self.similarity_

    def offer(self) -> Offer:
        """Say what the bounds may use of this fit.

        Returns
        -------
        Offer
            L, and the pair loss that it minimised.
        """
        return replace(super().offer(), pair_loss=None if self.loss == "hinge" else self.loss)


def _similar_share(sample: Sample) -> float:
    if sample.tuples is not None:
        return float(np.average(sample.tuples.signs[:, 0] > 0, weights=sample.tuples.weights))
    shares = np.bincount(sample.labels) / len(sample.labels)
    return float(shares @ shares)
