"""Rows of text cells, and how a table is found among them: titles, footnotes, empty margins, the header."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from robml.datasets.cells import MISSING, is_number, is_word
from robml.datasets.options import TableOptions
from robml.errors import InputError, brief

SAMPLE_ROWS = 1000


class Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Grid:
    records: list[Record]
    layout: dict[str, str]  # how the file was read, for `robml inspect`
    names: list[str] | None = None
    nominal: set[int] = field(default_factory=set)  # columns that the file declares to be text
    notes: list[str] = field(default_factory=list)
    commented_header: list[str] | None = None


def find_table(grid: Grid, options: TableOptions) -> Grid:
    """Leave only the data rows in `records`, all of one width, and take the names from the header."""
    records = [record for record in grid.records if any(record.cells)]
    if not records:
        raise InputError("it has no rows")
    width = len(grid.names) if grid.names else Counter(len(r.cells) for r in records).most_common(1)[0][0]
    if width < 2:
        raise InputError("it has only one column, and a label and a feature are needed; check `delimiter`")
    if grid.names is None:
        while width > 2 and not any(len(r.cells) >= width and r.cells[width - 1] for r in records):
            width -= 1
        records = _without_surroundings(records, width, grid)
    for line, cells in records:
        if len(cells) < width or any(cells[width:]) or (grid.names and len(cells) > width):
            hint = "; if tabs only align the columns, set `delimiter: whitespace`" * (
                grid.layout.get("delimiter") == "tab"
            )
            raise InputError(f"line {line} has {len(cells)} fields, but {width} are expected{hint}")
        del cells[width:]
    if grid.names is None:
        if grid.layout["format"] == "xlsx":
            margin = min(next(j for j, cell in enumerate(r.cells) if cell) for r in records)
            records = [Record(line, cells[margin:]) for line, cells in records]
        records = _take_header(records, options, grid)
    if not records:
        raise InputError("it has a header but no rows")
    grid.records = records
    return grid


def _without_surroundings(records: list[Record], width: int, grid: Grid) -> list[Record]:
    def is_prose(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        if len(cells) >= width and not any(cells[width:]):
            return len(filled) <= max(1, min(2, width // 3)) and is_word(filled[0]) and not cells[width - 1]
        return 2 * sum(map(is_word, filled)) > len(filled) or (len(filled) <= 2 < width - 1 and is_word(filled[0]))

    body = records[len(records) // 2 :][:SAMPLE_ROWS]
    starts_with_number = all(not is_word(record.cells[0]) for record in body[:-3])
    first = 0
    while first < len(records) - 1 and is_prose(records[first].cells):
        cells = records[first].cells
        following = records[first + 1].cells
        if abs(len(cells) - width) == 1 and len(cells) > 2 and len(following) == width:
            if len(cells) < width and any(map(is_number, following)) and _is_row_names(records[first + 1 :]):
                cells.insert(0, "")  # R writes no name for its row names
                break
            if any(map(is_number, following)) or not any(is_number(c) for record in body for c in record.cells):
                break  # a header or a row of the wrong width, which the caller reports
        first += 1
    if grid.layout.get("delimiter") == "whitespace" and len(records) > first + 3:
        # A title can happen to have as many words as the table has columns.
        above, below, data = (record.cells for record in records[first : first + 3])
        first += any(map(is_number, data)) and not any(map(is_number, below)) and is_word(above[0])
    last = len(records)
    while (
        last > first + 1
        and starts_with_number
        and is_word(records[last - 1].cells[0])
        and is_prose(records[last - 1].cells)
    ):
        last -= 1
    for kind, skipped in (("a title", records[:first]), ("a footnote", records[last:])):
        grid.notes += [
            f"line {line} is left out as {kind}: {brief(' '.join(cells).strip())}" for line, cells in skipped[:5]
        ]
    return records[first:last]


def _is_row_names(records: list[Record]) -> bool:
    names = [record.cells[0] for record in records]
    return len(set(names)) == len(names) and not any("." in name and is_number(name) for name in names)


def _take_header(records: list[Record], options: TableOptions, grid: Grid) -> list[Record]:
    first = records[0].cells
    comment = grid.commented_header
    if options.header is not False and comment and len(comment) == len(first) and options.label in comment:
        grid.names = comment
        grid.layout["header"] = "a comment"
        return records
    if not (_has_header(records, options) if options.header is None else options.header):
        grid.layout["header"] = "none"
        return records
    grid.names = first
    grid.layout["header"] = f"line {records[0].line}"
    rest = [record for record in records[1:] if record.cells != first or not any(map(is_word, first))]
    if len(rest) < len(records) - 1:
        grid.notes.append(f"{len(records) - 1 - len(rest)} repeats of the header are left out")
    return rest


def _has_header(records: list[Record], options: TableOptions) -> bool:
    first = records[0].cells
    step = max(1, len(records) * len(first) // 200_000)
    body = [record.cells for record in records[1:20] + records[20::step]]
    body = [cells for cells in body if cells != first] or body
    for_header = for_data = numbered = 0
    for head, cells in zip(first, zip(*body, strict=True), strict=False):
        present = Counter(cell for cell in cells if cell not in MISSING)
        if head in MISSING or head in map(str, options.missing) or not present:
            continue
        if sum(count for cell, count in present.items() if is_number(cell)) >= 0.8 * present.total():
            for_header += is_word(head) and head not in present
            numbered += not is_word(head)
        elif head in present:
            for_data += 1
        elif 2 * len(present) <= present.total():
            for_header += 1
    counting = [cell for cell in first if cell and is_number(cell)]
    if len(counting) > 2 and counting in ([str(j + base) for j in range(len(counting))] for base in (0, 1)):
        # pandas numbers its columns when they have no names.
        if not for_data and (for_header or any("." in cell or "," in cell for cell in body[0] if is_number(cell))):
            return True
        if not for_data and len(counting) > 3:
            raise _ambiguous(records[0])
    if isinstance(options.label, str) and options.label in first and is_word(options.label) and not for_data:
        return True
    if for_header > max(2 * for_data, numbered - 1, numbered > 0) or not body:
        return True
    if for_header == 0 or for_data > for_header:
        return False
    raise _ambiguous(records[0])


def _ambiguous(record: Record) -> InputError:
    return InputError(
        f"line {record.line} could be column names or data: {brief(record.cells)}; set `header` to true or false"
    )
