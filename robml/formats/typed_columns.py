"""Gathering columns that have types into a RawTable."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from robml.errors import InputError
from robml.formats.cells import spelling
from robml.formats.raw import Layout, RawTable, Text
from robml.formats.source import check_fits
from robml.numerics import Array

EXACT_INTEGERS = 2**53


def cell_of(value: Any) -> str:
    """A value as a text file would spell it."""
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float | np.floating):
        return spelling(value)  # type: ignore[arg-type]
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else str(value).strip().removesuffix(" 00:00:00")


@dataclass
class TypedColumns:
    names: list[str] = field(default_factory=list)
    columns: list[Any] = field(default_factory=list)  # each a Text, or numbers of NumPy or Arrow
    types: dict[int, str] = field(default_factory=dict)
    nominal: set[int] = field(default_factory=set)
    vectors: dict[int, str] = field(default_factory=dict)
    unreadable: dict[int, str] = field(default_factory=dict)

    def add(self, name: str, column: Any, kind: str = "", is_nominal: bool = False) -> None:
        if isinstance(column, Text):
            self.types[len(self.names)] = kind
        if is_nominal:
            self.nominal.add(len(self.names))
        self.names.append(name)
        self.columns.append(column)

    def add_vectors(self, name: str, vectors: Array) -> None:
        for j, component in enumerate(vectors.T):
            self.vectors[len(self.names)] = name
            self.add(f"{name}_{j}", component)

    def add_lists(self, name: str, lists: list[Any]) -> None:
        """Add lists of numbers as vectors, and any others, such as tags, as text. None is a missing list."""
        is_present = np.array([cells is not None for cells in lists])
        present = [cells for cells in lists if cells is not None]
        leading = (cell for cells in present for cell in cells if cell is not None)
        if isinstance(next(leading, ""), int | float | np.number | np.bool_ | list | np.ndarray):
            try:
                values = np.array(present)
                values = (values if values.dtype.kind == "f" else values.astype(np.float64)).reshape(len(present), -1)
            except (ValueError, TypeError):
                self.unreadable[len(self.names)] = "holds lists of several lengths, so it is no embedding"
            else:
                vectors = np.full((len(lists), values.shape[1]), np.nan, values.dtype)
                vectors[is_present] = values
                return self.add_vectors(name, vectors)
        self.add(name, Text.of("" if cells is None else str(list(cells)) for cells in lists), "string")

    def table(self, n_rows: int, kind: str) -> RawTable:
        if not self.columns:
            raise InputError("it has no columns")
        numeric = [column for column in self.columns if not isinstance(column, Text)]
        check_fits(n_rows, len(numeric), 1.5)
        numbers: Array = np.empty((n_rows, len(numeric)), _common_type(numeric), order="F")
        for slot, column in enumerate(numeric):
            numbers[:, slot] = column if isinstance(column, np.ndarray) else column.to_numpy()
        return RawTable(
            numbers=numbers,
            texts={j: column for j, column in enumerate(self.columns) if isinstance(column, Text)},
            header=self.names,
            layout=Layout(format=kind),
            decimal=".",
            nominal=self.nominal,
            types=self.types,
            vectors=self.vectors,
            unreadable=self.unreadable,
        )


def _common_type(columns: list[Any]) -> type:
    """float32 stays so beside columns that it holds exactly, such as small whole numbers."""

    def is_single(column: Any) -> bool:
        return column.dtype == np.float32 if isinstance(column, np.ndarray) else column.type == pa.float32()

    others = (np.asarray(column) for column in columns if not is_single(column))
    with np.errstate(over="ignore"):
        exact = any(map(is_single, columns)) and all(np.array_equal(v, v.astype(np.float32), True) for v in others)
    return np.float32 if exact else np.float64
