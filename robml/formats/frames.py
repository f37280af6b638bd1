"""Tables whose columns have types: frames and arrays in memory, and Arrow's files."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robml.errors import InputError, listed
from robml.formats.cells import spelling
from robml.formats.raw import Layout, RawTable, Request, Text
from robml.formats.source import TextFile, check_cells, check_fits, head_of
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
        step = max(64, chunk_cells // max(len(batches.schema), 1))
        for batch in map(batches.get_batch, range(batches.num_record_batches)):
            yield from _tables(batch.slice(start, step) for start in range(0, len(batch), step))
    else:
        yield feather.read_table(path, memory_map=True, use_threads=False)


def _tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    return (pa.Table.from_batches([batch]) for batch in batches if len(batch))


def from_arrow(table: pa.Table, kind: str) -> RawTable:
    index = [name for name in (table.schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]
    typed = TypedColumns()
    attached = {}
    for name, column, about in zip(table.column_names, table.columns, table.schema, strict=True):
        column = _periods_as_dates(column, about)
        if name not in index:
            _add_column(typed, name.strip(), column)
        elif name.startswith("__"):
            attached[f"index {index.index(name)}" if len(index) > 1 else "index"] = _text(column)
        else:
            attached[name] = _text(column)
    return typed.table(len(table), kind).attached(attached)


def _periods_as_dates(column: Any, about: pa.Field) -> Any:
    """pandas stores a Period as its number since 1970. Any other column is returned as it is."""
    extension = getattr(column.type, "extension_name", "").encode() or (about.metadata or {}).get(
        b"ARROW:extension:name"
    )
    if extension != b"pandas.period":
        return column
    import pandas as pd

    unit = getattr(column.type, "freq", None) or json.loads(about.metadata[b"ARROW:extension:metadata"])["freq"]
    ordinals = pa.chunked_array([getattr(part, "storage", part) for part in column.chunks])
    periods = pd.PeriodIndex.from_ordinals(ordinals.fill_null(pd.NaT.value).to_numpy(), freq=unit)
    return pa.chunked_array([pa.array(periods.to_timestamp())])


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


FEW_ROWS = 20  # below which pandas' factorising costs more than it saves


def in_memory(value: Any) -> bool:
    """Whether the value is a table, and not the name of one."""
    if isinstance(value, np.ndarray | Mapping | list | tuple):
        return True
    return any(hasattr(value, name) for name in ("iloc", "toarray", "__arrow_c_stream__", "collect_schema"))


def from_memory(data: Any) -> RawTable:
    """Read a DataFrame of pandas or polars, an Arrow table, an array, a dict or a list of rows."""
    if hasattr(type(data), "collect"):  # of the type, since pandas shows each column as an attribute
        data = data.collect()
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "iloc"):
        data = data.to_frame() if hasattr(data, "to_frame") else data
        try:
            table = data.to_arrow() if hasattr(type(data), "to_arrow") else pa.table(data)
        except pa.ArrowException as error:
            raise InputError(f"a column has a type that Arrow lacks, such as Int128; cast it ({error})") from None
        return from_arrow(table, "DataFrame")
    if isinstance(data, Mapping):
        return _from_dict(data)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return _from_rows(data)
    if hasattr(data, "iloc"):
        return from_pandas(data)
    array = _as_array(data)
    if array.ndim == 2 and array.dtype.kind in "fiu":
        return RawTable(numbers=array, layout=Layout(format="array"))
    table = from_pandas(array)
    return table if array.dtype.names else replace(table, header=None)


def _from_rows(rows: Sequence[Mapping[Any, Any]]) -> RawTable:
    return _from_dict({name: [row.get(name) for row in rows] for name in {key: 0 for row in rows for key in row}})


def from_json_lines(text: TextFile) -> RawTable:
    rows = []
    for number, line in text.lines():
        try:
            rows += [dict(json.loads(line))] if line.strip() else []
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"line {number} is not a JSON object, as in JSON Lines; save it as CSV") from None
    check_cells(len(rows), len(rows[0]))
    return replace(_from_rows(rows), layout=Layout(format="JSON Lines"))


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
        elif isinstance(column.dtype, pd.PeriodDtype):
            typed.add(name, text_of(column.dt.start_time), "datetime")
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
