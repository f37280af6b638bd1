"""Bellet & Habrard's triplet learners: Example 6."""

import numpy as np

from robml.learners.arguments import check_choice, check_count, check_unused
from robml.learners.losses.margin import MarginLoss
from robml.learners.losses.triplets import TripletLoss
from robml.learners.norm_regularized import NormRegularizedLearner
from robml.learners.sample import Sample
from robml.learners.solvers.solution import Solution
from robml.learners.targets import target_neighbors


class TripletMetric(NormRegularizedLearner):
    """Minimise c‖M‖ + the mean over triplets of [1 − d(i,k) + d(i,j)]₊, over positive semidefinite M.

    Parameters
    ----------
    regularizer : "frobenius", "l1", "l21" or "trace". The norm is not squared.
    strength : c.
    triplets : "all" for every ordered triple with yᵢ = yⱼ ≠ yₖ, j = i included; "neighbors" for those whose
        j is one of i's nearest rows of its class.
    n_neighbors : how many such j, with `triplets="neighbors"`; None means 3.
    standardize : scale the columns on the training rows, and fold the scaling into `components_`.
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
        triplets: str = "all",
        n_neighbors: int | None = None,
        standardize: bool = True,
        max_iter: int = 20000,
        tol: float = 5e-4,
    ) -> None:
        self.regularizer = regularizer
        self.strength = strength
        self.triplets = triplets
        self.n_neighbors = n_neighbors
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol

    def _check_arguments(self, n_features: int) -> None:
        super()._check_arguments(n_features)
        check_choice("triplets", self.triplets, "all", "neighbors")
        if self.triplets == "all":
            check_unused("with triplets='all'", n_neighbors=self.n_neighbors)
        elif self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)

    def _solve(self, sample: Sample) -> Solution:
        labels = sample.labels
        if self.triplets == "all":
            return self._minimize(TripletLoss(labels), sample.X)
        targets = target_neighbors(sample, int(self.n_neighbors or 3))
        count = (targets >= 0).sum(axis=1) @ (len(labels) - np.bincount(labels)[labels])
        return self._minimize(MarginLoss(labels, targets, 0.0, 1.0 / float(count)), sample.X)
