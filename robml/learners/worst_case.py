"""A metric that minimises the worst loss when rows move: an open direction of Bellet & Habrard's."""

from dataclasses import replace

from robml.learners.inputs.arguments import check_number
from robml.learners.inputs.sample import Sample
from robml.learners.losses.pairs import PairLoss
from robml.learners.losses.penalties import NORMS
from robml.learners.losses.worst_case import WorstCaseLoss
from robml.learners.norm_regularized import NormRegularizedLearner
from robml.learners.solvers.solution import Solution
from robml.learners.solvers.span import row_span


class WorstCaseMetric(NormRegularizedLearner):
    """`PairMetric`, with each pair's loss replaced by its worst value when both rows move by up to a radius.

    It minimises c‖M‖ + the mean over all n² pairs of ρ⁺ within a class and [2 − ρ⁻]₊ across, where ρ⁺ and ρ⁻ are the
    exact largest and least squared distances after the moves. The problem is convex, and `gap_` is proven.

    Parameters
    ----------
    radius : float, default=0.1
        r, in ℓ2 and in the fitted coordinates: standard deviations, unless `standardize` is False. With 0 this is
        `PairMetric`.
    regularizer : {"frobenius", "l1", "l21", "trace"}, default="frobenius"
        The norm of M.
    strength : float, default=0.01
        c.
    standardize : bool, default=True
        Scale the columns on the training rows, and fold the scaling into `components_`.
    max_iter : int, default=20000
        The most steps.
    tol : float, default=2e-3
        The relative duality gap at which it stops.
    n_components : int, optional
        The width of the output: the directions of the learnt map that best keep the training rows' distances.

    Attributes
    ----------
    gap_ : float
        A proven limit on how far `objective_` is above the optimum.
    norm_ : float
        The norm of M, in the fitted coordinates.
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

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> robml.WorstCaseMetric(radius=0.2).fit(X, y).objective_ > robml.PairMetric().fit(X, y).objective_
    True
    """

    passes_over_pairs = 8000

    def __init__(
        self,
        radius: float = 0.1,
        regularizer: str = "frobenius",
        strength: float = 0.01,
        standardize: bool = True,
        max_iter: int = 20000,
        tol: float = 2e-3,
        n_components: int | None = None,
    ) -> None:
        self.radius = radius
        self.regularizer = regularizer
        self.strength = strength
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.n_components = n_components

    def _check_arguments(self, n_features: int) -> None:
        super()._check_arguments(n_features)
        check_number("radius", self.radius)

    def _solve(self, sample: Sample) -> Solution:
        if self.radius == 0:
            return self._minimize(PairLoss(sample.labels), sample.X)
        # Outside the rows' span, M can only add to the worst loss.
        span = row_span(sample.X) if NORMS[self.regularizer].rotation_invariant else None
        loss = WorstCaseLoss(span.coordinates if span else sample.X, sample.labels, float(self.radius))
        solution = self._minimize(loss, loss.rows, in_span=False)
        return replace(solution, point=solution.point @ span.basis) if span else solution

    def _why_zero(self, sample: Sample) -> str:
        return f"radius={self.radius} or strength={self.strength} is too large for this data"
