"""What a user should know about a table: ids, leaks, far values, and rows that depend on each other."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robml.datasets.columns import ColumnReader
from robml.datasets.kinds.base import ID_NAME, MIN_ROWS_FOR_IDS, Feature
from robml.errors import listed
from robml.formats.cells import is_number, number
from robml.formats.grid import missing_cells
from robml.formats.raw import Text
from robml.notices import Code, Notices
from robml.numerics import Array
from robml.numerics.column_scaling import far_values
from robml.numerics.ordering import n_distinct, row_hashes
from robml.numerics.row_info import RowInfo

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


def note_repeating_ids(
    reader: ColumnReader, skipped: Container[int | None], y: Array, info: RowInfo, dates: Array | None
) -> None:
    """Warn of every column, feature or not, whose rows could be on both sides of a split, unless it names series."""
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
        suspect = _examined(reader, j, is_named, y, info.groups) if is_examined else None
        if suspect and not _names_series(table.text(j).codes, info.times, dates):
            suspects.append(suspect)
    if suspects:
        # Among nested ids, the outermost that fixes the label holds all that a model could recognise.
        best = min(suspects, key=lambda found: (not found.settles_label, not found.is_sure, found.n_groups))
        is_sure = any(found.is_sure for found in suspects)
        reader.notices.add(
            Code.REPEATING_ID, items=[found.name for found in suspects], advice=best.advice, is_sure=is_sure
        )


def _names_series(codes: Array, times: Array | None, dates: Array | None) -> bool:
    """Whether the groups are the ones to be predicted later, such as cities: most of the latest rows continue one.

    Unless `time` says so, they must also share their dates, as the rows of a panel do.
    """
    if times is None:
        if dates is None or np.isnan(dates).any() or len(np.unique(dates)) * (codes.max() + 1) > 1.25 * len(codes):
            return False
        times = dates
    is_late = times > np.quantile(times, 0.8)
    return bool(is_late.any() and np.isin(codes[is_late], codes[~is_late]).mean() > 0.8)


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


QUARTILE_ROWS = 20_000
FIRST_YEAR = 1500  # a count from here to the next is of years, and not of rows
LAST_YEAR = 2200


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A few facts about each column of a table."""

    n_missing: Array
    is_whole: Array  # whether it holds only whole numbers
    farthest: Array  # its value that is far from the rest, or NaN


def profile(X: Array) -> Profile:
    n, p = X.shape
    n_missing = np.zeros(p, dtype=np.int64)
    is_whole = np.ones(p, dtype=bool)
    step = max(1, (1 << 19) // p)
    for start in range(0, n, step):
        block = X[start : start + step]
        gaps = np.isnan(block)
        n_missing += gaps.sum(axis=0)
        whole = np.flatnonzero(is_whole)
        is_whole[whole] = ((block[:, whole] == np.floor(block[:, whole])) | gaps[:, whole]).all(axis=0)
    farthest = far_values(X, step=-(-n // QUARTILE_ROWS))
    return Profile(n_missing=n_missing, is_whole=is_whole, farthest=farthest)


def find_row_ids(X: Array, features: list[Feature], found: Profile, header: list[str] | None) -> tuple[Array, Array]:
    """Which columns only identify a row, and which may: long whole numbers that seldom repeat, or rising ones."""
    n, p = X.shape
    identifies = np.zeros(p, dtype=bool)
    may = np.zeros(p, dtype=bool)
    present = n - found.n_missing
    can_name = np.array(
        [feature.kind in ("number", "category") and not (feature.vector or feature.source) for feature in features]
    )
    # R and pandas write their row names in a first column that has no name.
    unnamed = 0 if header and not header[0] and any(header) else None
    candidates = np.flatnonzero(can_name & found.is_whole & (present >= max(MIN_ROWS_FOR_IDS, n / 2)))
    step = max(1, (1 << 18) // n)
    for start in range(0, len(candidates), step):
        columns = candidates[start : start + step]
        size = present[columns]
        ordered = np.sort(X[:, columns], axis=0)
        distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
        reach = ordered[size - 1, np.arange(len(columns))] - ordered[0] + 1
        steps = np.diff(X[:, columns], axis=0)
        rising = ~(steps <= 0).any(axis=0) & (distinct == size)
        falling = ~(steps >= 0).any(axis=0)
        counts_rows = (distinct == size) & ((reach == size) | ((reach <= 2 * size) & (rising | falling)))
        counts_rows &= (ordered[0] < FIRST_YEAR) | (ordered[0] + reach > LAST_YEAR)
        is_text = np.array([features[j].levels is not None for j in columns])
        named = np.array([ID_NAME.fullmatch(features[j].name) is not None for j in columns])
        counts_rows |= (distinct == size) & np.array([features[j].position == unnamed for j in columns])
        identifies[columns] = np.where(
            is_text, distinct >= 0.95 * size, counts_rows | (named & (distinct >= 0.8 * size))
        )
        long = (distinct >= 0.85 * size) & (ordered[size // 2, np.arange(len(columns))] >= 1e5)
        may[columns] = ~is_text & ~identifies[columns] & (rising | long)
    return identifies, may


def note_near_twins(name: str, levels: list[str], notices: Notices) -> None:
    """Warn of categories that look like one, spelt in two ways."""
    plain = {level: unicodedata.normalize("NFKC", level).casefold().rstrip(".") for level in levels}
    counts = Counter(plain.values())
    if twins := [repr(level) for level, spelling in plain.items() if counts[spelling] > 1]:
        notices.add_item(Code.NEAR_TWINS, [name, listed(twins)])


def screen_features(
    X: Array, features: list[Feature], reader: ColumnReader, finds_ids: bool, time: int | None
) -> tuple[list[Feature], Array, Array]:
    """The features, with the facts that a later table is read by; which to keep; and which only identify a row."""
    notices = reader.notices
    found = profile(X)
    is_id, may_be_id = find_row_ids(X, features, found, reader.table.header)
    can_be_id = finds_ids & np.array([feature.position != time for feature in features])
    is_id &= can_be_id
    is_empty = found.n_missing == len(X)
    kept = ~is_empty & ~is_id
    for code, mask in ((Code.EMPTY_COLUMN, is_empty), (Code.ROW_ID, is_id), (Code.MAYBE_ID, may_be_id & can_be_id)):
        notices.add(code, items=[features[j].name for j in np.flatnonzero(mask)])
    for j in np.flatnonzero(kept & ~np.isnan(found.farthest)):
        if features[j].kind == "number":
            notices.add_item(Code.FAR_VALUE, [features[j].name, float(found.farthest[j])])
    for j in np.flatnonzero(kept & (2 * found.n_missing > len(X))):
        notices.add_item(Code.MOSTLY_EMPTY, [features[j].name, int(found.n_missing[j]), len(X)])
    if n_missing := int(found.n_missing[kept].sum()):
        notices.add(Code.FILLED, cells=n_missing, rows=int(np.isnan(X)[:, kept].any(axis=1).sum()))
    _screen_categories(features, kept, notices)
    largest = np.nan_to_num(np.fmax(np.fmax.reduce(X, axis=0), -np.fmin.reduce(X, axis=0)))
    facts = zip(features, largest.tolist(), found.is_whole.tolist(), found.n_missing.tolist(), strict=True)
    features = [
        replace(feature, delimiter=reader.proven_delimiter, largest=size, is_whole=is_whole, has_gaps=n_gaps > 0)
        for feature, size, is_whole, n_gaps in facts
    ]
    return features, kept, is_id


def _screen_categories(features: list[Feature], kept: Array, notices: Notices) -> None:
    encoded = []
    for feature, keep in zip(features, kept, strict=True):
        levels = feature.levels or []
        # Measurements with different units, and ranges. A column that was taken for an id needs the plainer signs.
        start = r"[<>~+-]? ?\.?\d" if keep else r"[<>~+-]? ?[\d.,]+ "
        if len(levels) > 10 and all(re.match(start, level) for level in levels) and not "".join(levels).isdecimal():
            notices.add_item(Code.NUMERIC_TEXT, [feature.name, levels[0][:60]])
        if levels and keep and not feature.source:
            note_near_twins(feature.name, levels, notices)
            encoded.append(feature.name)
    notices.add(Code.ONE_HOT, items=encoded)


def note_ordering_date(X: Array, features: list[Feature], notices: Notices) -> None:
    """Point out a date by which the table or each series is sorted, as its user may mean to predict later rows."""
    for j, feature in enumerate(features):
        if feature.kind == "date" and len(X) >= MIN_ROWS_FOR_IDS:
            steps = np.diff(X[~np.isnan(X[:, j]), j])
            if (
                np.count_nonzero(steps) >= 4
                and min(np.sum(steps < 0), np.sum(steps > 0)) <= np.count_nonzero(steps) / 20
            ):
                notices.add(Code.ORDERING_DATE, column=feature.name)
                return
