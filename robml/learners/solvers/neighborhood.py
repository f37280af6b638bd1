"""Neighbourhood components analysis, shrunk towards its start: on all pairs, or on minibatches."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from robml.evaluation.splitters import inner_folds
from robml.learners.inputs.stream import BATCH_ROWS, BatchDrawer, Stream
from robml.learners.losses.base import exact_value
from robml.learners.losses.soft_neighbors import SoftNeighborLogLoss, SoftRegressionLoss
from robml.learners.solvers import lbfgs, minibatch
from robml.learners.solvers.discriminant import class_means, shrunk_discriminant
from robml.learners.solvers.solution import Solution
from robml.numerics import Array
from robml.numerics.row_info import take
from robml.numerics.threads import map_in_order
from robml.predictors.embedding import on_sphere

STRENGTH = 10.0
START_VARIANCE = 4.0  # the total variance of the mapped rows at the start
COSINE_SCALE = 10.0  # on the unit sphere, a neighbour's odds are exp(COSINE_SCALE·cosine)
NOISE_FLOOR = 0.01  # the share of a numeric target's variance that no fit is expected to explain
# The start of minibatches: the discriminant, up to this many columns, and from about this many entries of X.
DISCRIMINANT_COLUMNS = 2048
DISCRIMINANT_ENTRIES = 10_000_000
DISCRIMINANT_FLOOR = 0.01
WIDE_COMPONENTS = 128
# On the sphere the scale is fixed and broad, so that fewer neighbours tell as much.
SPHERE_BATCH_ROWS = 500
RATE = 0.07  # Adam's, as a share of a typical entry of L
HELD_OUT_SHARE = 10  # one part in ten
HELD_OUT_BATCHES = 4
HELD_OUT_NOISE = 5  # a held-out loss is noisy, so it must gain this many tolerances


class NeighborhoodLoss:
    """The mean negative log likelihood of each row's label given its soft neighbours, as a function of their points."""

    def __init__(self, labels: Array, target: Array | None, normalize: bool) -> None:
        self.is_numeric = target is not None
        self.normalize = normalize
        self.loss = SoftNeighborLogLoss(labels) if target is None else SoftRegressionLoss(target, len(target))

    def _points(self, Z: Array) -> Array:
        return on_sphere(Z) * math.sqrt(COSINE_SCALE / 2) if self.normalize else Z - Z.mean(axis=0)

    def _likelihood(self, value: float) -> tuple[float, float]:
        """For a numeric target, that of a Gaussian with the fitted variance; and its slope."""
        if not self.is_numeric:
            return value, 1.0
        return 0.5 * math.log1p(2 * value / NOISE_FLOOR), 1 / (NOISE_FLOOR + 2 * value)

    def value(self, Z: Array) -> float:
        return self._likelihood(exact_value(self.loss, self._points(Z)))[0]

    def __call__(self, Z: Array) -> tuple[float, Array]:
        """The value, and its gradient by Z."""
        points = self._points(Z)
        value, _, product = self.loss.evaluate(points, points, 0.0)
        value, slope = self._likelihood(value)
        gradient = 2 * slope * product
        if self.normalize:
            radial = np.einsum("ij,ij->i", gradient, points) * (2 / COSINE_SCALE)
            lengths = np.maximum(np.linalg.norm(Z, axis=1), 1e-12) / math.sqrt(COSINE_SCALE / 2)
            gradient = (gradient - radial[:, None] * points) / lengths[:, None]
        return value, gradient


def with_variance(L: Array, X: Array, total: float) -> Array:
    """L, scaled so that the centred rows X are mapped to that total variance."""
    Z = X @ L.T
    return L * math.sqrt(total * len(X) / float(np.vdot(Z, Z))) if Z.any() else L


def on_all_pairs(
    X: Array, loss: NeighborhoodLoss, start: Array, strength: float, max_iter: int, tol: float
) -> Solution:
    """Minimise loss + (strength/n)·‖L − start‖² by L-BFGS."""
    # Single precision halves the time of a long table, and its rounding is far below the tolerance.
    rows = X.astype(np.float32) if len(X) > 300 and tol >= 1e-4 else X
    pull = strength / len(X)

    def objective(L: Array) -> tuple[float, Array]:
        value, gradient = loss(rows @ L.T.astype(rows.dtype))
        move = L - start
        return value + pull * float(np.vdot(move, move)), gradient.T @ rows + 2 * pull * move

    return lbfgs.minimize(objective, start, max_iter, tol, floor=0.1)


def minibatch_start(stream: Stream, n_components: int | None, normalize: bool, rng: np.random.Generator) -> Array:
    """The shrunk discriminant; or, for sparse or very wide rows, the directions of the class means and random ones."""
    n, p = stream.X.shape
    everything = BatchDrawer(stream.labels, np.arange(n), rng)
    if not stream.is_sparse and p <= DISCRIMINANT_COLUMNS:
        rows = everything(max(DISCRIMINANT_ENTRIES // p, 5 * p))
        X = stream.read(rows)
        L = shrunk_discriminant(X, np.unique(stream.labels[rows], return_inverse=True)[1], DISCRIMINANT_FLOOR)
        return L[: n_components or (max(WIDE_COMPONENTS, stream.labels.max()) if normalize else p)]
    width = n_components or min(p, WIDE_COMPONENTS)
    rows = everything(100_000 if stream.is_sparse else max(DISCRIMINANT_ENTRIES // p, BATCH_ROWS))
    X = stream.read(rows)
    means = class_means(X, np.unique(stream.labels[rows], return_inverse=True)[1])
    mixing = rng.standard_normal((means.shape[0], width), dtype=np.float32)
    L = (means.T @ (mixing - mixing.mean(axis=0))).T
    noise = rng.standard_normal(L.shape, dtype=np.float32)
    return L / max(float(L.std()), 1e-30) + 0.3 * noise


def on_minibatches(
    stream: Stream, start: Array, normalize: bool, strength: float, max_iter: int, tol: float, rng: np.random.Generator
) -> Solution:
    """Minimise the mean loss of a batch + (strength/n)·‖L − start‖², with `start` first scaled to suit the loss."""
    train, held = _hold_out(stream, rng)
    draw_held = BatchDrawer(stream.labels, held, rng)

    def prepared(rows: Array) -> tuple[Any, NeighborhoodLoss]:
        target = take(stream.target, rows)
        return stream.read(rows), NeighborhoodLoss(stream.labels[rows], target, normalize)

    held_out = [prepared(draw_held()) for _ in range(1 if len(held) <= BATCH_ROWS else HELD_OUT_BATCHES)]
    # The solver holds Lᵀ, which is the layout that a product with sparse rows wants.
    origin = np.ascontiguousarray(start.T, dtype=np.float32)
    X, loss = held_out[0]
    Z = X @ origin
    unit = math.sqrt(START_VARIANCE / max(float(Z.var(axis=0).sum()), 1e-30))
    factors = unit * 1.5 ** np.arange(1 if normalize else 8)
    origin *= factors[np.argmin(list(map_in_order(lambda factor: loss.value(Z * factor), factors.tolist())))]
    pull = strength / len(train)

    def objective(columns: Array, rows: Array) -> tuple[float, Array]:
        X, loss = prepared(rows)
        value, gradient = loss(X @ columns)
        return value, X.T @ gradient + 2 * pull * (columns - origin)

    found = minibatch.minimize(
        objective,
        origin,
        draw=partial(BatchDrawer(stream.labels, train, rng), SPHERE_BATCH_ROWS if normalize else BATCH_ROWS),
        held_out=held_out,
        held_out_loss=lambda columns, batch: batch[1].value(batch[0] @ columns),
        rate=RATE * float(np.sqrt(np.mean(origin**2))),
        max_iter=max_iter,
        tol=HELD_OUT_NOISE * tol,
    )
    return replace(found, point=found.point.T.astype(np.float64))


def _hold_out(stream: Stream, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows to descend on, and rows to stop by. Where classes are tiny, whole classes are held out."""
    everything = np.arange(len(stream.labels))
    groups = stream.info.groups
    if groups is None and stream.info.times is None and np.median(np.bincount(stream.labels)) < 2 * HELD_OUT_SHARE:
        if stream.labels.max() < 5 * HELD_OUT_SHARE:
            return everything, everything
        groups = stream.labels
    if groups is None and stream.info.times is None and len(everything) > HELD_OUT_SHARE * BATCH_ROWS:
        is_held = rng.random(len(everything)) < 1 / HELD_OUT_SHARE
        return everything[~is_held], everything[is_held]
    folds = inner_folds(stream.labels, stream.info._replace(groups=groups), HELD_OUT_SHARE, rng)
    if not folds:
        return everything, everything
    train, held = folds[-1]
    return (train, held) if len(held) > 2 and len(train) > 2 else (everything, everything)
