"""The label column, checked and turned into class codes."""

from collections.abc import Sequence

import numpy as np

from robml.datasets.cells import is_number
from robml.datasets.columns import Column, near_twins
from robml.datasets.grid import Record
from robml.errors import InputError, listed
from robml.numerics import Array

SMALL_CLASS = 5


def labelled_records(
    records: list[Record], label: int, name: str, missing: frozenset[str], warnings: list[str]
) -> list[Record]:
    if all(map(is_number, {record.cells[label] for record in records} - missing - {"."})):
        missing |= {"."}  # as SAS and Stata write a missing number
    if unlabelled := [record.line for record in records if record.cells[label] in missing]:
        warnings.append(f"rows with no label are left out: {len(unlabelled)} (line {listed(unlabelled)})")
    if len(unlabelled) == len(records):
        raise InputError(f"the label column {name!r} is empty; check `label`")
    return [record for record in records if record.cells[label] not in missing]


def class_codes(label: Column, lines: list[int], warnings: list[str]) -> tuple[Array, list[str]]:
    """Codes in order of first appearance, so that they do not depend on the classes' names."""
    if np.isnan(label.values).any():
        line = lines[int(np.argmax(np.isnan(label.values)))]
        raise InputError(f"line {line} has a label that `missing` lists in another spelling; list it as it is spelt")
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


def refuse_continuous(label: Column, columns: list[Sequence[str]], header: list[str]) -> None:
    if not _looks_continuous(label):
        return
    n = len(label.values)
    few = [j for j, cells in enumerate(columns) if 2 <= len(set(cells)) <= min(20, n / 3)]
    hint = f" (column {listed((f'{j} ({header[j]!r})' if header[j] else j for j in few), 5)} might be it)" * bool(few)
    raise InputError(
        f"the label column {label.name!r} looks continuous, not like classes: {len(np.unique(label.values))} values "
        f"in {n} rows. Set `label`{hint}, or name it under `categorical` if these are classes"
    )


def _looks_continuous(label: Column) -> bool:
    distinct = len(np.unique(label.values))
    n = len(label.values)
    if distinct > max(n / 2, 5):
        return True
    if label.levels is not None:
        return False
    fractional = bool(np.any(label.values != np.round(label.values)))
    return distinct > (10 if fractional else max(30, n / 5))
