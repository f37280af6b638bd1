"""Bellet & Habrard's pair learners: Eq. 9 and Examples 1 to 5."""

from typing import Any

import numpy as np

from robml.learners.arguments import check_choice, check_count, check_number, check_unused
from robml.learners.kernels import KernelMap
from robml.learners.losses.pairs import PairLoss
from robml.learners.norm_regularized import NormRegularizedLearner
from robml.learners.penalties import NORMS
from robml.learners.sample import Sample
from robml.learners.solvers.solution import Solution
from robml.numerics import Array


class PairMetric(NormRegularizedLearner):
    """Minimise c‖M‖ + (1/n²)·Σᵢⱼ g(yᵢⱼ·(1 − d(i,j))) over positive semidefinite M.

    Parameters
    ----------
    regularizer : "frobenius", "l1", "l21" or "trace". The norm is not squared.
    strength : c.
    loss : g; "hinge" is max(0, 1 − t) and "logistic" is ln(1 + e^−t).
    form : "mahalanobis", or "bilinear" for the similarity xᵀMx′ with loss g(yᵢⱼ·(xᵀMx′ − 1)). The bilinear
        form centres the columns if it standardises them; rank neighbours by `pair_score`.
    kernel : "linear", "rbf" or "poly". With a kernel, `components_` and M act on kernel-PCA coordinates.
    gamma, degree, coef0 : as in scikit-learn's kernels; None means 1/features, 3 and 1.
    standardize : scale the columns on the training rows.
    max_iter, tol : the limit on L-BFGS steps, and the relative duality gap to reach.

    Attributes
    ----------
    gap_ : a proven upper limit on `objective_` minus the optimum.
    norm_ : ‖M‖ in the fitted coordinates.
    """

    def __init__(
        self,
        regularizer: str = "frobenius",
        strength: float = 0.01,
        loss: str = "hinge",
        form: str = "mahalanobis",
        kernel: str | None = "linear",
        gamma: float | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        standardize: bool = True,
        max_iter: int = 20000,
        tol: float = 5e-4,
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

    def _is_linear(self) -> bool:
        return self.kernel in ("linear", None)

    def _check_arguments(self, n_features: int) -> None:
        super()._check_arguments(n_features)
        check_choice("loss", self.loss, "hinge", "logistic")
        check_choice("form", self.form, "mahalanobis", "bilinear")
        check_choice("kernel", self.kernel, "linear", "rbf", "poly", "polynomial", None)
        if self._is_linear():
            check_unused("with kernel='linear'", gamma=self.gamma, degree=self.degree, coef0=self.coef0)
            return
        if not NORMS[self.regularizer].rotation_invariant:
            raise ValueError(
                f"regularizer={self.regularizer!r} has no meaning with kernel={self.kernel!r}, whose space "
                "has no columns to select; use 'frobenius' or 'trace'"
            )
        if self.kernel == "rbf":
            check_unused("with kernel='rbf'", degree=self.degree, coef0=self.coef0)
        if self.gamma is not None:
            check_number("gamma", self.gamma, strict=True)
        if self.degree is not None:
            check_count("degree", self.degree)
        if self.coef0 is not None:
            check_number("coef0", self.coef0)

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        return super()._floats_needed(n_rows, n_features) + (0.0 if self._is_linear() else 40.0 * n_rows**2)

    def _solve(self, sample: Sample) -> Solution:
        self.similarity_ = self.form == "bilinear"
        # Inner products depend on the origin, which stays the user's unless the columns are standardised.
        shifts = self.standardize or self.kernel == "rbf" or (self._is_linear() and not self.similarity_)
        self.origin_ = self.mean_ if shifts else np.zeros_like(self.mean_)
        X = sample.X if shifts else sample.X + sample.mean
        self.kernel_map_ = None
        if not self._is_linear():
            self.gamma_ = 1.0 / X.shape[1] if self.gamma is None else float(self.gamma)
            given = {"gamma": self.gamma_, "degree": self.degree, "coef0": self.coef0}
            settings = {name: value for name, value in given.items() if value is not None}
            self.kernel_map_ = KernelMap(X, str(self.kernel), settings)
            X = self.kernel_map_(X)
            if not self.similarity_:
                X -= X.mean(axis=0)
            if not X.any():
                raise ValueError("the kernel sees all rows as identical; raise gamma")
        return self._minimize(PairLoss(sample.labels, self.loss == "logistic", self.similarity_), X)

    def _to_user_units(self, L: Array, sample: Sample) -> Array:
        self._columns = sample.columns
        return L if self.kernel_map_ else super()._to_user_units(L, sample)

    def _map(self, X: Array) -> Array:
        if self.kernel_map_:
            return self.kernel_map_(((X - self.origin_) / self.scale_)[:, self._columns]) @ self.components_.T
        return super()._map(X - self.origin_ if self.similarity_ else X)

    def _map_differences(self, first: Array, second: Array) -> Array:
        if self.kernel_map_:
            return self._map(first) - self._map(second)
        return super()._map_differences(first, second)

    def pair_score(self, pairs: Any) -> Array:
        """The bilinear form's similarity, or else minus the distance."""
        first, second = self._split_pairs(pairs)
        if self.similarity_:
            return np.einsum("ij,ij->i", self._map(first), self._map(second))
        return super().pair_score(pairs)
