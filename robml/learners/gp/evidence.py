"""A Gaussian process's kernel, its evidence, and maximising that by Adam on blocks of rows.

References
----------
C. E. Rasmussen and C. K. I. Williams. Gaussian Processes for Machine Learning, section 5.4. MIT Press, 2006.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robml.learners.core.optimizers import Adam
from robml.numerics import Array
from robml.numerics.kernel_solve import inverse_factor
from robml.numerics.row_info import RowInfo
from robml.numerics.threads import map_in_order
from robml.predictors.gaussian_process import as_left, as_right, matern_parts


class Kernel(NamedTuple):
    """signal·Matérn(‖w∘(x − x′)‖) + ⟨v∘x, v∘x′⟩ + noise·I/weight + shared·[the same group]."""

    w: Array
    v: Array
    signal: float
    noise: float
    shared: float = 0.0

    def add_noise(self, K: Array, info: RowInfo) -> None:
        """Add what no new row shares with these: each one's own noise, and its group's."""
        K[np.diag_indices(len(K))] += self.noise if info.weights is None else self.noise / info.weights
        if info.groups is not None:
            K += K.dtype.type(self.shared) * (info.groups[:, None] == info.groups)


def evidence_loss(kernel: Kernel, X: Array, Y: Array, info: RowInfo) -> tuple[float, Kernel]:
    """½·yᵀK⁻¹y + ½·ln det K, as a mean over the columns y of Y; and its slope in the logarithm of each parameter.

    With α = K⁻¹Y and G = K⁻¹ − ααᵀ/outputs, a change dK changes the loss by ½⟨G, dK⟩.
    """
    Z = X * kernel.w.astype(X.dtype)
    V = X * kernel.v.astype(X.dtype)
    similarities, decay = matern_parts(as_left(Z), as_right(Z))
    K = V @ V.T
    K += X.dtype.type(kernel.signal) * similarities
    kernel.add_noise(K, info)
    T = inverse_factor(K)
    G = T.T @ T
    alpha = G @ Y
    value = 0.5 * np.vdot(Y, alpha) / Y.shape[1] - np.log(T.diagonal()).sum()
    G -= (alpha / Y.shape[1]) @ alpha.T if Y.shape[1] > 1 else alpha * alpha.T

    # Matérn's slope in the squared distance is −(3/2)·exp(−r), which makes the gradient a Laplacian product.
    W = np.multiply(decay, G, out=decay)
    laplacian = W.sum(axis=1) @ (Z * Z) - np.einsum("ij,ij->j", Z, W @ Z)
    own = G.diagonal() if info.weights is None else G.diagonal() / info.weights
    within_groups = 0.0 if info.groups is None else G.sum(where=info.groups[:, None] == info.groups)
    return float(value), Kernel(
        w=-3 * kernel.signal * laplacian,
        v=np.einsum("ij,ij->j", V, G @ V),
        signal=0.5 * kernel.signal * float(np.vdot(G, similarities)),
        noise=0.5 * kernel.noise * float(own.sum()),
        shared=0.5 * kernel.shared * float(within_groups),
    )


STEPS = 72
RATE = 0.15
MOMENTS = (0.8, 0.98)
AVERAGED = 0.3  # the share of the last steps whose mean is the answer
BLOCK_ROWS = 288
BLOCKS_PER_STEP = 2
ONE_BLOCK_ROWS = 1000  # on so few rows one block is a good share of them, and a second adds little
# A block is so many random rows, each with its nearest others: a random block alone would show no fine structure.
CLUSTERS = 16
LOCAL_SHARE = 0.5
REDRAW_EVERY = 10
SEARCHED_ROWS = 4000  # by two threads at a time
BLOCK_PRIOR = 0.6
OUTPUT_PRIOR = 6.0
ADDITIVE_START = -0.7
# A class is not a Gaussian number: without these limits the noise collapses on rows that are all of one class.
CLASS_NOISE = 0.2
CLASS_WEIGHT = 1.5
CLASS_DELTA = (-1.5, 0.7)
NUMBER_WEIGHT = 1.5  # past this a block parts all rows, and the kernel passes for noise
LEAST_NOISE = 1e-4  # that single precision can factorise


class Parameters(NamedTuple):
    """Views of one vector. Output f of block b has w = exp(θ_b + δ_f)/√blocks, and v likewise with φ."""

    theta: Array
    phi: Array
    delta: Array
    variances: Array  # the logarithms of the signal, the noise and the noise that a group shares

    @classmethod
    def of(cls, point: Array, n_blocks: int) -> "Parameters":
        return cls(*np.split(point, [n_blocks, 2 * n_blocks, len(point) - 3]))

    def kernel(self, block_of: Array) -> Kernel:
        unit = 1 / math.sqrt(len(self.theta))
        w = unit * np.exp(self.theta[block_of] + self.delta)
        v = unit * np.exp(self.phi[block_of] + self.delta + ADDITIVE_START)
        return Kernel(w, v, *np.exp(self.variances).tolist())

    def chained(self, slope: Kernel, block_of: Array) -> Array:
        """The gradient in these parameters, from the slope in the kernel's logarithms."""
        by_block = [np.bincount(block_of, slope.w), np.bincount(block_of, slope.v)]
        return np.concatenate([*by_block, slope.w + slope.v, slope[2:]])

    def prior_gradient(self) -> Array:
        """Of BLOCK_PRIOR·(‖θ − mean θ‖² + ‖φ − mean φ‖²) + OUTPUT_PRIOR·‖δ‖²."""
        by_block = [2 * BLOCK_PRIOR * (values - values.mean()) for values in (self.theta, self.phi)]
        return np.concatenate([*by_block, 2 * OUTPUT_PRIOR * self.delta, np.zeros(3)])

    def hold_within_limits(self, has_classes: bool) -> None:
        signal, noise, _ = self.variances
        self.variances[0] = min(signal, math.log(100))
        self.variances[1] = max(noise, math.log(CLASS_NOISE if has_classes else LEAST_NOISE * (1 + math.exp(signal))))
        heaviest = CLASS_WEIGHT if has_classes else NUMBER_WEIGHT
        np.minimum(self.theta, math.log(heaviest * math.sqrt(len(self.theta))), out=self.theta)
        if has_classes:
            np.clip(self.delta, *CLASS_DELTA, out=self.delta)


def maximize_evidence(
    X: Array, Y: Array, info: RowInfo, block_of: Array, has_classes: bool, effort: float, rng: np.random.Generator
) -> tuple[Kernel, float, int]:
    """The kernel, its negative log evidence for each row, and the steps. X is the code, and Y has unit variance."""
    n_blocks = int(block_of.max()) + 1
    point = np.concatenate([np.zeros(2 * n_blocks + X.shape[1]), np.log([0.5, 0.4 if has_classes else 0.2, 0.1])])
    parameters = Parameters.of(point, n_blocks)
    n_steps = round(STEPS * effort)
    first_averaged = round((1 - AVERAGED) * n_steps)
    adam = Adam(point, *MOMENTS)
    points = []
    losses: list[float] = []

    def of_block(rows: Array) -> tuple[float, Array]:
        value, slope = evidence_loss(kernel, X[rows], Y[rows], info.take(rows))
        return value / len(rows), parameters.chained(slope, block_of) / len(rows)

    for step in range(n_steps):
        kernel = parameters.kernel(block_of)
        if step % REDRAW_EVERY == 0:
            drawn = _blocks(X, kernel.w if step >= 2 * REDRAW_EVERY else None, rng)
        values, gradients = zip(*map_in_order(of_block, next(drawn)), strict=True)
        gradient = len(X) * np.mean(gradients, axis=0) + parameters.prior_gradient()
        point -= adam.step(gradient, RATE, lambda _: 1e-3)
        parameters.hold_within_limits(has_classes)
        if step >= first_averaged:
            points.append(point.copy())
            losses.extend(values)
    kernel = Parameters.of(np.mean(points, axis=0), n_blocks).kernel(block_of)
    return kernel, float(np.mean(losses)) + 0.5 * math.log(2 * math.pi), n_steps


def _blocks(X: Array, w: Array | None, rng: np.random.Generator) -> Iterator[list[Array]]:
    """The blocks of the next steps. They depend on no label, so each one's likelihood is that of the process."""
    n = len(X)
    n_blocks = REDRAW_EVERY * BLOCKS_PER_STEP
    near = np.empty((n_blocks, 0), dtype=np.int64)
    if w is not None and n > 2 * BLOCKS_PER_STEP * BLOCK_ROWS:
        seeds = rng.integers(n, size=n_blocks * CLUSTERS)
        near = _nearest(X, w.astype(X.dtype), seeds, round(LOCAL_SHARE * BLOCK_ROWS / CLUSTERS)).reshape(n_blocks, -1)
    for nearest in np.split(near, REDRAW_EVERY):
        if n <= 1.3 * BLOCK_ROWS:
            yield [np.arange(n)]
            continue
        if n <= ONE_BLOCK_ROWS:
            yield [np.sort(rng.choice(n, BLOCK_ROWS, replace=False))]
            continue
        size = min(BLOCK_ROWS - near.shape[1], n // BLOCKS_PER_STEP)
        others = rng.choice(n, (BLOCKS_PER_STEP, size), replace=False)
        yield [np.union1d(*rows) for rows in zip(nearest, others, strict=True)]


def _nearest(X: Array, w: Array, seeds: Array, size: int) -> Array:
    """So many rows near each seed. Unlike `Index`, it never holds X∘w whole, and may break ties in any way."""
    queries = X[seeds] * w

    def within(rows: Array) -> tuple[Array, Array]:
        Z = X[rows[0] : rows[-1] + 1] * w
        closeness = queries @ Z.T
        closeness -= 0.5 * np.einsum("ij,ij->i", Z, Z)
        places = np.argpartition(closeness, -size, axis=1)[:, -size:]
        return rows[places], np.take_along_axis(closeness, places, axis=1)

    parts = np.array_split(np.arange(len(X)), 2 * math.ceil(len(X) / SEARCHED_ROWS))
    rows, closeness = map(np.hstack, zip(*map_in_order(within, parts), strict=True))
    return np.take_along_axis(rows, np.argpartition(closeness, -size, axis=1)[:, -size:], axis=1)
