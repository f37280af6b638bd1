"""The columns of one table, each read by its kind."""

import numpy as np

from robml.datasets.kinds import KINDS
from robml.datasets.kinds.base import Column, Feature
from robml.errors import InputError
from robml.formats.cells import number
from robml.formats.options import TableOptions
from robml.formats.raw import RawTable
from robml.notices import Notices
from robml.numerics import Array


def sentinels(options: TableOptions) -> list[float]:
    """The numbers that stand for a missing value."""
    return [value for cell in options.missing if (value := number(str(cell), ".")) is not None]


class ColumnReader:
    def __init__(self, table: RawTable, options: TableOptions, notices: Notices | None = None) -> None:
        self.table = table
        self.options = options
        self.notices = Notices() if notices is None else notices

    def column(self, position: int, literal: bool = False) -> Column:
        return Column(table=self.table, position=position, options=self.options, literal=literal, notices=self.notices)

    def infer(self, position: int, stated: str | None = None) -> Feature:
        """How to read a column: as the `stated` kind, or else as the first kind that takes it."""
        if stated is None and position not in self.table.texts:
            return Feature(name=self.table.names[position], position=position)
        column = self.column(position, literal=position in self.table.nominal)
        kinds = [KINDS[stated]] if stated else reversed(KINDS.values())
        return next(feature for kind in kinds if (feature := kind.infer(column)))

    def matrix(self, features: list[Feature], positions: list[int | None]) -> Array:
        """All features as one array: the table's own, with no copy, if it is that already. None stands for zeros."""
        table = self.table
        codes = sentinels(self.options)
        is_number = np.array([KINDS[feature.kind].reads_numbers for feature in features])
        slots = [
            table.slots[j] if j is not None and plain else -1 for j, plain in zip(positions, is_number, strict=True)
        ]
        single = table.numbers.dtype in (np.float16, np.float32) and min(slots) >= 0
        dtype = np.float32 if single else np.float64
        if min(slots) >= 0 and slots == list(range(slots[0], slots[0] + len(slots))):
            X = table.numbers[:, slots[0] : slots[-1] + 1].astype(dtype, copy=bool(codes))
        else:
            X = np.zeros((len(table), len(features)), dtype, order="F")
            for j, (feature, position) in enumerate(zip(features, positions, strict=True)):
                if position is not None:
                    X[:, j] = KINDS[feature.kind].read(feature, self.column(position, feature.literal))
        if codes:
            X[np.isin(X, codes) & is_number] = np.nan
        self._refuse_infinity(X, [feature.name for feature in features], positions)
        return X

    def _refuse_infinity(self, X: Array, names: list[str], positions: list[int | None]) -> None:
        if np.isinf(np.fmax.reduce(X, axis=None)) or np.isinf(np.fmin.reduce(X, axis=None)):
            row, column = np.argwhere(np.isinf(X))[0]
            text = self.table.text(positions[column] or 0)
            raise InputError(
                f"column {names[column]!r} has the infinite value {text.levels[text.codes[row]]!r} on "
                f"{self.table.place(row)}; correct it, or list it under `missing`"
            )
