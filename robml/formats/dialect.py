"""How a text file separates and quotes its cells, sniffed from its first lines."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from robml.errors import InputError
from robml.formats.cells import SPREADSHEET_ERROR, is_number
from robml.formats.grid import Line
from robml.formats.options import TableOptions
from robml.formats.source import NumberedLine, TextFile

# In order of preference, where two fit equally well.
DELIMITERS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "whitespace"}
COMMENT_MARKS = ("#", "%", "//")
SAMPLE_LINES = 200
LEAST_SAMPLE_LINES = 6
SAMPLE_CHARACTERS = 500_000
MAX_CELL_CHARACTERS = 50_000_000

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))


@dataclass(frozen=True, kw_only=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    comment_marks: tuple[str, ...] = ()
    skip: int = 0  # lines at the top
    wrapped: bool = False  # each whole line is in quotes, as after a trip through a spreadsheet
    bare_singles: bool = False  # 'x' means x, though the file's quote is the double one
    row_width: int = 0  # if stated, a marked line with so many cells is a row

    def cells_of(self, line: str) -> list[str]:
        line = _unwrapped(line) if self.wrapped else line
        return next(csv.reader([line], delimiter=self.delimiter, quotechar=self.quote, skipinitialspace=True), [])

    def width_of(self, line: str) -> int:
        return len(self.cells_of(line))

    def is_comment(self, line: str) -> bool:
        bare = line.lstrip()
        if not bare.startswith(self.comment_marks):
            return False
        if self.row_width and line not in self.comment_marks and self.width_of(line) == self.row_width:
            return False
        error = SPREADSHEET_ERROR.match(bare)
        return not (error and bare[error.end() :].startswith(self.delimiter))

    def split(self, lines: Iterable[NumberedLine], comments: list[NumberedLine] | None = None) -> Iterator[Line]:
        """One Line for each row. Comments go to `comments`; a quoted cell may span lines."""
        start = 0
        quote = self.quote
        padded = re.compile(f"({quote}(?:[^{quote}]|{quote}{quote})*+{quote})(?: +(?={re.escape(self.delimiter)}|$))?")

        def feed() -> Iterator[str]:
            nonlocal start
            for number, line in lines:
                if not start and self.is_comment(line):
                    if comments is not None:
                        comments.append((number, line))
                    continue
                if self.wrapped:
                    line = _unwrapped(line)
                if self.delimiter == " ":
                    line = line.replace("\t", " ").strip()
                elif not start and quote + " " in line:
                    # Strict parsing, which notices a quote left open, refuses spaces after a closing one.
                    line = padded.sub(r"\1", line)
                start = start or number
                yield line + "\n"

        try:
            for cells in csv.reader(
                feed(), delimiter=self.delimiter, quotechar=quote, skipinitialspace=True, strict=True
            ):
                cells = list(map(str.strip, cells))
                if self.bare_singles:
                    cells = [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell for cell in cells]
                yield Line(start, cells)
                start = 0
        except csv.Error as error:
            raise InputError(f"line {start} has a quote that is not closed, or a cell too long ({error})") from None


def _unwrapped(line: str) -> str:
    return line[1:-1].replace('""', '"') if _is_wrapped(line) else line


def _is_wrapped(line: str) -> bool:
    return len(line) > 1 and line[0] == line[-1] == '"' and '"' not in line[1:-1].replace('""', "")


def first_lines(lines: Iterable[NumberedLine]) -> list[NumberedLine]:
    """The first lines of a file: enough to judge its layout by, however long they are."""
    sample = []
    size = 0
    for line in itertools.islice(lines, SAMPLE_LINES):
        sample.append(line)
        size += len(line[1])
        if size > SAMPLE_CHARACTERS and len(sample) >= LEAST_SAMPLE_LINES:
            break
    return sample


def sniff(text: TextFile, options: TableOptions, may_be_one_column: bool) -> Dialect:
    stated = options.delimiter
    skip = options.skip_rows
    first = next(text.lines(skip), (0, ""))[1]
    if re.fullmatch(r'"?sep=."?', first):
        stated = stated or first.strip('"')[-1]
        skip += 1
    marks = _comment_marks(text, options.comment)
    sample = first_lines(
        line for line in text.lines(skip) if line[1].strip() and not line[1].lstrip().startswith(marks)
    )
    wrapped = bool(sample) and all(_is_wrapped(line) for _, line in sample[len(sample) // 2 :])
    if may_be_one_column and sample and not any(mark in sample[0][1] for mark in DELIMITERS if mark != " "):
        wrapped = False
        if not all(map(is_number, sample[-1][1].split()[1:])):
            stated = stated or "\t"  # spaces are within the names
    delimiters = [_stated_delimiter(stated)] if stated is not None else list(DELIMITERS)
    options_by_mark = [
        _with_quote(Dialect(delimiter=mark, wrapped=wrapped), sample, text.has_quotes)
        for mark in delimiters
        if len(delimiters) == 1 or any(mark in line or (mark == " " and "\t" in line) for _, line in sample)
    ]
    return replace(_best_delimiter(options_by_mark, sample), comment_marks=marks, skip=skip)


def _comment_marks(text: TextFile, stated: str | None) -> tuple[str, ...]:
    if stated is not None:
        return (stated,) if stated else ()
    # Where even the last rows start with a mark, it is part of the data, as in "#12".
    tail = text.last_lines() or [line for _, line in itertools.islice(text.lines(), 1, 3)]
    return tuple(mark for mark in COMMENT_MARKS if sum(line.startswith(mark) for line in tail) <= 0.8 * len(tail))


def _stated_delimiter(stated: str) -> str:
    delimiter = {name: mark for mark, name in DELIMITERS.items()}.get(stated, stated.replace("\\t", "\t"))
    if len(delimiter) != 1 or delimiter in "\"'\n\r":
        raise InputError(f"`delimiter` must be one character, or one of {', '.join(DELIMITERS.values())}")
    return delimiter


def _usual_rows(dialect: Dialect, sample: list[NumberedLine]) -> list[list[str]]:
    """The rows with the commonest number of fields; none, unless most rows have several."""
    rows: list[list[str]] = []
    # The sample may end inside a quoted cell; the full read reports real faults.
    with contextlib.suppress(InputError):
        rows.extend(row.cells for row in dialect.split(sample))
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths or 2 * widths.total() < len(rows):
        return []
    width = widths.most_common(1)[0][0]
    return [cells for cells in rows if len(cells) == width]


def _with_quote(dialect: Dialect, sample: list[NumberedLine], has_doubles: bool) -> Dialect:
    """Single quotes count only around whole cells: `'red',1`, but neither `rock 'n' roll` nor `'90s pop`."""
    if not any("'" in line for _, line in sample):
        return dialect
    mark = re.escape(dialect.delimiter)
    enclosed = re.compile(rf"(?:^|(?<={mark})) *'[^']*' *(?={mark}|$)")
    if not any(enclosed.search(line) for _, line in sample):
        return dialect
    single = replace(dialect, quote="'")
    lead = len(_usual_rows(single, sample)) - len(_usual_rows(dialect, sample))
    # Apostrophes that end cells without having opened them show that nothing is quoted so.
    are_paired = all(
        cell.count("'") % 2 == 0 for row in _usual_rows(dialect, sample) for cell in row if cell.endswith("'")
    )
    if lead > 0 or (lead == 0 and are_paired and not has_doubles):
        return single
    return replace(dialect, bare_singles=True)


def _best_delimiter(dialects: list[Dialect], sample: list[NumberedLine]) -> Dialect:
    """The delimiter that leaves no other inside the cells, in the most rows."""
    if len(dialects) < 2:
        return dialects[0] if dialects else Dialect(delimiter=",")
    found = {dialect: _usual_rows(dialect, sample) for dialect in dialects}
    most = max(map(len, found.values()))
    # Spaces split almost anything, so they must fit nearly as many rows as the best.
    found = {
        dialect: rows
        for dialect, rows in found.items()
        if rows and len(rows) >= (0.8 if dialect.delimiter == " " else 0.5) * most
    }
    if any(dialect.delimiter in sample[0][1] for dialect in found) and not re.search(r"\s", sample[0][1]):
        found = {dialect: rows for dialect, rows in found.items() if dialect.delimiter != " "}  # as the header has none
    marks = {dialect.delimiter for dialect in found}

    def unsplit_share(dialect: Dialect) -> float:
        others = marks - {dialect.delimiter, " "}
        rows = [row[:200] for row in found[dialect][-20:]]
        unsplit = sum(
            any(other in cell for other in others)
            or (" " in marks and len(cell.split()) > 1 and sum(map(is_number, cell.split())) > 1)
            for row in rows
            for cell in row
            if not is_number(cell)
        )
        return unsplit / sum(map(len, rows))

    return min(found, key=unsplit_share, default=Dialect(delimiter=","))
