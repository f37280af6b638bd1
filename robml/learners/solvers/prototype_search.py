"""A greedy search for the few columns, weights and prototypes with the least compression bound."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robml.numerics import Array
from robml.numerics.compiled import compiled

LOWEST_POWER = -16
HIGHEST_POWER = 15
MAX_CANDIDATES = 256
MAX_COLUMNS = 12
BEAM = 3

# The bound for so many columns, prototypes and mistakes.
Price = Callable[[int, int, int], float]


@dataclass(frozen=True)
class Scheme:
    powers: dict[int, int]  # column → a, for the weight 4^a
    prototypes: Array  # places among the candidates
    value: float


class PrototypeSearch:
    def __init__(self, X: Array, labels: Array, pool: list[int], price: Price) -> None:
        self.X = X
        self.labels = labels
        self.pool = pool
        self.price = price
        spaced = np.linspace(0, len(X) - 1, min(len(X), MAX_CANDIDATES)).astype(int)
        self.candidates = np.union1d(spaced, np.unique(labels, return_index=True)[1])
        self.gaps = {j: (X[self.candidates, j, None] - X[:, j]) ** 2 for j in pool}
        self.natural = {j: -np.log2(max(_within_variance(X[:, j], labels), 1e-300)) / 2 for j in pool}

    def best(self) -> Scheme:
        """Add a column to each of the few best schemes, for as long as that has lately helped."""
        beam: list[dict[int, int]] = [{}]
        found: list[Scheme] = []
        while len(beam[0]) < min(MAX_COLUMNS, len(self.pool)):
            wider = {
                frozenset([*powers, j]): self._widen(powers, j) for powers in beam for j in self.pool if j not in powers
            }
            level = sorted((self._place(powers) for powers in wider.values()), key=_by_value)[:BEAM]
            level = sorted(map(self._polish, level), key=_by_value)
            found.append(level[0])
            if len(found) > 1 and level[0].value > min(map(_by_value, found[:-1])) + 0.01:
                break
            beam = [scheme.powers for scheme in level]
        return min(found, key=_by_value)

    def medoids_only(self) -> Scheme:
        """Add the column that helps most, one after another, with each class's medoid as its prototype."""
        classes = self.labels[self.candidates]

        def placed(powers: dict[int, int]) -> Scheme:
            distances = sum((4.0**a * self.gaps[j] for j, a in powers.items()), np.zeros(1))
            prototypes = _medoids(distances, classes, self.labels)
            errors = int(np.sum(classes[prototypes][distances[prototypes].argmin(axis=0)] != self.labels))
            return Scheme(powers=powers, prototypes=prototypes, value=self.price(len(powers), len(prototypes), errors))

        found: list[Scheme] = []
        while len(found) < len(self.pool):
            powers = found[-1].powers if found else {}
            found.append(min((placed(self._widen(powers, j)) for j in self.pool if j not in powers), key=_by_value))
        return min(found, key=_by_value)

    def _widen(self, powers: dict[int, int], column: int) -> dict[int, int]:
        shift = np.mean([a - self.natural[j] for j, a in powers.items()]) if powers else 0.0
        return _on_grid({**powers, column: round(self.natural[column] + shift)})

    def _place(self, powers: dict[int, int], start: Array | None = None, grow: bool = False) -> Scheme:
        distances = np.zeros((len(self.candidates), len(self.X)))
        for j, a in powers.items():
            _add_scaled(distances, 4.0**a, self.gaps[j])
        classes = self.labels[self.candidates]
        prototypes = _medoids(distances, classes, self.labels) if start is None else start.copy()
        best = None
        while True:
            errors = _swap(distances, classes, self.labels, prototypes)
            value = self.price(len(powers), len(prototypes), errors)
            if best is not None and value >= best.value:
                return best
            best = Scheme(powers=powers, prototypes=prototypes, value=value)
            if not grow or errors == 0:
                return best
            prototypes = np.append(prototypes, prototypes[0])[::-1].copy()

    def _polish(self, scheme: Scheme) -> Scheme:
        while True:
            moves = [{**scheme.powers, j: a + step} for j, a in scheme.powers.items() for step in (-1, 1)]
            trials = [self._place(_on_grid(powers), scheme.prototypes) for powers in moves]
            better = min([*trials, self._place(scheme.powers, scheme.prototypes, grow=True)], key=_by_value)
            if better.value >= scheme.value:
                return scheme
            scheme = better


def _by_value(scheme: Scheme) -> float:
    return scheme.value


def _on_grid(powers: dict[int, int]) -> dict[int, int]:
    """The first column's weight is 1, and the others' take five bits each."""
    first = powers[min(powers)]
    return {j: min(max(powers[j] - first, LOWEST_POWER), HIGHEST_POWER) for j in sorted(powers)}


def _within_variance(values: Array, labels: Array) -> float:
    means = np.bincount(labels, values) / np.maximum(np.bincount(labels), 1)
    return float(np.var(values - means[labels]) + 1e-3 * np.var(values))


@compiled
def _add_scaled(distances: Array, weight: float, gaps: Array) -> None:
    for c in range(distances.shape[0]):
        for i in range(distances.shape[1]):
            distances[c, i] += weight * gaps[c, i]


@compiled
def _medoids(distances: Array, classes: Array, labels: Array) -> Array:
    least = np.full(labels.max() + 1, np.inf)
    chosen = np.full(labels.max() + 1, -1)
    for c in range(len(classes)):
        total = 0.0
        for i in range(len(labels)):
            total += distances[c, i] if labels[i] == classes[c] else 0.0
        if total < least[classes[c]] or chosen[classes[c]] < 0:
            least[classes[c]] = total
            chosen[classes[c]] = c
    return chosen[chosen >= 0]


@compiled
def _swap(distances: Array, classes: Array, labels: Array, prototypes: Array) -> int:
    """Replace one prototype at a time by the best candidate, in place. Returns the mistakes left."""
    n = len(labels)
    fewest = len(labels) + 1
    unchanged = 0
    slot = 0
    nearest = np.empty(n)
    wrong = np.empty(n, np.int64)
    while unchanged < len(prototypes):
        nearest[:] = np.inf
        wrong[:] = 1
        for other in range(len(prototypes)):
            if other != slot:
                row = distances[prototypes[other]]
                own = classes[prototypes[other]]
                for i in range(n):
                    if row[i] <= nearest[i]:
                        # A tie is settled by row order, so here it counts as a mistake.
                        tied_wrong = row[i] == nearest[i] and wrong[i] == 1
                        nearest[i] = row[i]
                        wrong[i] = tied_wrong or labels[i] != own
        unchanged += 1
        for c in range(len(classes)):
            row = distances[c]
            own = classes[c]
            errors = 0
            for i in range(n):
                mine = 1 if labels[i] != own and row[i] <= nearest[i] else 0
                errors += mine | (wrong[i] if row[i] >= nearest[i] else 0)
            if errors < fewest:
                fewest = errors
                prototypes[slot] = c
                unchanged = 1
        slot = (slot + 1) % len(prototypes)
    return fewest
