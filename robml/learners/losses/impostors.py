"""The large-margin loss on a working set of impostors, for tables too long to scan at every step."""

import numpy as np

from robml.learners.losses.laplacian import Evaluation, total
from robml.learners.losses.margin import MarginLoss
from robml.numerics import Array
from robml.numerics.blocks import row_blocks, squared_norms
from robml.numerics.compiled import compiled
from robml.numerics.threads import map_in_order

FIRST_PER_ROW = 16
MAX_PAIRS = 16_000_000
PARTS = 8


class ImpostorSet:
    """The pairs (row, impostor) seen near a margin so far. It only grows, so rounds cannot cycle."""

    def __init__(self, loss: MarginLoss) -> None:
        self._loss, self._per_row = loss, FIRST_PER_ROW
        self._pairs = np.empty(0, np.int64)

    @property
    def overflowed(self) -> bool:
        return max(len(self._pairs), self._per_row * self._loss.n_anchors) > MAX_PAIRS

    def scan(self, Z: Array, smoothing: float) -> bool:
        """Look at every pair and add each row's nearest impostors. True if no violation was left out."""
        loss, n, half_norms = self._loss, len(Z), 0.5 * squared_norms(Z)
        # The first scan takes far impostors too: with none at all, the map would shrink to nothing.
        reach = 1.25 if len(self._pairs) else 1e100
        columns = np.ascontiguousarray(Z.T)

        def search(rows: slice) -> tuple[Array, bool]:
            return _nearest_impostors(
                Z[rows] @ columns, half_norms, rows.start, loss.labels, loss.edges, loss.targets,
                1.0 + smoothing / 2, reach, self._per_row,
            )  # fmt: skip

        found = list(map_in_order(search, row_blocks(n, n)))
        pairs = np.concatenate([self._pairs, *(part for part, _ in found)])
        pairs.sort()
        self._pairs = pairs[np.concatenate(([True], pairs[1:] != pairs[:-1]))]
        self._starts = np.searchsorted(self._pairs, np.arange(n + 1) * n)
        complete = all(whole for _, whole in found)
        self._per_row *= 1 if complete else 4
        return complete

    def evaluate(self, Z: Array, smoothing: float) -> Evaluation:
        loss, cuts = self._loss, np.linspace(0, len(Z), PARTS + 1).astype(int)

        def part(index: int) -> Evaluation:
            product = np.zeros_like(Z)
            value = _margins(
                Z, cuts[index], cuts[index + 1], self._starts, self._pairs, loss.targets, loss.pull, loss.push,
                smoothing, product,
            )  # fmt: skip
            return Evaluation(value, np.nan, product)

        return total(map_in_order(part, range(PARTS)))


@compiled
def _nearest_impostors(
    products: Array, half_norms: Array, start: int, labels: Array, edges: Array, targets: Array,
    margin: float, reach: float, most: int,
) -> tuple[Array, bool]:  # fmt: skip
    n, count, complete = len(labels), 0, True
    pairs = np.empty(len(products) * min(most, n), np.int64)
    keys, found = np.empty(2 * most), np.empty(2 * most, np.int64)
    for r in range(len(products)):
        # Distances are compared as key = d/2 − |z_i|²/2, which takes one subtraction.
        i, row, edge = start + r, products[r], 0.0
        for j in targets[i]:
            if j >= 0:
                edge = max(edge, margin / 2 + half_norms[i] + half_norms[j] - row[j])
        limit, edge, held = reach * edge - half_norms[i], edge - half_norms[i], 0
        for low, high in ((0, edges[labels[i]]), (edges[labels[i] + 1], n)):
            norms_part, row_part = half_norms[low:high], row[low:high]
            for j in range(high - low):
                if norms_part[j] - row_part[j] < limit:
                    keys[held], found[held] = norms_part[j] - row_part[j], low + j
                    held += 1
                    if held == 2 * most:
                        limit, held = _keep_smallest(keys, found, held, most), most
        if held > most:
            limit, held = _keep_smallest(keys, found, held, most), most
        complete = complete and limit >= edge
        for place in range(held):
            pairs[count + place] = i * n + found[place]
        count += held
    return pairs[:count].copy(), complete


@compiled
def _keep_smallest(keys: Array, found: Array, held: int, most: int) -> float:
    """Quickselect: move the `most` smallest keys to the front, and return the next one."""
    low, high = 0, held - 1
    while low < high:
        pivot, a, b = keys[(low + high) // 2], low, high
        while a <= b:
            while keys[a] < pivot:
                a += 1
            while keys[b] > pivot:
                b -= 1
            if a <= b:
                keys[a], keys[b], found[a], found[b] = keys[b], keys[a], found[b], found[a]
                a, b = a + 1, b - 1
        if most <= b:
            high = b
        elif most >= a:
            low = a
        else:
            break
    return keys[most]


@compiled
def _distance(Z: Array, i: int, j: int) -> float:
    square = 0.0
    for c in range(Z.shape[1]):
        square += (Z[i, c] - Z[j, c]) ** 2
    return square


@compiled
def _spread(product: Array, Z: Array, i: int, j: int, weight: float) -> None:
    for c in range(Z.shape[1]):
        step = weight * (Z[i, c] - Z[j, c])
        product[i, c] += step
        product[j, c] -= step


@compiled
def _margins(
    Z: Array, first: int, last: int, starts: Array, pairs: Array, targets: Array, pull: float, push: float,
    smoothing: float, product: Array,
) -> float:  # fmt: skip
    k, sharpness, value = targets.shape[1], 1.0 / max(smoothing, 1e-100), 0.0
    edges, slopes = np.empty(k), np.empty(k)
    for i in range(first, last):
        n_targets, farthest = 0, 0.0
        for j in targets[i]:
            if j >= 0:
                edges[n_targets], slopes[n_targets] = 1.0 + _distance(Z, i, j), 0.0
                farthest = max(farthest, edges[n_targets])
                n_targets += 1
        for place in range(starts[i], starts[i + 1]):
            other = pairs[place] - i * len(Z)
            distance, weight = _distance(Z, i, other), 0.0
            if distance < farthest + smoothing / 2:
                for t in range(n_targets):
                    slope = min(max((edges[t] - distance) * sharpness + 0.5, 0.0), 1.0)
                    value += push * slope * (edges[t] - distance + 0.5 * smoothing * (1.0 - slope))
                    slopes[t] += slope
                    weight += slope
                _spread(product, Z, i, other, -push * weight)
        for t in range(n_targets):
            value += pull * (edges[t] - 1.0)
            _spread(product, Z, i, targets[i, t], pull + push * slopes[t])
    return value
