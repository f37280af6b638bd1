"""Reading a user's table: the file's format, then the role of each column."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from robml.datasets.arff import is_arff, read_arff
from robml.datasets.columns import (
    Column,
    ColumnReader,
    far_values,
    identifies_rows,
    may_identify_rows,
    missing_cells,
    near_twins,
    numbers_in_text,
)
from robml.datasets.dataset import Dataset
from robml.datasets.delimited import read_delimited
from robml.datasets.encoding import MAX_LEVELS
from robml.datasets.grid import Grid, find_table
from robml.datasets.labels import class_codes, labelled_records, refuse_continuous
from robml.datasets.options import TableOptions
from robml.datasets.source import decode, read_bytes
from robml.datasets.workbook import read_workbook
from robml.errors import InputError, listed, suggest


def read_table(options: TableOptions) -> Dataset:
    try:
        return _to_dataset(find_table(_read_grid(options), options), options)
    except InputError as error:
        raise InputError(f"{options.path}: {error}") from None


def table_name(options: TableOptions) -> str:
    return options.name or Path(options.path.removesuffix(".gz")).stem


def _read_grid(options: TableOptions) -> Grid:
    content = read_bytes(Path(options.path))
    if content.startswith(b"PK\x03\x04"):
        _refuse_unused(options, "an xlsx workbook", "delimiter", "encoding", "comment")
        return read_workbook(content, options)
    text, encoding = decode(content, options.encoding)
    _refuse_unused(options, "a text file", "sheet")
    if text.lstrip()[:2] in ("[{", '{"', "{\n", "[\n", "<!", "<?", "<h"):
        raise InputError("it looks like JSON, HTML or XML, not a table; save it as CSV or xlsx")
    if is_arff(text):
        _refuse_unused(options, "an ARFF file", "delimiter", "comment", "skip_rows")
    grid = read_arff(text) if is_arff(text) else read_delimited(text, options)
    grid.layout["encoding"] = encoding
    return grid


def _refuse_unused(options: TableOptions, kind: str, *keys: str) -> None:
    for key in keys:
        if getattr(options, key) != TableOptions.model_fields[key].default:
            raise InputError(f"`{key}` has no meaning for {kind}")


def _position(key: str, column: int | str, header: list[str] | None, width: int) -> int:
    if isinstance(column, str):
        places = [j for j, name in enumerate(header or []) if name == column.strip()]
        if len(places) > 1:
            raise InputError(f"`{key}`: columns {listed(places)} are all named {column!r}; give a position")
        if places:
            return places[0]
        if not column.removeprefix("-").isdecimal():
            if header is None:
                raise InputError(f"`{key}`: no header was found to hold {column!r}; give a position, or set `header`")
            raise InputError(f"`{key}`: there is no column {column!r}; {suggest(column, header)}")
    if not -width <= int(column) < width:
        raise InputError(f"`{key}`: there is no column {column}; positions run from 0 to {width - 1}")
    return int(column) % width


def _to_dataset(grid: Grid, options: TableOptions) -> Dataset:
    width = len(grid.records[0].cells)
    notes = grid.notes
    warnings = list[str]()
    header = grid.names or [""] * width
    counts = Counter(header)
    names = [name if name and counts[name] == 1 else f"{name or 'column'} {j}" for j, name in enumerate(header)]

    def positions(key: str, columns: Sequence[int | str] | None) -> list[int]:
        return [_position(key, column, grid.names, width) for column in columns or []]

    (label,) = positions("label", [options.label])
    dropped = positions("drop", options.drop)
    chosen = positions("features", options.features)
    forced = positions("categorical", options.categorical)
    if label in chosen + dropped:
        raise InputError(f"the label column {names[label]!r} cannot be under `features` or `drop`")
    records = labelled_records(grid.records, label, names[label], missing_cells(options), warnings)
    lines = [record.line for record in records]
    cells: list[Sequence[str]] = list(zip(*(record.cells for record in records), strict=True))
    reader = ColumnReader(cells, lines, options, semicolons=grid.layout.get("delimiter") == "semicolon")
    target = reader.read(label, names[label], label in forced or label in grid.nominal, is_label=True)
    if label not in forced:
        refuse_continuous(target, cells, header)
    codes, classes = class_codes(target, lines, warnings)
    wanted = [
        j
        for j in (sorted(set(chosen)) if options.features is not None else range(width))
        if j != label and j not in dropped
    ]
    columns = [reader.read(j, names[j], j in forced or j in grid.nominal) for j in wanted]
    screened = options.features is None and options.drop != []
    columns = [column for column in columns if _is_feature(column, screened, notes, warnings)]
    if not columns:
        raise InputError("no feature column is left; check `features` and `drop`")
    X = np.column_stack([column.values for column in columns])
    _describe_cleaning(X, columns, notes)
    levels = [column.levels for column in columns]
    kept = [column.name for column in columns]
    return Dataset(table_name(options), X, codes, classes, names[label], kept, levels, grid.layout, notes, warnings)


def _is_feature(column: Column, screened: bool, notes: list[str], warnings: list[str]) -> bool:
    name = repr(column.name)
    empty = int(np.isnan(column.values).sum())
    if empty == len(column.values):
        notes.append(f"{name} is left out, as it is empty")
        return False
    warnings += numbers_in_text(column)
    if screened and identifies_rows(column):
        notes.append(f"{name} is left out, as it only identifies a row; list it under `features` to keep it")
        return False
    if screened and may_identify_rows(column):
        warnings.append(f"{name} may be an id: it holds whole numbers that seldom repeat. If so, list it under `drop`")
    warnings += near_twins(column) + far_values(column)
    if 2 * empty > len(column.values):
        warnings.append(f"{name} is mostly empty: {empty} of {len(column.values)} cells are missing")
    if len(column.levels or []) > MAX_LEVELS:
        warnings.append(
            f"{name} has {len(column.levels or [])} categories; only the {MAX_LEVELS} commonest are encoded"
        )
    return True


def _describe_cleaning(X: np.ndarray, columns: list[Column], notes: list[str]) -> None:
    if gaps := int(np.isnan(X).sum()):
        rows = int(np.isnan(X).any(axis=1).sum())
        notes.append(f"{gaps} missing cells in {rows} rows are filled from each split's training rows")
    if text := [repr(column.name) for column in columns if column.levels]:
        notes.append(f"{len(text)} text columns are one-hot encoded from each split's training rows: {listed(text, 5)}")
