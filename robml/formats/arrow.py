"""Arrow's tables: Parquet files and folders, Feather, and IPC streams."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robml.errors import InputError
from robml.formats.raw import RawTable, Request, Text
from robml.formats.source import check_fits, head_of
from robml.formats.typed_columns import EXACT_INTEGERS, TypedColumns, cell_of

# How Arrow's names of types begin, and what pandas calls them.
_TYPES = {
    "string": "string",
    "large_string": "string",
    "timestamp": "datetime",
    "date": "date",
    "duration": "timedelta",
}


def read_columnar(path: Path, kind: str, request: Request, chunk_cells: int) -> Iterator[RawTable]:
    try:
        start = 0
        for table in _parts(path, kind, request.keep_rows, chunk_cells):
            raw = replace(from_arrow(table, kind), first_row=start)
            start += len(table)
            del table
            pa.default_memory_pool().release_unused()
            yield raw
        if not start:
            raise InputError("it has no rows")
    except (pa.ArrowException, OSError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"it is not a readable {kind} file ({str(error).strip()})") from None


def _parts(path: Path, kind: str, in_chunks: bool, chunk_cells: int) -> Iterator[pa.Table]:
    from pyarrow import feather, parquet

    if path.is_dir():
        yield parquet.read_table(path, use_threads=False)
    elif kind == "Parquet":
        file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
        about = file.metadata
        if in_chunks:
            yield from _tables(file.iter_batches(max(64, chunk_cells // max(about.num_columns, 1)), use_threads=False))
            return
        groups = map(about.row_group, range(about.num_row_groups))
        n_values = sum(group.column(j).num_values for group in groups for j in range(about.num_columns))
        check_fits(about.num_rows, n_values // max(about.num_rows, 1))
        yield file.read(use_threads=False)
    elif kind == "Arrow stream":
        stream = pa.ipc.open_stream(pa.OSFile(str(path)))
        yield from _tables(stream) if in_chunks else [stream.read_all()]
    elif in_chunks and head_of(path).startswith(b"ARROW1"):
        batches = pa.ipc.open_file(pa.OSFile(str(path)))
        yield from _tables(map(batches.get_batch, range(batches.num_record_batches)))
    else:
        yield feather.read_table(path, memory_map=True, use_threads=False)


def _tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    return (pa.Table.from_batches([batch]) for batch in batches if len(batch))


def from_arrow(table: pa.Table, kind: str) -> RawTable:
    index = [name for name in (table.schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]
    typed = TypedColumns()
    attached = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name not in index:
            _add_column(typed, name.strip(), column)
        elif name.startswith("__"):
            attached[f"index {index.index(name)}" if len(index) > 1 else "index"] = _text(column)
        else:
            attached[name] = _text(column)
    return typed.table(len(table), kind).attached(attached)


def _add_column(typed: TypedColumns, name: str, column: Any) -> None:
    if isinstance(column.type, pa.BaseExtensionType) and "uuid" not in column.type.extension_name:
        column = pa.chunked_array([part.storage for part in column.chunks], column.type.storage_type)
    is_nominal = pa.types.is_dictionary(column.type)
    kind = column.type.value_type if is_nominal else column.type
    if pa.types.is_struct(kind) and all(pa.types.is_floating(part.type) for part in kind):
        for part, values in zip(kind, column.flatten(), strict=True):
            typed.vectors[len(typed.names)] = name
            typed.add(f"{name}_{part.name}", values)
    elif "list" in str(kind).partition("<")[0]:
        _add_lists(typed, name, column)
    elif pa.types.is_floating(kind) and not is_nominal:
        typed.add(name, column)
    elif (pa.types.is_integer(kind) or pa.types.is_decimal(kind)) and not is_nominal:
        values = column.cast(pa.float64(), safe=False).to_numpy()
        typed.add(name, _text(column) if (np.abs(values) >= EXACT_INTEGERS).any() else values, "integer")
    else:
        called = next((called for start, called in _TYPES.items() if str(kind).startswith(start)), "")
        typed.add(name, _text(column), called, is_nominal)


def _add_lists(typed: TypedColumns, name: str, column: Any) -> None:
    is_plain = "view" not in str(column.type) and pa.types.is_floating(column.type.value_type)
    if is_plain and not column.null_count and len(pc.list_value_length(column).unique()) == 1:
        typed.add_vectors(name, pc.list_flatten(column).to_numpy().reshape(len(column), -1))
    else:
        typed.add_lists(name, column.to_pylist())


def _text(column: Any) -> Text:
    try:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:
        return Text.of(map(cell_of, column.to_pylist()))
    return Text(coded.dictionary.to_pylist(), coded.indices.to_numpy()).mapped(cell_of)
