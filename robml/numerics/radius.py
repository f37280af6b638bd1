"""All pairs of points within a radius, exactly. A projection lengthens no distance, so it can rule pairs out."""

from collections.abc import Iterator

import numpy as np

from robml.numerics import Array
from robml.numerics.search import Index

SAMPLE_ROWS = 2000
LEAST_AXES = 16
# Measuring one pair again costs about as much as so many pairs in a matrix product.
CHECK_COST = 100


def pairs_within(points: Array, others: Array | None, radius: float) -> Iterator[tuple[Array, Array, Array]]:
    """Rows of `points`, rows of `others` (or later rows of `points`), and their distances, a block at a time."""
    if radius < 0:
        return
    targets = points if others is None else others
    axes = _leading_axes(points, targets, radius)
    index = Index(targets if axes is None else targets @ axes)
    queries = None if others is None else points if axes is None else points @ axes
    step = max(1, (1 << 20) // points.shape[1])
    # The slack covers the rounding of the projection.
    for first, second in index.within(queries, radius + 1e-4 * (radius + index.unit)):
        for start in range(0, len(first), step):
            a = first[start : start + step]
            b = second[start : start + step]
            gaps = points[a].astype(np.float64) - targets[b]
            lengths = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
            is_near = lengths <= radius
            yield a[is_near], b[is_near], lengths[is_near]


def _leading_axes(points: Array, targets: Array, radius: float) -> Array | None:
    """As many principal axes as make the search cheapest on a sample; None if it is small anyway."""
    p = points.shape[1]
    if len(points) * len(targets) < 10 * SAMPLE_ROWS**2 or not 2 * LEAST_AXES < p <= SAMPLE_ROWS:
        return None
    rng = np.random.default_rng(0)
    left, right = (rows[rng.integers(len(rows), size=SAMPLE_ROWS)].astype(np.float64) for rows in (points, targets))
    axes = np.linalg.eigh(np.cov(np.vstack([left, right]), rowvar=False))[1][:, ::-1]
    left = left[:500] @ axes
    right = right @ axes
    squares = np.zeros((len(left), len(right)))
    costs = {}
    for start in range(0, p, LEAST_AXES):
        a, b = (rows[:, start : start + LEAST_AXES] for rows in (left, right))
        squares += np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T
        costs[start + LEAST_AXES] = start + CHECK_COST * p * np.mean(squares <= radius**2)
    return axes[:, : min(costs, key=costs.__getitem__)].astype(points.dtype)
