"""Text with one row on each line: CSV, TSV, semicolons, or runs of spaces."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator

from robml.datasets.cells import MISSING, SPREADSHEET_ERRORS, is_number, is_word
from robml.datasets.grid import Grid, Record
from robml.datasets.options import TableOptions
from robml.datasets.source import check_cells
from robml.errors import InputError, brief

# In order of preference, where two fit equally well.
DELIMITERS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "whitespace"}
COMMENT_MARKS = ("#", "%", "//")
SAMPLE_LINES = 200
_SINGLE_QUOTED = re.compile(r"(?:^|[,;|\t ])'[^'\n]*'(?:$|[,;|\t ])", re.MULTILINE)

Line = tuple[int, str]


def read_delimited(text: str, options: TableOptions) -> Grid:
    check_cells(text.count("\n"))
    lines = list(enumerate(text.split("\n"), 1))[options.skip_rows :]
    stated = options.delimiter
    if lines and re.fullmatch(r"sep=.", lines[0][1]):
        stated = stated or lines[0][1][-1]
        del lines[0]
    filled = [line for line in lines if line[1].strip()]
    marks = _comment_marks(filled, options.comment)
    sample = [line for line in filled if not line[1].lstrip().startswith(marks)][:SAMPLE_LINES]
    sample_text = "\n".join(line for _, line in sample)
    quote = "'" if '"' not in sample_text and _SINGLE_QUOTED.search(sample_text) else '"'
    delimiter = _stated_delimiter(stated) if stated is not None else _find_delimiter(sample, quote)
    width = _usual_width(sample, delimiter, quote)[0]
    check_cells(len(filled) * width)
    grid = Grid([], {"format": "delimited text", "delimiter": DELIMITERS.get(delimiter, delimiter)})
    comments: list[Line] = []
    grid.records = list(split_lines(lines, delimiter, quote, marks, comments))
    _review_comments(grid, comments, delimiter, width, options)
    return grid


def split_lines(
    lines: list[Line],
    delimiter: str,
    quote: str,
    marks: tuple[str, ...],
    comments: list[Line],
    escape: str | None = None,
) -> Iterator[Record]:
    """One record for each row. Comment lines go to `comments`; a quoted cell may span lines."""
    start = 0

    def feed() -> Iterator[str]:
        nonlocal start
        for number, line in lines:
            if not start and line.lstrip().startswith(marks) and not line.startswith(SPREADSHEET_ERRORS):
                comments.append((number, line))
                continue
            start = start or number
            line = line.replace("\t", " ").strip() if delimiter == " " else line
            # Strict parsing, which notices a quote left open, refuses spaces after a closing one.
            yield (padding.sub(quote, line) if quote in line else line) + "\n"

    padding = re.compile(f"{quote} +(?={re.escape(delimiter)}|$)")
    reader = csv.reader(
        feed(), delimiter=delimiter, quotechar=quote, escapechar=escape, skipinitialspace=True, strict=True
    )
    try:
        for cells in reader:
            yield Record(start, [cell.strip() for cell in cells])
            start = 0
    except csv.Error as error:
        raise InputError(f"line {start} has a quote that is not closed, or a cell too long ({error})") from None


def _comment_marks(filled: list[Line], stated: str | None) -> tuple[str, ...]:
    if stated is not None:
        return (stated,) if stated else ()
    # Where even the last rows start with a mark, it is part of the data, as in "#12".
    tail = [line for _, line in filled[len(filled) // 2 :][-SAMPLE_LINES:]]
    return tuple(mark for mark in COMMENT_MARKS if sum(line.startswith(mark) for line in tail) <= 0.8 * len(tail))


def _review_comments(grid: Grid, comments: list[Line], delimiter: str, width: int, options: TableOptions) -> None:
    """A marked line as wide as the table may be its header, or a row."""
    rows = [record for record in grid.records if any(record.cells)]
    for number, line in comments if rows and options.comment is None else []:
        bare = line.lstrip("#%/")
        cells = [cell.strip().strip('"') for cell in (bare.split() if delimiter == " " else bare.split(delimiter))]
        if len(cells) != width:
            continue
        if number < rows[0].line and not any(map(is_number, cells)):
            grid.commented_header = cells
        elif not bare.startswith(" ") and is_word(rows[-1].cells[0]) and cells[0] not in MISSING:
            raise InputError(
                f"line {number} could be a comment or a row: {brief(line)}; set `comment` to '{line[0]}' or to ''"
            )
    if comments:
        grid.notes.append(f"{len(comments)} comment lines are left out, the first being line {comments[0][0]}")


def _stated_delimiter(stated: str) -> str:
    delimiter = {name: mark for mark, name in DELIMITERS.items()}.get(stated, stated.replace("\\t", "\t"))
    if len(delimiter) != 1 or delimiter in "\"'\n\r":
        raise InputError(f"`delimiter` must be one character, or one of {', '.join(DELIMITERS.values())}")
    return delimiter


def _usual_width(sample: list[Line], delimiter: str, quote: str) -> tuple[int, list[list[str]]]:
    """The commonest number of fields, and the rows that have it; 1 unless they are the most."""
    rows: list[list[str]] = []
    # The sample may end inside a quoted cell; the full read reports real faults.
    with contextlib.suppress(InputError):
        rows.extend(record.cells for record in split_lines(sample, delimiter, quote, (), []))
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths or 2 * widths.total() < len(rows):
        return 1, []
    width = widths.most_common(1)[0][0]
    return width, [cells for cells in rows if len(cells) == width]


def _find_delimiter(sample: list[Line], quote: str) -> str:
    """The one that leaves no other inside the cells, in the most rows."""
    found = {mark: _usual_width(sample, mark, quote)[1] for mark in DELIMITERS}
    most = max(map(len, found.values()))
    found = {mark: rows for mark, rows in found.items() if rows and 2 * len(rows) >= most}

    def unsplit_share(mark: str) -> float:
        others = [other for other in found if other not in (mark, " ")]
        cells = [cell for row in found[mark][-20:] for cell in row[:200] if not is_number(cell)]
        unsplit = sum(
            any(other in cell for other in others)
            or (" " in found and len(cell.split()) > 1 and sum(map(is_number, cell.split())) > 1)
            for cell in cells
        )
        return unsplit / sum(len(row[:200]) for row in found[mark][-20:])

    return min(found, key=unsplit_share, default=",")
