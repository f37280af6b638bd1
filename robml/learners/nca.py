"""Neighbourhood components analysis, for a table of any length."""

from dataclasses import replace
from typing import Any

import numpy as np

from robml.learners.inputs.arguments import check_choice, check_flag, check_number
from robml.learners.inputs.sample import Sample
from robml.learners.inputs.stream import Stream
from robml.learners.scalable import ScalableLearner
from robml.learners.solvers.neighborhood import (
    START_VARIANCE,
    STRENGTH,
    NeighborhoodLoss,
    minibatch_start,
    on_all_pairs,
    on_minibatches,
    with_variance,
)
from robml.learners.solvers.solution import Solution
from robml.learners.solvers.span import leading_directions, row_span

# On the sphere the start is a discriminant, which needs rows to spare for stopping.
LEAST_STREAMED_ROWS = 200


class NCA(ScalableLearner):
    """Neighbourhood components analysis, shrunk towards its start, with minibatches on long tables.

    It minimises −Σᵢ ln pᵢ + strength·‖L − L₀‖², where pᵢ is the chance that a neighbour drawn by a softmax of minus
    the squared distances has row i's class. Up to 3,000 rows, L-BFGS sees all pairs, and L₀ is the identity scaled to
    a total variance of 4. Beyond that, and for sparse rows, Adam sees batches of 1,000 rows, starts from a shrunk
    discriminant, and stops when the loss on a held-out tenth does; row order then acts like a seed.

    Parameters
    ----------
    n_components : int, optional
        The width of the output. With minibatches the default is at most 128 for sparse rows and beyond 2,048
        columns; with `normalize`, it is at most 128 or the number of classes.
    strength : float or "auto", default="auto"
        The pull towards L₀. "auto" is 10.
    normalize : bool, default=False
        Scale each output to unit length, and learn on that sphere: the choice for embeddings. `transform` is then
        L(x − `mean_`)/‖L(x − `mean_`)‖, which is not linear.
    task : {"classification", "regression"}, default="classification"
        With a numeric target, pᵢ is a Gaussian's density around the soft neighbours' mean.
    standardize : bool, default=True
        Scale the columns on the training rows. Sparse columns are divided by their largest size, and not centred.
    max_iter : int, default=1000
        The most steps.
    tol : float, default=1e-3
        The relative gain below which it stops.
    random_state : int, RandomState or None, default=0
        The seed of the minibatches.
    verbose : bool, default=False
        Print the held-out loss as minibatches proceed.

    Attributes
    ----------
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

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_wine
    >>> robml.NCA(n_components=2).fit_transform(*load_wine(return_X_y=True)).shape
    (178, 2)
    """

    def __init__(
        self,
        n_components: int | None = None,
        strength: float | str = "auto",
        normalize: bool = False,
        task: str = "classification",
        standardize: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-3,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.strength = strength
        self.normalize = normalize
        self.task = task
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def _check_arguments(self, n_features: int) -> None:
        super()._check_arguments(n_features)
        if isinstance(self.strength, str):
            check_choice("strength, unless it is a number,", self.strength, "auto")
        else:
            check_number("strength", self.strength)
        check_flag("normalize", self.normalize)

    def _normalizes(self) -> bool:
        return bool(self.normalize)

    def _streams(self, X: Any) -> bool:
        return super()._streams(X) or (self.normalize is True and len(X) >= LEAST_STREAMED_ROWS)

    @property
    def _strength(self) -> float:
        return STRENGTH if isinstance(self.strength, str) else float(self.strength)

    def _solve(self, sample: Sample) -> Solution:
        span = row_span(sample.X)
        X = span.coordinates
        loss = NeighborhoodLoss(sample.labels, sample.target, self.normalize)
        start = with_variance(np.eye(X.shape[1]), X, START_VARIANCE)
        found = on_all_pairs(X, loss, start, self._strength, int(self.max_iter), float(self.tol))
        if self.n_components and self.n_components < len(found.point):
            start = leading_directions(found.point, X @ found.point.T, self.n_components)
            narrow = on_all_pairs(X, loss, start, self._strength, int(self.max_iter), float(self.tol))
            found = replace(narrow, n_iter=found.n_iter + narrow.n_iter)
        return replace(found, point=found.point @ span.basis)

    def _solve_stream(self, stream: Stream, rng: np.random.Generator) -> Solution:
        start = minibatch_start(stream, self.n_components, self.normalize, rng)
        return on_minibatches(stream, start, self.normalize, self._strength, int(self.max_iter), float(self.tol), rng)
