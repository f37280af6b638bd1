"""k-NN prediction, with a tie rule that ignores row order and class names.

Rows tied at the k-th distance share the remaining votes equally. A tied vote goes to the class with the
nearest row, then to the larger class, then to the class whose rows sort first by value.
"""

import numpy as np

from robml.numerics import Array
from robml.numerics.blocks import row_blocks, squared_distances, squared_norms
from robml.numerics.compiled import compiled
from robml.numerics.ordering import canonical_order
from robml.numerics.threads import map_in_order

# Distances that differ by less than this, relative to the numbers that they were computed from, are equal.
TIE_TOLERANCE = 1e-12


class NearestNeighbors:
    """k-NN by Euclidean distance or, with `similarity`, by the highest inner products."""

    def __init__(self, points: Array, codes: Array, k: int, similarity: bool = False) -> None:
        self._order = canonical_order(points, codes)
        points = points[self._order.rows]
        self._origin = 0.0 if similarity else np.median(points, axis=0)
        self._unit = 2.0 ** np.frexp(np.abs(points - self._origin).max())[1]
        self._points = (points - self._origin) / self._unit
        self._norms = squared_norms(self._points)
        self._k = k
        self._similarity = similarity

    def predict(self, queries: Array) -> Array:
        return self._predict((queries - self._origin) / self._unit, leave_out=False)

    def predict_left_out(self) -> Array:
        """Each training row's class as predicted by the others, in the original order."""
        predicted = np.empty_like(self._order.labels)
        predicted[self._order.rows] = self._predict(self._points, leave_out=True)
        return predicted

    def _predict(self, queries: Array, leave_out: bool) -> Array:
        labels = self._order.labels
        norms = squared_norms(queries)
        k = min(self._k, len(labels) - leave_out)
        sizes = np.bincount(labels)

        def vote(rows: slice) -> Array:
            if self._similarity:
                distances = -(queries[rows] @ self._points.T)
            else:
                distances = squared_distances(queries[rows], self._points, norms[rows], self._norms)
            if leave_out:
                np.fill_diagonal(distances[:, rows], np.inf)
            return _vote(distances, norms[rows], labels, sizes, k)

        winners = np.concatenate(list(map_in_order(vote, row_blocks(len(queries), len(labels)))))
        return self._order.classes[winners]


@compiled
def _vote(distances: Array, norms: Array, labels: Array, sizes: Array, k: int) -> Array:
    winners = np.zeros(len(distances), np.int64)
    smallest = np.empty(k)
    votes = np.empty(len(sizes))
    tied = np.empty(len(sizes))
    nearest = np.empty(len(sizes))
    for i in range(len(distances)):
        row = distances[i]
        smallest[:] = np.inf
        for value in row:
            if value < smallest[k - 1]:
                place = k - 1
                while place > 0 and smallest[place - 1] > value:
                    smallest[place] = smallest[place - 1]
                    place -= 1
                smallest[place] = value
        edge = smallest[k - 1]
        slack = TIE_TOLERANCE * (norms[i] + abs(edge))
        votes[:] = 0.0
        tied[:] = 0.0
        nearest[:] = np.inf
        for j in range(row.size):
            if row[j] <= edge + slack:
                nearest[labels[j]] = min(nearest[labels[j]], row[j])
                if row[j] < edge - slack:
                    votes[labels[j]] += 1.0
                else:
                    tied[labels[j]] += 1.0
        share = (k - votes.sum()) / tied.sum()
        best = 0
        for c in range(1, len(sizes)):
            lead = votes[c] - votes[best] + share * (tied[c] - tied[best])
            if abs(lead) <= 1e-9:
                lead = nearest[best] - nearest[c]
                if not abs(lead) > slack:
                    lead = sizes[c] - sizes[best]
            if lead > 0:
                best = c
        winners[i] = best
    return winners
