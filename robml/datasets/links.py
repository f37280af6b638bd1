"""A file of pairs or triplets of ids, which name the rows of a table of items."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robml.datasets.keys import table_options
from robml.errors import InputError, listed, suggest
from robml.formats import read_raw
from robml.formats.cells import same_name
from robml.formats.options import TableOptions
from robml.formats.raw import RawTable, Request, Text
from robml.numerics import Array

SAME = {"same", "1", "true", "yes", "y", "match", "similar", "duplicate", "positive"}
DIFFERENT = {
    "different",
    "diff",
    "0",
    "-1",
    "false",
    "no",
    "n",
    "nonmatch",
    "non-match",
    "non_match",
    "mismatch",
    "dissimilar",
    "distinct",
    "negative",
}
MAX_COLUMNS = 50


@dataclass(frozen=True, kw_only=True)
class Links:
    names: list[str]  # of the id columns
    ids: list[Text]
    rows: Array  # (tuples, size): the items' rows
    same: Array | None  # for pairs that have labels
    spellings: list[str]  # of different, and of the same


class LinkFile(NamedTuple):
    options: TableOptions
    kind: str  # "pairs" or "triplets"

    @classmethod
    def given(cls, pairs: Any, triplets: Any) -> "LinkFile | None":
        """The one of the two that the user gave, if any."""
        if pairs is not None and triplets is not None:
            raise InputError("give --pairs or --triplets, not both")
        for kind, table in (("pairs", pairs), ("triplets", triplets)):
            if table is not None:
                return cls(table_options({"path": table}), kind)
        return None

    @property
    def size(self) -> int:
        return 2 if self.kind == "pairs" else 3

    def read(self) -> RawTable:
        table = read_raw(Request(options=self.options, as_text=list(range(MAX_COLUMNS)), raw_header=True))
        if table.width - table.n_attached < self.size:
            raise InputError(f"it has {table.width} columns, and needs {self.size} of ids")
        return table


def link(table: RawTable, size: int, items: Text, needs_labels: bool) -> Links:
    """The first columns hold the ids; for pairs, the last one says same or different."""
    places = {same_name(level): row for row, level in enumerate(items.strings())}
    if len(places) < len(items.codes):
        repeated = items.mapped(same_name)
        raise InputError(f"the items' id {listed(np.array(repeated.levels)[repeated.counts() > 1])} names several rows")
    width = table.width - table.n_attached
    first = [table.text(j).levels[0] for j in range(width)]
    # A header holds no id of an item, nor anything spelt like one, which would be a row with unknown ids.
    shapes = {re.sub(r"\d+", "0", level) for level in items.levels[:1000]}
    has_header = table.header is None and not any(
        same_name(cell) in places or re.sub(r"\d+", "0", cell) in shapes for cell in first[:size]
    )
    names = table.header or (first if has_header else [f"id{j + 1}" for j in range(width)])
    table = table.take(slice(int(has_header), None))
    if not len(table):
        raise InputError("it has a header but no rows")
    ids = [table.text(j) for j in range(size)]
    rows = []
    for column in ids:
        for level in column.levels:
            if same_name(level) not in places:
                raise InputError(
                    f"{table.place(column.first_row(level))} has the id {level!r}, which is not in the table of items; "
                    + suggest(level, items.levels[:5000])
                )
        rows.append(np.array([places[same_name(level)] for level in column.levels])[column.codes])
    same, spellings = _labels(table, width - 1, needs_labels) if size == 2 else (None, [])
    return Links(names=names[:size], ids=ids, rows=np.column_stack(rows), same=same, spellings=spellings)


def _labels(table: RawTable, position: int, needed: bool) -> tuple[Array | None, list[str]]:
    if position < 2:
        if needed:
            raise InputError("it needs a third column, which says same or different")
        return None, []
    text = table.text(position)
    words = [same_name(level.lower()) for level in text.levels]
    if unknown := [level for level, word in zip(text.levels, words, strict=True) if word not in SAME | DIFFERENT]:
        if not needed:
            return None, []
        raise InputError(
            f"{table.place(text.first_row(unknown[0]))} has the label {unknown[0]!r}; "
            "write same or different, 1 or 0, 1 or -1, yes or no, or true or false"
        )
    if {"0", "-1"} <= set(words):
        raise InputError("its labels hold both 0 and -1, so one of them may mean unknown; use two values only")
    is_same = np.array([word in SAME for word in words])
    if needed and (is_same.all() or not is_same.any()):
        raise InputError(f"all pairs are {'the same' if is_same.all() else 'different'}, and both kinds are needed")
    return is_same[text.codes], [text.levels[int(np.argmin(is_same))], text.levels[int(np.argmax(is_same))]]


def id_column(items: RawTable, links: RawTable) -> int | None:
    """The column that holds the most of the ids. None if they are row numbers, from 0."""
    wanted = {same_name(level) for level in links.text(0).levels[1:2000] + links.text(1).levels[1:2000]}
    candidates = {j: {same_name(level) for level in items.text(j).levels} for j in sorted({0, *items.texts})}
    distinct = {j: len(wanted & levels) for j, levels in candidates.items() if 2 * len(levels) > len(items)}
    best = max(distinct, key=distinct.__getitem__, default=None)
    if best is not None and 2 * distinct[best] > len(wanted):
        return best
    if all(name.isdecimal() for name in wanted):
        return None
    raise InputError(f"no column of the items holds ids such as {min(wanted)!r}; name the column of ids with --label")


def row_numbers(count: int) -> Text:
    return Text([str(row) for row in range(count)], np.arange(count))
