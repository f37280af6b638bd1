"""Tables whose columns have types: Parquet, Feather, and DataFrames or arrays in memory."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robml.errors import InputError
from robml.formats.cells import spelling
from robml.formats.raw import Layout, RawTable, Request, Text
from robml.formats.source import check_fits
from robml.numerics import Array

EXACT_INTEGERS = 2**53


def read_columnar(path: Path, kind: str, request: Request, chunk_cells: int) -> Iterator[RawTable]:
    from pyarrow import feather, parquet

    try:
        if kind == "Parquet":
            file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
            schema = file.schema_arrow
            if request.keep_rows:
                start = 0
                for batch in file.iter_batches(
                    max(64, chunk_cells // max(file.metadata.num_columns, 1)), use_threads=False
                ):
                    yield replace(_from_arrow(pa.Table.from_batches([batch], schema), kind), first_row=start)
                    start += len(batch)
                if start:
                    return
            values = sum(
                file.metadata.row_group(i).column(j).num_values
                for i in range(file.num_row_groups)
                for j in range(file.metadata.num_columns)
            )
            check_fits(file.metadata.num_rows, values // max(file.metadata.num_rows, 1))
            table = file.read(use_threads=False)
        else:
            table = feather.read_table(path, memory_map=True, use_threads=False)
        raw = _from_arrow(table, kind)
        del table
        pa.default_memory_pool().release_unused()
        yield raw
    except (pa.ArrowException, OSError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"it is not a readable {kind} file ({str(error).strip()})") from None


def _from_arrow(table: pa.Table, kind: str) -> RawTable:
    index = [name for name in (table.schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]
    columns: list[tuple[str, Any]] = []
    extra = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
        if name in index:
            extra["index" if name.startswith("__") else name] = _arrow_text(column)
        elif is_list or pa.types.is_fixed_size_list(column.type):
            lengths = pc.list_value_length(column).unique()
            if len(lengths) != 1 or column.null_count:
                raise InputError(f"column {name!r} holds lists of several lengths, so it is no embedding")
            flat = pc.list_flatten(column).to_numpy()
            columns += _spread(name, flat.reshape(len(column), -1))
        elif pa.types.is_floating(column.type):
            columns.append((name, column))
        elif pa.types.is_integer(column.type) or pa.types.is_decimal(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy()
            columns.append((name, _arrow_text(column) if (np.abs(values) >= EXACT_INTEGERS).any() else values))
        else:
            columns.append((name, _arrow_text(column)))
    categories = {field.name for field in table.schema if pa.types.is_dictionary(field.type)}
    return _assembled(columns, len(table), kind, categories, extra)


def _arrow_text(column: Any) -> Text:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return Text.of(map(_cell, column.to_pylist()))
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return Text(coded.dictionary.to_pylist(), coded.indices.to_numpy()).mapped(_cell)


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float | np.floating):
        return spelling(value)  # type: ignore[arg-type]
    return "" if value is None else str(value).strip().removesuffix(" 00:00:00")


def text_of(values: Any) -> Text:
    """The cells of a one-dimensional array or a Series, as text."""
    import pandas as pd

    if isinstance(values, np.ndarray):
        values = values.astype(values.dtype.newbyteorder("="))
    # pandas would take True for 1.
    if values.dtype == object:
        return Text.of("" if pd.isna(value) is True else _cell(value) for value in values)
    codes, levels = pd.factorize(values)
    return Text([*map(_cell, levels), ""], codes % (len(levels) + 1)).take(slice(None)).mapped(str)


def _spread(name: str, vectors: Array) -> list[tuple[str, Any]]:
    if vectors.dtype.kind not in "fiub":
        raise InputError(f"column {name!r} holds lists that are not of numbers")
    return [(f"{name}_{j}", vectors[:, j]) for j in range(vectors.shape[1])]


def from_memory(data: Any) -> RawTable:
    """Read a DataFrame, a Series or an array."""
    import pandas as pd

    if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "fiu":
        return RawTable(numbers=data, layout=Layout(format="array"))
    named = isinstance(data, pd.DataFrame | pd.Series) or getattr(getattr(data, "dtype", None), "names", None)
    frame = pd.DataFrame(data)
    columns: list[tuple[str, Any]] = []
    for j, label in enumerate(frame.columns):
        name = " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label).strip()
        column = frame.iloc[:, j]
        if column.dtype.kind in "fiu":
            values = column.to_numpy(np.float32 if column.dtype == np.float32 else np.float64, na_value=np.nan)
            inexact = column.dtype.kind != "f" and (np.abs(values) >= EXACT_INTEGERS).any()
            columns.append((name, text_of(column) if inexact else values))
        elif len(column) and isinstance(column.iloc[0], np.ndarray | list):
            if len({np.shape(vector) for vector in column}) > 1:
                raise InputError(f"column {name!r} holds lists of several lengths, so it is no embedding")
            columns += _spread(name, np.stack(column.tolist()).reshape(len(column), -1))
        else:
            columns.append((name, text_of(column)))
    categories = {str(name) for name, kind in frame.dtypes.items() if isinstance(kind, pd.CategoricalDtype)}
    indexed = frame.index.nlevels == 1 and (frame.index.name is not None or frame.index.dtype.kind not in "iu")
    name = str(frame.index.name or "index")
    extra = {name: text_of(frame.index.to_series())} if indexed and name not in frame.columns else {}
    table = _assembled(columns, len(frame), "DataFrame", categories, extra)
    return table if named else replace(table, header=None)


def _assembled(
    columns: list[tuple[str, Any]], n_rows: int, kind: str, categories: set[str], extra: dict[str, Text]
) -> RawTable:
    if not columns:
        raise InputError("it has no columns")
    texts = {j: column for j, (_, column) in enumerate(columns) if isinstance(column, Text)}
    numeric = [column for _, column in columns if not isinstance(column, Text)]
    check_fits(n_rows, len(numeric), 1.5)
    numbers: Array = np.empty((n_rows, len(numeric)), _common_type(numeric), order="F")
    for slot, column in enumerate(numeric):
        numbers[:, slot] = column if isinstance(column, np.ndarray) else column.to_numpy()
    names = [name for name, _ in columns]
    nominal = {j for j in texts if names[j] in categories}
    table = RawTable(
        numbers=numbers, texts=texts, header=names, layout=Layout(format=kind), nominal=nominal, decimal="."
    )
    return table.attached(extra)


def _common_type(columns: list[Any]) -> type:
    """float32 stays so beside columns that it holds exactly, such as small whole numbers."""

    def is_single(column: Any) -> bool:
        return column.dtype == np.float32 if isinstance(column, np.ndarray) else column.type == pa.float32()

    others = (np.asarray(column) for column in columns if not is_single(column))
    with np.errstate(over="ignore"):
        exact = any(map(is_single, columns)) and all(np.array_equal(v, v.astype(np.float32), True) for v in others)
    return np.float32 if exact else np.float64
