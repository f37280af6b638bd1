"""A cheap trial of whether rotated columns would add to a process on the columns as they stand."""

import numpy as np

from robml.learners.auto.gradient_outer_product import BANDWIDTH, recursive_features
from robml.learners.heads.problem import Training, at_most_rows
from robml.learners.inputs.sample import column_scales
from robml.learners.solvers.process import Process
from robml.numerics import Array
from robml.numerics.cholesky import inverse_factor
from robml.predictors.embedding import distances, median_distance
from robml.predictors.heads import kernel_values
from robml.predictors.process import as_left, as_right, matern

FITTED_ROWS = 600
JUDGED_ROWS = 1000
ROUNDS = 2
RIDGE = 0.05


def gain_from_rotating(process: Process, training: Training) -> float:
    """The share of the process's squared error that goes when it is mixed with a kernel fit on learnt directions.

    Both are fitted on the same few rows, and judged on others.
    """
    ours = []
    rotated = []
    for train, held in training.inner_splits():
        train = at_most_rows(train, FITTED_ROWS)
        held = at_most_rows(held, JUDGED_ROWS)
        rows = np.concatenate([train, held])
        Y = training.outputs(rows)
        Y = ((Y - Y[: len(train)].mean(axis=0)) / (np.ptp(Y) or 1.0)).astype(np.float32)
        known = Y[: len(train)]
        if not known.any():
            continue
        K = _process_kernel(process, training.X[rows], len(train))
        process.kernel.add_noise(K[: len(train)], training.info.take(train))
        ours.append(_predicted(K, known) - Y[len(train) :])
        rotated.append(_predicted(_rotated_kernel(training, rows, known), known) - Y[len(train) :])
        if sum(map(len, ours)) >= 0.7 * JUDGED_ROWS:
            break
    if not ours:
        return 0.0
    errors = np.concatenate(ours)
    gaps = np.concatenate(rotated) - errors
    share = np.clip(-np.vdot(errors, gaps) / (np.vdot(gaps, gaps) + 1e-30), 0, 1)
    return float(1 - np.sum((errors + share * gaps) ** 2) / (np.sum(errors**2) + 1e-30))


def _process_kernel(process: Process, X: Array, n_fitted: int) -> Array:
    Z = process.metric(X, np.float32)
    V = process.additive(X, np.float32)
    return np.float32(process.kernel.signal) * matern(as_left(Z), as_right(Z[:n_fitted])) + V @ V[:n_fitted].T


def _rotated_kernel(training: Training, rows: Array, Y: Array) -> Array:
    X = training.X[rows].astype(np.float64)
    X -= X[0].copy()
    X -= (X / len(X)).sum(axis=0)
    scales = column_scales(X)
    X = (X / (scales if training.blocks is None else training.blocks.scales(scales))).astype(np.float32)
    if X.shape[1] > len(Y):
        X = X @ np.linalg.qr(X[: len(Y)].T)[0]
    with np.errstate(invalid="ignore"):
        Z = np.nan_to_num(X @ recursive_features(X[: len(Y)], Y, ROUNDS).T)
    squares = distances(Z, Z[: len(Y)])
    K = kernel_values(squares, "laplace", BANDWIDTH * median_distance(squares))
    K[np.diag_indices(len(Y))] = 1 + RIDGE
    return K


def _predicted(K: Array, Y: Array) -> Array:
    """Kernel ridge. The first rows of K are those of Y, with the noise on their diagonal."""
    T = inverse_factor(K[: len(Y)])
    return K[len(Y) :] @ (T.T @ (T @ Y))
