"""Signs that a table's rows are not independent: an id that repeats, and rows that are copies of others."""

import re
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from robml.datasets.columns import ColumnReader
from robml.datasets.kinds.base import ID_NAME, MIN_ROWS_FOR_IDS
from robml.formats.cells import is_number, number
from robml.formats.grid import missing_cells
from robml.formats.raw import Text
from robml.notices import Code, Notices
from robml.numerics import Array
from robml.numerics.copies import n_distinct, row_hashes

MIN_GROUPS = 5
# In a wider table, a column that looks like a group's id by its values alone is likely to do so by chance.
MAX_COLUMNS_FOR_GROUPS = 300
EXAMINED_ROWS = 20_000
CHANCE_FACTOR = 4  # as columns that go together make more rows coincide than shuffled ones do
_GROUP_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|mrn|pid|qid)|id[ _.-].*|(patient|subject|subj|user|participant|person|speaker"
    r"|customer|client|donor|animal|writer|session|household|account|device)"
    r"[ _.-]?(id|no|nr|num|number|code|name|#)?)|.*[a-z]I[dD]"
)
_SERIAL = r"^(.*)[_.-]\d+$"


class Suspect(NamedTuple):
    """A column that looks like the id of a patient, a user or the like."""

    name: str
    advice: str
    n_groups: int
    settles_label: bool
    is_sure: bool  # it is named or spelt like an id, and its rows share their label


def note_repeating_ids(reader: ColumnReader, skipped: Container[int | None], y: Array, groups: Array | None) -> None:
    """Warn of every column, feature or not, whose rows could be on both sides of a split by `groups`."""
    table = reader.table
    head = table.numbers[:200]
    is_whole = ((head == np.floor(head)) | np.isnan(head)).all(axis=0)
    suspects = []
    for j in range(table.width):
        if (
            j in skipped
            or j in table.vectors
            or j in table.spread
            or not (j in table.texts or is_whole[table.slots[j]])
        ):
            continue
        is_named = _GROUP_NAME.fullmatch(table.names[j]) is not None
        is_examined = is_named or j in table.texts or table.width <= MAX_COLUMNS_FOR_GROUPS
        if is_examined and (suspect := _examined(reader, j, is_named, y, groups)):
            suspects.append(suspect)
    if suspects:
        # Among nested ids, the outermost that fixes the label holds all that a model could recognise.
        best = min(suspects, key=lambda found: (not found.settles_label, not found.is_sure, found.n_groups))
        is_sure = any(found.is_sure for found in suspects)
        reader.notices.add(
            Code.REPEATING_ID, items=[found.name for found in suspects], advice=best.advice, is_sure=is_sure
        )


def _examined(reader: ColumnReader, position: int, is_named: bool, y: Array, groups: Array | None) -> Suspect | None:
    name = reader.table.names[position]
    values, levels = _values(reader, position)
    rows = np.flatnonzero(~np.isnan(values))
    values = values[rows]
    advice = f"`group: {position if name.startswith('column ') else name}`"
    is_stem = levels is not None and len(rows) >= MIN_ROWS_FOR_IDS and len(levels) >= 0.95 * len(rows)
    if is_stem:
        assert levels is not None
        if any(" " in level for level in levels[:20]) or not any(map(str.isalpha, "".join(levels[:20]))):
            return None
        # `phon_S01_1`, `phon_S01_2`: a subject's id, then a serial number.
        values = Text.of(re.sub(_SERIAL, r"\1", level) for level in levels).codes[values.astype(int)]
        advice += f" and `group_pattern: '{_SERIAL}'`"
    if groups is not None:
        # Only a value that several groups share can cross a split, so each group counts once for it.
        first = np.sort(np.unique(np.column_stack([values, groups[rows]]), axis=0, return_index=True)[1])
        rows = rows[first]
        values = values[first]
    n_groups = len(np.unique(values))
    repeats = 3 <= n_groups <= 0.95 * len(rows) if is_named else MIN_GROUPS <= n_groups <= 0.7 * len(rows)
    if not repeats or not (is_named or is_stem or _behaves_like_an_id(values, y[rows], levels)):
        return None
    settles = _settles_label(values, y[rows])
    if groups is not None and not settles:
        return None
    return Suspect(name, advice, n_groups, settles, is_sure=(is_named or is_stem) and n_groups >= 8 and settles)


def _values(reader: ColumnReader, position: int) -> tuple[Array, list[str] | None]:
    """The first rows' whole numbers; or their places among the column's words, and those. NaN for any other cell."""
    table = reader.table
    if position not in table.texts:
        values = table.numbers[:EXAMINED_ROWS, table.slots[position]].astype(np.float64)
        return np.where(values == np.floor(values), values, np.nan), None
    text = table.texts[position].take(slice(EXAMINED_ROWS))
    blanks = missing_cells(reader.options)
    levels = [level for level in text.levels if level not in blanks]
    if all(is_number(level) and len(level) < 16 for level in levels):
        values = np.array([number(level, ".") for level in text.levels], dtype=np.float64)
        return np.full(len(text.codes), np.nan) if (values % 1 > 0).any() else values[text.codes], None
    places = {level: place for place, level in enumerate(levels)}
    return np.array([places.get(level, np.nan) for level in text.levels])[text.codes], levels


def _settles_label(values: Array, y: Array) -> bool:
    """Whether rows that share a value differ in label a tenth as often as any two rows do."""
    _, first, groups = np.unique(values, return_index=True, return_inverse=True)
    n_others = len(y) - len(first)
    unlike = 1 - float(np.sum((np.unique(y, return_counts=True)[1] / len(y)) ** 2))
    return bool(n_others * unlike >= 8 and np.count_nonzero(y != y[first][groups]) <= 0.1 * unlike * n_others)


def _behaves_like_an_id(values: Array, y: Array, levels: list[str] | None) -> bool:
    distinct, first, groups, sizes = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
    if len(distinct) < 8:
        return False
    in_runs = np.count_nonzero(np.diff(groups)) + 1 <= 1.05 * len(distinct)
    even = sizes.max() <= 3 * sizes.mean()
    if levels is not None:
        shapes = {re.sub(r"\d+", "0", level) for level in levels}
        numbered = len(shapes) == 1 and re.fullmatch(r"[^\W\d]+[ _#-]?0", shapes.pop()) is not None  # P001, P002
        return bool(
            (even and _settles_label(values, y))
            or (numbered and len(distinct) >= 15)
            or (in_runs and (numbered or even))
        )
    long = np.median(distinct) >= 1e4 and np.mean(distinct % 10 == 0) < 0.3
    # A measurement may also settle the label, but then the label changes seldom as the measurement rises.
    erratic = np.count_nonzero(np.diff(y[first])) >= 0.2 * len(distinct) + 2
    regular = even and len(distinct) >= 15 and sizes.min() > 1
    return bool((even and (in_runs or long)) or (_settles_label(values, y) and (erratic or regular)))


def is_id(name: str, text: Text) -> bool:
    """Whether a column that the user left out names the rows, and so belongs beside their predictions."""
    is_distinct = len(text.levels) == len(text.codes) and not any("." in level for level in text.levels[:20])
    return is_distinct or bool(ID_NAME.fullmatch(name) or _GROUP_NAME.fullmatch(name))


def note_copies(X: Array, n_fixed_test: int, groups: Array | None, notices: Notices) -> None:
    """Warn if test rows will be copies of training rows."""
    if n_distinct(row_hashes(X[:, :4])) == len(X):
        return
    hashes = row_hashes(X)
    cure = "set `group`" if groups is None else "give them one `group`"
    if n_fixed_test:
        count = int(np.isin(hashes[-n_fixed_test:], hashes[:-n_fixed_test]).sum())
    else:
        count = (len(X) if groups is None else n_distinct(hashes + groups.astype(np.uint64))) - n_distinct(hashes)
    if count < (1 if n_fixed_test else max(3, 0.02 * len(X))):
        return
    # Rows of a few coarse columns coincide in any sample, as they still do when each column is shuffled.
    by_chance = 1 - n_distinct(row_hashes(np.random.default_rng(0).permuted(X, axis=0))) / len(X)
    n_rows = n_fixed_test or len(X)
    if count / n_rows <= CHANCE_FACTOR * by_chance:
        notices.add(Code.CHANCE_COPIES, copies=count, rows=n_rows)
    elif n_fixed_test:
        notices.add(Code.TEST_COPIES, copies=count, rows=n_rows, cure=cure)
    else:
        earlier = "an earlier row" if groups is None else "a row of another group"
        notices.add(Code.COPIES, copies=count, rows=n_rows, earlier=earlier, cure=cure, is_sure=3 * count > n_rows)
