"""Tables in memory, whose columns have types: DataFrames, arrays and records."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from robml.errors import InputError, listed
from robml.formats.arrow import from_arrow
from robml.formats.raw import Layout, RawTable, Text
from robml.formats.source import check_fits
from robml.formats.typed_columns import EXACT_INTEGERS, TypedColumns, cell_of
from robml.numerics import Array

FEW_ROWS = 20  # below which pandas' factorising costs more than it saves


def in_memory(value: Any) -> bool:
    """Whether the value is a table, and not the name of one."""
    if isinstance(value, np.ndarray | Mapping | list | tuple):
        return True
    return any(hasattr(value, name) for name in ("iloc", "toarray", "__arrow_c_stream__", "collect_schema"))


def from_memory(data: Any) -> RawTable:
    """Read a DataFrame of pandas or polars, an Arrow table, an array, a dict or a list of rows."""
    if hasattr(data, "collect"):
        data = data.collect()
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "iloc"):
        data = data.to_frame() if hasattr(data, "to_frame") else data
        return from_arrow(data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data), "DataFrame")
    if isinstance(data, Mapping):
        return _from_dict(data)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return _from_dict({name: [row.get(name) for row in data] for name in {key: 0 for row in data for key in row}})
    if hasattr(data, "iloc"):
        return from_pandas(data)
    array = _as_array(data)
    if array.ndim == 2 and array.dtype.kind in "fiu":
        return RawTable(numbers=array, layout=Layout(format="array"))
    table = from_pandas(array)
    return table if array.dtype.names else replace(table, header=None)


def _as_array(data: Any) -> Array:
    if hasattr(data, "toarray"):
        check_fits(*data.shape)
        return data.toarray()
    if isinstance(data, np.ma.MaskedArray):
        return np.where(
            np.ma.getmaskarray(data), np.nan, data.data.astype(float if data.dtype.kind in "fiub" else object)
        )
    array = np.asarray(data) if isinstance(data, np.ndarray) else np.array(data, dtype=object)
    if array.ndim not in (1, 2) or array.dtype.kind == "c":
        raise InputError(f"it holds {array.dtype} in the shape {array.shape}, and a table has real rows and columns")
    if not isinstance(data, np.ndarray) and all(isinstance(cell, int | float) for cell in array.flat):
        return np.array(data)
    return array


def _from_dict(data: Mapping[Any, Any]) -> RawTable:
    """Columns, if every value is a sequence; or else one row."""
    is_row = not all(isinstance(value, list | tuple) or getattr(value, "ndim", 0) for value in data.values())
    columns = {name: [value] if is_row else list(value) for name, value in data.items()}
    lengths = sorted(set(map(len, columns.values())))
    if len(lengths) > 1:
        raise InputError(f"its columns differ in length: {listed(lengths)}")
    typed = TypedColumns()
    for name, values in columns.items():
        _add_values(typed, str(name).strip(), values)
    return typed.table(lengths[0] if lengths else 0, "DataFrame")


def _add_values(typed: TypedColumns, name: str, values: list[Any]) -> None:
    """Add a column of Python's objects."""
    import pandas as pd

    kind = pd.api.types.infer_dtype(values)
    if kind == "floating" and not any(value is None or value is pd.NA for value in values):
        typed.add(name, np.array(values))
    elif kind == "mixed" and any(isinstance(value, np.ndarray | list | tuple) for value in values):
        typed.add_lists(name, [value if np.iterable(value) else None for value in values])
    else:
        typed.add(name, Text.of("" if pd.isna(value) is True else cell_of(value) for value in values), kind)


def text_of(values: Any) -> Text:
    """The cells of a one-dimensional array or a Series, as text."""
    import pandas as pd

    if isinstance(values, np.ndarray):
        values = values.astype(values.dtype.newbyteorder("="))
    # pandas would take True for 1.
    if values.dtype == object:
        return Text.of("" if pd.isna(value) is True else cell_of(value) for value in values)
    codes, levels = pd.factorize(values)
    return Text([*map(cell_of, levels), ""], codes % (len(levels) + 1)).take(slice(None)).mapped(str)


def from_pandas(data: Any, kind: str = "DataFrame") -> RawTable:
    import pandas as pd

    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    typed = TypedColumns()
    for label, column in frame.items():
        name = " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label).strip()
        if column.dtype.kind in "fiu":
            real = np.float32 if column.dtype == np.float32 else np.float64
            # Looking for pandas' own missing value is most of the cost of a short column.
            is_plain = isinstance(column.dtype, np.dtype)
            values = column.values.astype(real, copy=False) if is_plain else column.to_numpy(real, na_value=np.nan)
            inexact = column.dtype.kind != "f" and (np.abs(values) >= EXACT_INTEGERS).any()
            typed.add(name, text_of(column) if inexact else values, "integer")
        elif isinstance(column.dtype, pd.CategoricalDtype):
            typed.add(name, text_of(column), pd.api.types.infer_dtype(column.cat.categories), is_nominal=True)
        elif isinstance(column.dtype, pd.StringDtype) and len(column) <= FEW_ROWS:
            cells = (cell_of(cell) if isinstance(cell, str) else "" for cell in column.array)
            typed.add(name, Text.of(cells), "string")
        elif column.dtype == object or "list" in str(column.dtype):
            _add_values(typed, name, column.tolist())
        else:
            typed.add(name, text_of(column), pd.api.types.infer_dtype(column))
    return typed.table(len(frame), kind).attached(_index_columns(frame))


def _index_columns(frame: Any) -> dict[str, Text]:
    """Each level of the index, unless it only numbers the rows."""
    index = frame.index
    if index.nlevels == 1 and index.name is None and index.dtype.kind in "iu" and index.is_unique:
        return {}
    unnamed = [f"index {level}" for level in range(index.nlevels)] if index.nlevels > 1 else ["index"]
    names = [default if name is None else str(name) for name, default in zip(index.names, unnamed, strict=True)]
    return {
        name: text_of(index.get_level_values(level).to_series())
        for level, name in enumerate(names)
        if name not in frame.columns
    }
