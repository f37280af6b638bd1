"""Training, validation and test rows."""

from typing import NamedTuple

import numpy as np

from robml.numerics import Array


class Split(NamedTuple):
    train: Array  # in random order, which the bounds' pairing of rows relies on
    validation: Array
    test: Array


def split_sizes(n_rows: int, validation: float, test: float) -> tuple[int, int, int]:
    n_validation = round(validation * n_rows)
    n_test = round(test * n_rows)
    return n_rows - n_validation - n_test, n_validation, n_test


def draw_split(codes: Array, rng: np.random.Generator, validation: float, test: float, stratify: bool) -> Split:
    order = rng.permutation(len(codes))
    if stratify:
        # Spread each class evenly over the order, so that any stretch of it has the table's proportions.
        places = np.empty(len(codes))
        for code, size in enumerate(np.bincount(codes)):
            places[codes[order] == code] = (np.arange(size) + rng.uniform(0.25, 0.5)) / max(size, 1)
        order = order[np.argsort(places, kind="stable")]
    n_train, n_validation, _ = split_sizes(len(codes), validation, test)
    return Split(*np.split(order, [n_train, n_train + n_validation]))
