"""Information-theoretic metric learning (Davis et al. 2007), with Verma & Branson's regularisers."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from robml.errors import brief
from robml.learners.base import MetricLearner
from robml.learners.inputs.arguments import (
    check_choice,
    check_count,
    check_frobenius,
    check_number,
    check_seed,
    generator,
)
from robml.learners.inputs.sample import Sample
from robml.learners.offer import Offer, Traits
from robml.learners.solvers.logdet import (
    Constraints,
    maximize_dual,
    penalized_eigenvalues,
    project_in_turn,
    solve_scalar,
)
from robml.learners.solvers.relevance import f_statistics
from robml.learners.solvers.solution import Solution
from robml.learners.solvers.span import row_span, scale_free_factor
from robml.numerics import Array
from robml.numerics.blocks import squared_distances, squared_norms
from robml.numerics.memory import require_memory

PERCENTILE_ROWS = 1000
MANY_CLASSES = 10
MANY_CLASSES_PAIRS = 1000
LEAST_SHARE = 0.05  # of either kind of pair
# A squared distance below this share of the mean is a rounded zero.
_ZERO = 1e-13


class ITML(MetricLearner):
    """Information-theoretic metric learning, with Verma & Branson's regularisers.

    It minimises LogDet(M, M₀) + γ·LogDet(ξ, ξ₀) + Λ‖M‖_F², under the constraints d(i,j) ≤ ξᵢⱼ for random pairs of
    one class and d(i,j) ≥ ξᵢⱼ for the others. The slack variables ξ start from the 5th and the 95th percentile of
    the prior's squared distances. M stays within the prior's range.

    Parameters
    ----------
    prior : {"identity", "rank_one"} or array-like of shape (n_features, n_features), default="identity"
        M₀. "rank_one" puts all weight on the column with the highest F statistic. An array is positive
        semidefinite, in the units of X.
    gamma : float, default=1.0
        γ > 0. Infinity makes the constraints hard, and they can then contradict each other.
    regularizer : {"frobenius", None}, default="frobenius"
        The penalty Λ‖M‖_F² of Verma & Branson's Eq. 4, or none.
    strength : float, default=0.0
        Λ ≥ 0, the weight of that penalty.
    n_constraints : int, optional
        How many random pairs. The default is 20·classes² up to ten classes, and 1,000 distinct ones beyond. If a
        uniform draw holds under 5% of one kind, as with many or rare classes, half are drawn of each kind. The draw
        follows the rows' sorted order, so the order of the columns acts like a seed.
    standardize : bool, default=True
        Scale the columns on the training rows, and fold the scaling into `components_`.
    max_iter : int, default=5000
        The limit on sweeps of Bregman projections or, with a penalty, on L-BFGS steps.
    tol : float, default=1e-3
        The dual variables' relative change below which sweeps stop or, with a penalty, the relative duality gap.
    random_state : int, Generator, RandomState or None, default=0
        The seed of the pairs. They are drawn from the rows in sorted order, so reordering columns acts as a new seed.
    n_components : int, optional
        The width of the output. The full map is learnt, and then cut to the directions that best keep the training
        rows' distances; `objective_` is that of the full map.

    Attributes
    ----------
    pairs_ : ndarray of shape (n_pairs, 2)
        The row numbers of each pair, those of one class first.
    bounds_ : ndarray of shape (2,)
        ξ₀ for pairs of one class, and for the others.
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
    J. V. Davis, B. Kulis, P. Jain, S. Sra and I. S. Dhillon. Information-theoretic metric learning. International
    Conference on Machine Learning, 2007.

    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics. Advances in Neural
    Information Processing Systems 28, 2015. https://arxiv.org/abs/1505.02729

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> robml.ITML().fit(X, y).pairs_.shape
    (180, 2)
    """

    traits = Traits(quotes_class_names=True, tuple_sizes=(2,))

    def __init__(
        self,
        prior: Any = "identity",
        gamma: float = 1.0,
        regularizer: str | None = "frobenius",
        strength: float = 0.0,
        n_constraints: int | None = None,
        standardize: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
        random_state: Any = 0,
        n_components: int | None = None,
    ) -> None:
        self.prior = prior
        self.gamma = gamma
        self.regularizer = regularizer
        self.strength = strength
        self.n_constraints = n_constraints
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_components = n_components

    def _check_arguments(self, n_features: int) -> None:
        if isinstance(self.prior, str) or self.prior is None:
            check_choice("prior", self.prior, "identity", "rank_one")
        else:
            checked_prior(self.prior, n_features)
        check_number("gamma", self.gamma, strict=True, finite=False)
        check_frobenius(self.regularizer, self.strength)
        if self.n_constraints is not None:
            check_count("n_constraints", self.n_constraints, 1, 10_000_000)
        check_seed(self.random_state)

    def _floats_needed(self, n_rows: int, n_features: int) -> float:
        whole = 0.0 if isinstance(self.prior, str) and self.prior == "rank_one" else 4.0 * n_features**2
        pairs = 5.0 * (self.n_constraints or 20 * MANY_CLASSES**2) * (n_features + 3)
        return super()._floats_needed(n_rows, n_features) + whole + pairs

    def _keeps_constant_columns(self) -> bool:
        return not (self.standardize and isinstance(self.prior, str))

    def _n_outputs(self, n_rows: int, n_features: int) -> int:
        return n_features if isinstance(self.prior, str) and self.prior == "identity" else 1

    def _solve(self, sample: Sample) -> Solution:
        G = prior_factor(self.prior, sample)
        strength = float(self.strength)
        points = sample.X if G is None else sample.X @ G.T
        problem = self._draw_constraints(sample, points)
        if G is not None and strength > 0:
            _, singular, basis = np.linalg.svd(G, full_matrices=False)
            vectors = problem.vectors @ np.linalg.pinv(basis @ G.T, rcond=0.0)
            found = self._minimize(replace(problem, vectors=vectors), singular**2)
            return replace(found, point=found.point @ basis)
        size = points.shape[1]
        if size <= 1.25 * min(len(points) - 1, len(problem.vectors)):
            found = self._minimize(problem, np.ones(size))
            return found if G is None else replace(found, point=found.point @ G)
        # M differs from a multiple of the prior only within the span of the pairs.
        basis = (row_span(points) if len(points) <= len(problem.vectors) else row_span(problem.vectors, False)).basis
        found = self._minimize(replace(problem, vectors=problem.vectors @ basis.T), np.ones(len(basis)))
        outside = float(penalized_eigenvalues(np.ones(1), strength)[0]) if strength > 0 else 1.0
        L = basis.T @ ((found.point - math.sqrt(outside) * np.eye(len(basis))) @ basis)
        L[np.diag_indices(size)] += math.sqrt(outside)
        extra = (size - len(basis)) * (outside - math.log(outside) - 1.0 + strength * outside**2)
        return replace(found, point=L if G is None else L @ G, objective=found.objective + extra)

    def _minimize(self, problem: Constraints, prior: Array) -> Solution:
        if len(prior) == 1 and math.isfinite(self.gamma):
            return solve_scalar(problem, float(prior[0]), float(self.strength))
        if self.strength > 0:
            return maximize_dual(problem, prior, float(self.strength), float(self.tol), int(self.max_iter))
        return project_in_turn(problem, float(self.tol), int(self.max_iter))

    def _draw_constraints(self, sample: Sample, points: Array) -> Constraints:
        n = len(points)
        labels = sample.labels
        rng = generator(self.random_state)
        zero = _ZERO * float(np.vdot(points, points)) / n
        if sample.tuples is None:
            pairs = _draw_pairs(labels, self.n_constraints, rng)
            similar = labels[pairs[:, 0]] == labels[pairs[:, 1]]
            weights: Array = np.ones(len(pairs))
        else:
            pairs = np.hstack([sample.tuples.first, sample.tuples.second])
            similar = sample.tuples.signs[:, 0] > 0
            weights = sample.tuples.weights
            require_memory(
                5.0 * len(pairs) * (points.shape[1] + 3),
                f"ITML on {len(pairs):,} pairs",
                "use FromPairs() with no learner",
            )
        order = np.argsort(~similar, kind="stable")
        pairs, similar, weights = (values[order] for values in (pairs, similar, weights))
        vectors = points[pairs[:, 0]] - points[pairs[:, 1]]
        # No metric in the prior's range can move a pair that the prior puts at distance zero.
        movable = squared_norms(vectors) > zero
        if not movable.any():
            raise ValueError("prior puts every drawn pair at distance zero; change it, or raise n_constraints")
        pairs, similar, weights, vectors = (values[movable] for values in (pairs, similar, weights, vectors))
        some = points if n <= PERCENTILE_ROWS else points[rng.permutation(n)[:PERCENTILE_ROWS]]
        norms = squared_norms(some)
        distances = squared_distances(some, some, norms, norms)[np.tri(len(some), k=-1, dtype=bool)]
        distances.sort()
        distances = distances[np.searchsorted(distances, zero, side="right") :]
        if not distances.size:
            distances = np.sort(squared_norms(vectors))
        places = np.array([0.05, 0.95]) * (len(distances) - 1)
        self.bounds_ = np.array([np.interp(at % 1, (0, 1), distances[[int(at), math.ceil(at)]]) for at in places])
        self.pairs_ = sample.rows[pairs]
        self._dissimilar_weight = float(weights[~similar].sum())
        return Constraints(
            vectors=vectors,
            signs=np.where(similar, 1.0, -1.0),
            limits=np.where(similar, *self.bounds_),
            gamma=float(self.gamma),
            weights=weights,
        )

    def offer(self) -> Offer:
        # At the optimum M ⪯ (1 + γN)·M₀, for N dissimilar pairs.
        """Say what the bounds may use of this fit.

        Returns
        -------
        Offer
            L, and the limit on ‖M‖₂ that LogDet implies.
        """
        if not (math.isfinite(self.gamma) and hasattr(self, "_dissimilar_weight")):
            return super().offer()
        prior = (
            1.0 / self.scale_.min() ** 2
            if isinstance(self.prior, str)
            else np.linalg.norm(np.asarray(self.prior, float), 2)
        )
        return replace(super().offer(), norm_limit=float((1 + self.gamma * self._dissimilar_weight) * prior))


def _draw_pairs(labels: Array, stated: int | None, rng: np.random.Generator) -> Array:
    """`labels` rise."""
    n = len(labels)
    sizes = np.bincount(labels)
    count = int(stated or (20 * len(sizes) ** 2 if len(sizes) <= MANY_CLASSES else MANY_CLASSES_PAIRS))
    if stated or len(sizes) <= MANY_CLASSES:
        first = rng.integers(n, size=count)
        pairs = np.column_stack([first, (first + rng.integers(1, n, size=count)) % n])
        share = np.mean(labels[pairs[:, 0]] == labels[pairs[:, 1]])
        if min(share, 1 - share) >= LEAST_SHARE or count == 1:
            return pairs
    starts = (np.cumsum(sizes) - sizes)[labels]
    own = sizes[labels]
    if sizes.max() == 1:
        raise ValueError("no class has two rows, so there is no pair within a class to learn from")
    first = rng.choice(np.flatnonzero(own > 1), count // 2)
    within = np.column_stack(
        [first, starts[first] + (first - starts[first] + rng.integers(1, own[first])) % own[first]]
    )
    first = rng.integers(n, size=count - count // 2)
    across = np.column_stack([first, (starts[first] + own[first] + rng.integers(n - own[first])) % n])
    if stated:
        return np.vstack([within, across])
    # A repeat would only count twice, and a few similar pairs must not drown among the others.
    within, across = (
        pairs[np.sort(np.unique(np.sort(pairs), axis=0, return_index=True)[1])] for pairs in (within, across)
    )
    return np.vstack([within, across[: 4 * len(within)]])


_SLACK = 1e-7


def checked_prior(prior: Any, n_features: int) -> Array:
    try:
        matrix = np.array(prior, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"prior must be 'identity', 'rank_one' or a positive semidefinite array; got {brief(prior)}"
        ) from None
    if matrix.shape != (n_features, n_features):
        raise ValueError(f"prior has the wrong shape: {matrix.shape}, not ({n_features}, {n_features})")
    if not np.isfinite(matrix).all():
        raise ValueError("prior contains NaN or infinity")
    if not matrix.any():
        raise ValueError("prior is all zeros, so no metric lies in its range")
    # A column that is nothing but rounding, as the pseudo-inverse leaves for a constant one, is zero.
    peak = np.abs(matrix).max()
    is_rounding = (np.abs(matrix.diagonal()) < 1e-15 * peak) & (
        np.maximum(np.abs(matrix), np.abs(matrix.T)).max(axis=0) < 1e-13 * peak
    )
    cleaned = matrix * np.outer(~is_rounding, ~is_rounding)
    for candidate in (matrix, cleaned):
        if not (fault := _fault_of(candidate)):
            return (candidate + candidate.T) / 2
    raise ValueError(f"prior is {fault}")


def _fault_of(matrix: Array) -> str:
    # On the scale of its own diagonal, so that one column in huge units hides nothing in the others.
    root = np.sqrt(np.abs(matrix.diagonal()))
    root = np.maximum(root, 1e-12 * np.sqrt(np.abs(matrix).max()))
    unit = matrix / np.outer(root, root)
    if np.abs(unit - unit.T).max() > _SLACK * np.abs(unit).max():
        return "not symmetric"
    values = np.linalg.eigvalsh(unit)
    return "indefinite: it must be positive semidefinite" if values[0] < -_SLACK * abs(values[-1]) else ""


def prior_factor(prior: Any, sample: Sample) -> Array | None:
    """None stands for the identity. An array is in the user's units."""
    n_columns = sample.X.shape[1]
    if not isinstance(prior, str):
        return scale_free_factor(checked_prior(prior, n_columns)) * sample.scale
    if prior == "rank_one":
        if (tuples := sample.tuples) is None:
            return np.eye(1, n_columns, int(np.argmax(f_statistics(sample.X, sample.labels))))
        squares = (sample.X[tuples.first[:, 0]] - sample.X[tuples.second[:, 0]]) ** 2
        near, far = (tuples.weights[rows] @ squares[rows] for rows in (tuples.signs[:, 0] > 0, tuples.signs[:, 0] < 0))
        return np.eye(1, n_columns, int(np.argmax(far / np.maximum(near, 1e-300))))
    return None
