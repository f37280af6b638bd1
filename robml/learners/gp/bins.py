"""Choosing the bins of each column, and the scale of each block of the code."""

from dataclasses import replace

import numpy as np

from robml.learners.core.sample import column_scales, varying_columns
from robml.numerics import Array
from robml.numerics.column_scaling import LEAST_VARIANCE, Blocks
from robml.predictors.gaussian_process import FARTHEST_VALUE, Bins

BLOCK_VARIANCE = 0.5
SOFTNESS = 1 / 16
FITTED_ENTRIES = 4_000_000
MAX_PIECES = 600  # over all columns
LEAST_BINS = 3


def fit_bins(X: Array, blocks: Blocks | None, n_bins: int) -> tuple[Bins, Array]:
    """The code of the columns that vary, and the block of each of its outputs.

    A number gives two blocks: itself, and its pieces. A table with few rows for its columns gets fewer pieces, or none.
    """
    n, p = X.shape
    X = X[:: 1 + min(X.size // FITTED_ENTRIES, n // 5000)].astype(np.float64)
    ordered = np.sort(X, axis=0)
    is_varying = varying_columns(ordered[[0, -1]])
    n_values = 1 + np.count_nonzero(ordered[1:] != ordered[:-1], axis=0)
    ids = np.arange(p) if blocks is None else blocks.ids
    roles = np.full(p, "number") if blocks is None else blocks.roles
    is_flag = (roles == "number") & (n_values <= 2)
    is_number = (roles == "number") & ~is_flag & is_varying
    center = ordered[len(X) // 2]
    scale = np.where(is_flag & is_varying, ordered[-1] - ordered[0], 1.0)
    scale[is_number] = _spreads(ordered[:, is_number] - center[is_number])
    for block in np.unique(ids[roles == "component"]):
        scale[ids == block] = column_scales((X - center)[:, ids == block]).max()

    columns = np.flatnonzero(is_varying)
    whole = np.full(len(columns), FARTHEST_VALUE)
    bins = Bins(
        center=center,
        scale=scale,
        softness=SOFTNESS * is_number,
        sources=columns,
        low=-whole,
        high=whole,
        offset=np.zeros(len(columns)),
        factor=np.ones(len(columns)),
    )
    block_of = ids[columns]
    n_bins = min(n_bins, min(MAX_PIECES, n // 2) // max(1, is_number.sum()))
    if n_bins >= LEAST_BINS and is_number.any():
        softened = bins.softened(ordered)
        edges = [_edges(softened[:, j], n_bins) for j in np.flatnonzero(is_number)]
        sources = np.repeat(np.flatnonzero(is_number), [len(cuts) - 1 for cuts in edges])
        low = np.concatenate([cuts[:-1] for cuts in edges])
        high = np.concatenate([cuts[1:] for cuts in edges])
        bins = replace(
            bins,
            sources=np.append(columns, sources),
            low=np.append(bins.low, low),
            high=np.append(bins.high, high),
            offset=np.append(bins.offset, low),
            factor=np.append(bins.factor, 1 / (high - low)),
        )
        block_of = np.append(block_of, ids.max() + 1 + sources)
    block_of = np.unique(block_of, return_inverse=True)[1]

    code = bins(X[:: 1 + len(X) // 5000])
    variances = np.bincount(block_of, code.var(axis=0))[block_of]
    variances = np.maximum(variances, np.where(roles[bins.sources] == "component", 1e-12, LEAST_VARIANCE))
    offset = bins.offset + code.mean(axis=0) / bins.factor
    return replace(bins, offset=offset, factor=bins.factor * np.sqrt(BLOCK_VARIANCE / variances)), block_of


def _spreads(ordered: Array) -> Array:
    """The standard deviation of each sorted column, without the pull of its farthest hundredth."""
    tail = len(ordered) // 100
    inner = np.clip(ordered, ordered[tail], ordered[-1 - tail])
    inner = np.where(inner[0] < inner[-1], inner, ordered)
    return column_scales(inner - (inner / len(inner)).sum(axis=0))


def _edges(ordered: Array, n_bins: int) -> Array:
    """Quantiles of a sorted column. A value that fills much of it takes no more than its own two edges."""
    ordered = ordered.astype(np.float32)
    values, counts = np.unique(ordered, return_counts=True)
    if len(values) > n_bins + 1:
        shares = np.cumsum(np.minimum(counts, max(1, (len(ordered) - counts.max()) // n_bins)))
        places = np.searchsorted(shares, np.linspace(0, shares[-1], n_bins + 1))
        filling = np.flatnonzero(counts > len(ordered) / 4)
        values = values[np.unique(np.r_[places, filling - 1, filling, filling + 1].clip(0, len(values) - 1))]
    return values.astype(np.float64)
