"""The label column, checked and turned into class codes."""

import numpy as np

from robml.datasets.columns import Column, near_twins
from robml.errors import InputError, listed
from robml.numerics import Array

SMALL_CLASS = 5


def class_codes(label: Column, lines: list[int], warnings: list[str]) -> tuple[Array, list[str]]:
    """Codes in order of first appearance, so that they do not depend on the classes' names."""
    values, first, inverse, sizes = np.unique(label.values, return_index=True, return_inverse=True, return_counts=True)
    order = np.argsort(first)
    names = [f"{value:.15g}" if label.levels is None else label.levels[int(value)] for value in values[order]]
    if len(names) < 2:
        raise InputError(f"the label column {label.name!r} has a single class, {names[0]!r}; check `label`")
    small = [
        f"{name!r} ({size} row{'s' * int(size > 1)}, from line {lines[row]})"
        for name, size, row in zip(names, sizes[order], first[order], strict=True)
        if size < SMALL_CLASS
    ]
    if small:
        warnings.append(
            f"in column {label.name!r}, a class this small is missing from parts of a split: {listed(small)}"
        )
    warnings += near_twins(label)
    return np.argsort(order)[inverse], names


def looks_continuous(label: Column) -> bool:
    distinct, n = len(np.unique(label.values)), len(label.values)
    if distinct > max(n / 2, 5):
        return True
    if label.levels is not None:
        return False
    fractional = bool(np.any(label.values != np.round(label.values)))
    return distinct > (10 if fractional else max(30, n / 5))
