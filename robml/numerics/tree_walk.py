"""The compiled walk down boosted trees. Only a model that has trees loads it, and numba with it."""

import numpy as np

from robml.numerics import Array
from robml.numerics.compiled import compiled

TOGETHER = 32  # rows that go down a tree in step, so that the processor overlaps their loads


@compiled
def sum_of_trees(
    X: Array, roots: Array, depths: Array, columns: Array, thresholds: Array, children: Array, values: Array
) -> Array:
    """For each row and output, the sum of its leaves. The arrays are those of TreesHead."""
    sums = np.zeros((len(X), roots.shape[1]))
    nodes = np.empty(TOGETHER, np.uint32)
    for start in range(0, len(X), TOGETHER):
        rows = X[start : start + TOGETHER]
        for step in range(roots.shape[0]):
            for output in range(roots.shape[1]):
                nodes[:] = roots[step, output]
                for _ in range(depths[step, output]):
                    for i in range(len(rows)):
                        node = nodes[i]
                        nodes[i] = children[node] + np.uint32(rows[i, columns[node]] > thresholds[node])
                for i in range(len(rows)):
                    sums[start + i, output] += values[nodes[i]]
    return sums
