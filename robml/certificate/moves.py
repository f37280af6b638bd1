"""Certificates that hold when rows are moved, by noise or by an adversary."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils.validation import check_array

from robml import bounds
from robml.certificate.quantities import majority_error
from robml.certificate.robust import in_ball
from robml.certificate.rule import BALL, MAHALANOBIS, MOVE, Evidence, Finding, Need, held_out, rule
from robml.learners.core.adapter import embedding_of
from robml.learners.core.arguments import check_choice, check_count
from robml.learners.core.factored import factor
from robml.learners.worst_case import worst_pair_hinge
from robml.numerics import Array
from robml.numerics.knn import NearestNeighbors

# On a longer table only the nearest rows of the predicted class are used, which can only shorten a radius.
ALL_PAIRS_UP_TO = 1500
NEAREST_OWN = 32
WORST_CASE_ROWS = 1000
KNN = Need(lambda evidence: evidence.k, "it is about k-NN")
POSITIVE_MOVE = Need(lambda evidence: evidence.settings.move, "its cells need a `move` above 0")


def knn_radius(metric: Any, X_train: Any, y_train: Any, X: Any, k: int = 3, norm: str = "l2") -> Array:
    """Compute how far each row can move with its k-NN prediction unchanged.

    For a training row i of the predicted class and a row j of another, the two are equally near after a move of
    rᵢⱼ = [ρ(x, xⱼ) − ρ(x, xᵢ)]₊ / (2‖M(xᵢ − xⱼ)‖). The radius is the a-th smallest over j of the b-th largest over i,
    with a = ⌈k/2⌉ and b = k + 1 − a. No shorter move changes the prediction, whatever the tie rule. It is a lower
    limit, not the exact radius.

    Parameters
    ----------
    metric : fitted linear transformer, or array-like of shape (n_features, n_features)
        The metric, or M itself.
    X_train : array-like of shape (n_rows, n_features)
        The rows that k-NN searches.
    y_train : array-like of shape (n_rows,)
        Their labels.
    X : array-like of shape (n_queries, n_features)
        The rows that may move.
    k : int, default=3
        The number of neighbours.
    norm : {"l2", "max"}, default="l2"
        How a move is measured, in the units of X.

    Returns
    -------
    ndarray of shape (n_queries,)
        0 where nothing can be promised, and infinity where too few rows have another class.

    References
    ----------
    L. Wang, X. Liu, J. Yi, Y. Jiang and C.-J. Hsieh. Provably robust metric learning. NeurIPS, 2020.

    Examples
    --------
    >>> import robml
    >>> robml.knn_radius([[1.0]], [[0], [1], [2], [5], [6], [7]], [0, 0, 0, 1, 1, 1], [[1]])
    array([2.5])
    """
    check_choice("norm", norm, "l2", "max")
    names = getattr(metric, "feature_names_in_", None)
    if names is not None and any(list(getattr(rows, "columns", names)) != list(names) for rows in (X_train, X)):
        raise ValueError("the feature names of X or X_train differ from those at fit, or are in another order")
    train = check_array(X_train, dtype=np.float64, input_name="X_train")
    queries = check_array(X, dtype=np.float64, input_name="X")
    check_count("k", k, 1, len(train))
    y = np.unique(np.asarray(y_train).ravel(), return_inverse=True)[1]
    if len(y) != len(train) or queries.shape[1] != train.shape[1]:
        raise ValueError("y_train needs one label for each row of X_train, and X the same columns as X_train")
    if hasattr(metric, "fit"):
        space = embedding_of(metric, train)
        if space is None or space.linear is None or not space.is_mahalanobis:
            raise ValueError("knn_radius needs a Mahalanobis distance: a linear transform of the columns")
        L = space.linear
    else:
        M = check_array(metric, dtype=np.float64, input_name="metric")
        if (
            M.shape != (train.shape[1],) * 2
            or not np.allclose(M, M.T)
            or np.linalg.eigvalsh(M)[0] < -1e-9 * np.abs(M).max()
        ):
            raise ValueError(f"metric must be a fitted learner, or a positive semidefinite M of size {train.shape[1]}")
        L = factor(M)
    return _radii(L, train, y, queries, k, norm)


def _radii(L: Array, train: Array, y: Array, queries: Array, k: int, norm: str = "l2") -> Array:
    center = train.mean(axis=0)
    Z = (train - center) @ L.T
    points = (queries - center) @ L.T
    predicted = NearestNeighbors(Z, y, k).predict(points)
    images = Z @ L  # Mx
    dual = "euclidean" if norm == "l2" else "cityblock"
    pulls = cdist(images, images, dual) if len(Z) <= ALL_PAIRS_UP_TO else None
    a = (k + 1) // 2
    b = k + 1 - a
    radii = np.empty(len(points))
    for query, point in enumerate(points):
        rho = np.sum((Z - point) ** 2, axis=1)
        own = np.flatnonzero(y == predicted[query])
        rivals = np.flatnonzero(y != predicted[query])
        if len(own) < b or len(rivals) < a:
            radii[query] = 0.0 if len(own) < b else np.inf
            continue
        if pulls is None:
            own = own[np.argsort(rho[own])[: max(NEAREST_OWN, b)]]
        pull = cdist(images[own], images[rivals], dual) if pulls is None else pulls[np.ix_(own, rivals)]
        lead = rho[rivals] - rho[own, None]
        # A lead within rounding is a tie.
        moves = np.divide(lead, 2 * pull, out=np.zeros_like(lead), where=(lead > 1e-12 * rho[rivals]) & (pull > 0))
        radii[query] = np.partition(np.partition(moves, len(own) - b, axis=0)[len(own) - b], a - 1)[a - 1]
    return radii


@rule("held_out", about=(MAHALANOBIS, KNN), assumes=(held_out(1),), asked=MOVE)
def holdout_robust(evidence: Evidence) -> Finding:
    test = evidence.held_out
    move = evidence.settings.move or 0.0
    assert evidence.geometry.linear is not None and evidence.test_wrong is not None
    radii = _radii(evidence.geometry.linear, *evidence.train, test.X, min(evidence.k or 1, len(evidence.train.y)))
    errors = int(np.sum(evidence.test_wrong | (radii <= move)))
    bound = bounds.holdout_robust(len(radii), errors, classes=evidence.n_classes, delta=evidence.settings.delta)
    bound = replace(
        bound, baseline=majority_error(test.y), note=f"under any move of at most {move:g}, in the raw columns"
    )
    return Finding(bound, errors / len(radii), members=1)


@rule("training", about=(MAHALANOBIS,), assumes=(BALL, POSITIVE_MOVE), asked=MOVE)
def robustness_worst_case(evidence: Evidence) -> Finding:
    space = evidence.geometry
    radius = evidence.support.radius
    move = evidence.settings.move or 0.0
    assert space.linear is not None
    X = evidence.inputs(evidence.paired, projected=True)[:WORST_CASE_ROWS]
    bound = bounds.robustness_worst_case(
        rows=len(X),
        loss_bound=bounds.robustness_constants(radius, move, space.norm).loss_bound,
        log_cells=bounds.log_cells_ball(evidence.n_classes, X.shape[1], radius, move),
        empirical=worst_pair_hinge(X, evidence.paired.y[: len(X)], space.linear, move),
        delta=evidence.settings.delta,
    )
    return in_ball(replace(bound, note=f"R {radius:.4g}, cells of diameter {move:g}"), evidence)
