"""Bellet & Habrard's triplet learners: Example 6."""

import numpy as np

from robml.learners.inputs.arguments import check_choice, check_count, check_unused
from robml.learners.inputs.sample import Sample
from robml.learners.inputs.targets import target_neighbors
from robml.learners.losses.base import Loss
from robml.learners.losses.margin import MarginLoss
from robml.learners.losses.penalties import NORMS
from robml.learners.losses.triplets import TripletLoss
from robml.learners.losses.tuple_loss import TupleLoss, hinge
from robml.learners.norm_regularized import NormRegularizedLearner
from robml.learners.offer import Traits
from robml.learners.solvers.solution import Solution
from robml.learners.solvers.triplets import TripletSolver
from robml.numerics import Array


class TripletMetric(NormRegularizedLearner):
    """Bellet & Habrard's convex learner from triplets (Example 6).

    It minimises c‖M‖ + the mean of [1 − d(i,k) + d(i,j)]₊ over triplets with yᵢ = yⱼ ≠ yₖ, for positive
    semidefinite M.

    Parameters
    ----------
    regularizer : {"frobenius", "l1", "l21", "trace"}, default="frobenius"
        The norm ‖M‖, which is not squared.
    strength : float, default=0.01
        c ≥ 0, the weight of the norm.
    triplets : {"all", "neighbors"}, default="all"
        Every ordered triple, j = i included; or those whose j is one of i's nearest rows of its class.
    n_neighbors : int, optional
        How many such j, with `triplets="neighbors"`. Default: 3.
    standardize : bool, default=True
        Scale the columns on the training rows, and fold the scaling into `components_`.
    max_iter : int, default=20000
        The limit on L-BFGS steps.
    tol : float, default=5e-4
        The relative duality gap to reach.
    n_components : int, optional
        The width of the output. The full map is learnt, and then cut to the directions that best keep the training
        rows' distances; `objective_` is that of the full map.

    Attributes
    ----------
    gap_ : float
        The duality gap: a proven upper limit on `objective_` minus the optimum.
    norm_ : float
        ‖M‖ in the fitted coordinates.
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
    >>> robml.TripletMetric(regularizer="trace").fit(X, y).converged_
    True
    """

    traits = Traits(quotes_class_names=True, tuple_sizes=(3, 4))

    def __init__(
        self,
        regularizer: str = "frobenius",
        strength: float = 0.01,
        triplets: str = "all",
        n_neighbors: int | None = None,
        standardize: bool = True,
        max_iter: int = 20000,
        tol: float = 5e-4,
        n_components: int | None = None,
    ) -> None:
        self.regularizer = regularizer
        self.strength = strength
        self.triplets = triplets
        self.n_neighbors = n_neighbors
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.n_components = n_components

    def _check_arguments(self, n_features: int) -> None:
        super()._check_arguments(n_features)
        check_choice("triplets", self.triplets, "all", "neighbors")
        if self.triplets == "all":
            check_unused("with triplets='all'", n_neighbors=self.n_neighbors)
        elif self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)

    def _solver(self, loss: Loss, X: Array) -> TripletSolver:
        proxy = loss.within_groups() if isinstance(loss, TripletLoss) else None
        return TripletSolver(loss, X, NORMS[self.regularizer], float(self.strength), float(self.tol), proxy)

    def _solve(self, sample: Sample) -> Solution:
        if sample.tuples is not None:
            return self._minimize(TupleLoss(sample.tuples, hinge, 1.0), sample.X)
        labels = sample.labels
        if self.triplets == "all":
            return self._minimize(TripletLoss(labels), sample.X)
        targets = target_neighbors(sample, int(self.n_neighbors or 3))
        count = (targets >= 0).sum(axis=1) @ (len(labels) - np.bincount(labels)[labels])
        return self._minimize(MarginLoss(labels, targets, 0.0, 1.0 / float(count)), sample.X)
