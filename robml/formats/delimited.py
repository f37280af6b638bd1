"""Text with one row on each line: CSV, TSV, semicolons, or runs of spaces.

The layout is found on the first lines, and pyarrow parses the rest. If anything there needs one of our rules, the
whole file takes the slow path, which repairs it or names the line. Both paths give the same table.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from robml.errors import InputError
from robml.formats.cells import is_number, is_word
from robml.formats.dialect import DELIMITERS, Dialect, first_lines, sniff
from robml.formats.grid import (
    BATCH_CELLS,
    Grid,
    Line,
    doubts_thousands,
    missing_cells,
    parse_numbers,
    plain_columns,
    proven_decimal,
    typed,
)
from robml.formats.layout import check_widths, find_table, without_blank_lines, without_repeated_headers
from robml.formats.orange import resaved_orange, with_orange_flags
from robml.formats.raw import Layout, RawTable, Request, Text
from robml.formats.source import NumberedLine, TextFile, check_cells
from robml.numerics import Array

# pyarrow's cost for each column of each block outweighs its speed past this many columns.
WIDE = 1000
CHUNK_CELLS = 1 << 18


class _Irregular(Exception):
    """The file needs the slow path."""


def read_delimited(text: TextFile, request: Request) -> Iterator[RawTable]:
    dialect = sniff(text, request.options, may_be_one_column=request.least_width == 1 and request.n_features < 2)
    if request.options.comment is None:
        dialect = _keeping_marked_rows(text, dialect, request)
    head = first_lines(text.lines(dialect.skip))
    is_longer = bool(head) and head[-1][0] < text.n_lines
    sample = _sample(head, dialect, request) if is_longer and not request.options.transpose else None
    if sample and request.keep_rows:
        yield from _in_chunks(text, dialect, sample, request)
        return
    try:
        table = read_quickly(text, dialect, sample, request) if sample else None
    except (_Irregular, pa.ArrowInvalid):
        table = None
    yield table or read_slowly(text, dialect, request)


def _sample(head: list[NumberedLine], dialect: Dialect, request: Request) -> Grid | None:
    while head and sum(line.count(dialect.quote) for _, line in head) % 2:
        head = head[:-1]  # it ends inside a quoted cell
    try:
        grid = _grid(head, dialect, request)
        return None if resaved_orange(grid) else with_orange_flags(find_table(grid, request))
    except InputError:
        return None


def read_slowly(text: TextFile, dialect: Dialect, request: Request) -> RawTable:
    widths = [line.count(dialect.delimiter) + 1 for _, line in first_lines(text.lines(dialect.skip))] or [0]
    check_cells(text.n_lines, 2 if dialect.delimiter == " " else sorted(widths)[len(widths) // 2])
    grid = _grid(text.lines(dialect.skip), dialect, request)
    return typed(resaved_orange(grid) or with_orange_flags(find_table(grid, request)), request)


def _grid(lines: Iterable[NumberedLine], dialect: Dialect, request: Request) -> Grid:
    comments: list[NumberedLine] = []
    layout = Layout(format="delimited text", delimiter=DELIMITERS.get(dialect.delimiter, dialect.delimiter))
    grid = Grid([], layout)
    n_cells = 0
    for row in dialect.split(lines, comments):
        grid.rows.append(row)
        n_cells += len(row.cells)
        if len(grid.rows) % 4096 == 0:
            check_cells(len(grid.rows), n_cells // len(grid.rows))
    if request.options.comment is None:
        comments = _without_header(grid, comments, dialect)
    if comments:
        grid.notes.append(f"{len(comments)} comment lines are left out, the first being line {comments[0][0]}")
    return grid


def _comment_cells(line: str, dialect: Dialect) -> list[str]:
    if dialect.delimiter == " ":
        return line.lstrip("#%/").split()
    return [cell.strip().strip('"') for cell in line.split(dialect.delimiter)]


def _without_header(grid: Grid, comments: list[NumberedLine], dialect: Dialect) -> list[NumberedLine]:
    """A marked line of words above the table, and as wide as it, may be its header. Returns the other comments."""
    rows = [row for row in grid.rows if any(row.cells)]
    for number, line in comments if rows else []:
        cells = _comment_cells(line, dialect)
        is_above = number < rows[0].number and len(cells) == len(rows[len(rows) // 2].cells)
        if is_above and not any(map(is_number, [cells[0].lstrip("#%/ "), *cells[1:]])):
            grid.commented_header = Line(number, cells)
    return [line for line in comments if not grid.commented_header or line[0] != grid.commented_header.number]


def _keeping_marked_rows(text: TextFile, dialect: Dialect, request: Request) -> Dialect:
    """A line that has the table's fields is a row, whatever it starts with, unless it stands above the header.

    Any sentence has fields if spaces part them, so there a mark always starts a comment.
    """
    head = [line for _, line in first_lines(text.lines(dialect.skip)) if line.strip()]
    above = list(itertools.takewhile(dialect.is_comment, head))[:100]
    widths = Counter(dialect.width_of(line) for line in head[:20] + head[-20:] if not dialect.is_comment(line))
    width = widths.most_common(1)[0][0] if widths and dialect.delimiter != " " else 0
    following = head[len(above) :][:1]
    has_header = bool(request.expected) or not any(
        is_number(cell) for line in following for cell in dialect.cells_of(line)
    )
    if not has_header:
        above = [
            line
            for line in above
            if not (dialect.width_of(line) == width and any(map(is_number, dialect.cells_of(line))))
        ]
    marks = dialect.comment_marks
    if request.keep_rows:
        marks = tuple(f"{mark} " for mark in marks)  # where no row may be lost, a comment needs its space
    elif width == 1:
        width = 0
    return replace(dialect, comment_marks=(*marks, *above), row_width=width)


def _body(
    text: TextFile, dialect: Dialect, sample: Grid, n_cells: int, comments: list[NumberedLine]
) -> Iterator[list[Line]]:
    rows = dialect.split(text.lines(sample.rows[0].number - 1), comments)
    filled = without_blank_lines(rows, len(sample.rows[0].cells))
    while batch := list(itertools.islice(filled, max(1, n_cells // len(sample.rows[0].cells)))):
        yield batch


def _in_chunks(text: TextFile, dialect: Dialect, sample: Grid, request: Request) -> Iterator[RawTable]:
    width = len(sample.rows[0].cells)
    declared = {**sample.declared, "decimal": proven_decimal(sample)}
    for batch in _body(text, dialect, sample, CHUNK_CELLS, []):
        if batch[-1].number > text.n_lines - 3 and len(batch[-1].cells) == 1 < width and is_word(batch[-1].cells[0]):
            batch.pop()  # a footnote
        if sample.header:
            batch = without_repeated_headers(batch, Line(0, sample.header), sample)
        check_widths(batch, width, sample)
        if batch:
            yield typed(replace(sample, rows=batch, declared=declared), request)


def read_quickly(text: TextFile, dialect: Dialect, sample: Grid, request: Request) -> RawTable:
    width = len(sample.rows[0].cells)
    check_cells(text.n_lines, width, as_strings=False)
    decimal = proven_decimal(sample)
    mark = request.options.decimal or decimal or "."
    plain = plain_columns(sample, request, mark)
    if request.expected is not None and doubts_thousands(sample, request, mark):
        raise _Irregular
    if sample.header is None and not plain.any():
        raise _Irregular  # among words alone, only the whole file tells a header from a row
    simple = dialect.delimiter != " " and dialect.delimiter.isascii() and not (dialect.wrapped or dialect.bare_singles)
    first = next(dialect.split(text.lines(sample.rows[0].number - 1)))
    try:
        if not simple or width > WIDE or len(first.cells) != width:
            raise _Irregular
        table = _by_pyarrow(text, dialect, sample, request, plain, mark)
    except (_Irregular, pa.ArrowInvalid):
        table = _by_batches(text, dialect, sample, request, plain, mark)
    _refuse_irregular_rows(table, sample)
    notes = sample.notes + table.notes
    return replace(table, header=sample.header, notes=notes, decimal=decimal, **sample.declared)


def _by_pyarrow(text: TextFile, dialect: Dialect, sample: Grid, request: Request, plain: Array, mark: str) -> RawTable:
    names = [str(j) for j in range(len(plain))]
    skip = sample.rows[0].number - 1
    blanks = missing_cells(request.options)
    reader = pyarrow.csv.open_csv(
        pa.input_stream(text.path, compression=None),  # or pyarrow would unpack by the file's name
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=skip, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter, quote_char=dialect.quote, newlines_in_values=text.has_quotes
        ),
        pyarrow.csv.ConvertOptions(
            column_types={
                name: pa.float64() if holds else pa.string() for name, holds in zip(names, plain, strict=True)
            },
            null_values=[*blanks, *(f" {cell}" for cell in blanks)],
            decimal_point=mark,
        ),
    )
    numbers = np.empty((text.n_lines - skip, int(plain.sum())), order="F")
    strings: dict[int, list[pa.Array]] = {j: [] for j in np.flatnonzero(~plain).tolist()}
    n_rows = 0
    for batch in reader:
        if n_rows + len(batch) > len(numbers):
            raise _Irregular  # mixed line endings
        for slot, j in enumerate(np.flatnonzero(plain).tolist()):
            values = batch[j].to_numpy(zero_copy_only=False)
            if len(values) - np.count_nonzero(np.isfinite(values)) != batch[j].null_count:
                raise _Irregular
            numbers[n_rows : n_rows + len(batch), slot] = values
        for j, parts in strings.items():
            parts.append(batch[j])
        n_rows += len(batch)
    texts = {}
    for j, parts in strings.items():
        coded = pa.chunked_array(parts, pa.string()).cast(pa.large_string()).combine_chunks().dictionary_encode()
        texts[j] = Text(coded.dictionary.to_pylist(), coded.indices.to_numpy()).mapped(str.strip)
        # pyarrow reads a quote after a space as text, and lets one that is never closed swallow lines.
        if any(dialect.quote in level or "\n" in level for level in texts[j].levels):
            raise _Irregular
    if 0 in texts and any(level.startswith(dialect.comment_marks) for level in texts[0].levels):
        raise _Irregular
    lines = np.arange(skip + 1, skip + 1 + n_rows)
    if n_rows < len(numbers):
        lines = np.fromiter((number for number, line in text.lines(skip) if line), np.int64)
    if len(lines) != n_rows:
        raise _Irregular
    return RawTable(numbers=numbers[:n_rows], texts=texts, layout=sample.layout, lines=lines)


def _by_batches(text: TextFile, dialect: Dialect, sample: Grid, request: Request, plain: Array, mark: str) -> RawTable:
    """Python splits the lines and pyarrow parses the numbers: for wide tables, runs of spaces and comments."""
    numbers = np.empty((text.n_lines, int(plain.sum())))
    lines = np.empty(text.n_lines, dtype=np.int64)
    cells: dict[int, list[str]] = {j: [] for j in np.flatnonzero(~plain).tolist()}
    comments: list[NumberedLine] = []
    n_rows = 0
    for batch in _body(text, dialect, sample, BATCH_CELLS, comments):
        if n_rows + len(batch) > len(numbers):
            raise _Irregular
        try:
            check_widths(batch, len(plain), sample)
        except InputError:
            raise _Irregular from None
        numbers[n_rows : n_rows + len(batch)] = parse_numbers(batch, plain, mark, request.options)
        lines[n_rows : n_rows + len(batch)] = [row.number for row in batch]
        for j, column in cells.items():
            column.extend(row.cells[j] for row in batch)
        n_rows += len(batch)
    if comments or np.isinf(numbers[:n_rows]).any():
        raise _Irregular
    texts = {j: Text.of(column) for j, column in cells.items()}
    return RawTable(numbers=numbers[:n_rows], texts=texts, layout=sample.layout, lines=lines[:n_rows])


def _refuse_irregular_rows(table: RawTable, sample: Grid) -> None:
    """Rows that parse, but that a rule would leave out: empty ones, a repeated header, a footnote."""
    filled = np.zeros(len(table), dtype=np.int64)
    for text in table.texts.values():
        filled += np.array([bool(level) for level in text.levels])[text.codes]
    bare = np.flatnonzero(filled <= 2)
    if table.numbers.shape[1]:
        bare = bare[np.isnan(table.numbers[bare, 0])]
    if bare.size:
        empty = bare[np.isnan(table.numbers[bare]).all(axis=1)]
        if empty.size and (not filled[empty].all() or (empty[-1] == len(table) - 1 and filled[-1] < table.width)):
            raise _Irregular
    header = sample.header
    if header and not table.numbers.shape[1] and all(header[j] in text.levels for j, text in table.texts.items()):
        raise _Irregular
