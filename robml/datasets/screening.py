"""What a user should know about the features: ids, leaks, far values. Each kind of finding is one line."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from robml.datasets.kinds.base import Feature
from robml.datasets.kinds.category import MAX_LEVELS
from robml.errors import listed
from robml.formats.raw import Text
from robml.notices import Code, Notices
from robml.numerics import Array
from robml.numerics.copies import n_distinct, row_hashes
from robml.numerics.outliers import far_values

MIN_ROWS_FOR_IDS = 10
MIN_GROUPS = 5
# In a wider table, a column that looks like a group's id by its values alone is likely to do so by chance.
MAX_COLUMNS_FOR_GROUPS = 300
QUARTILE_ROWS = 20_000
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|index)|row[ _.]?(number|no|name)s?|unnamed: 0)|.*[a-z]I[dD]")
_GROUP_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|mrn|pid)|id[ _.-].*|(patient|subject|subj|user|participant|person|speaker|customer|client"
    r"|donor|animal|writer|session|household|account|device)[ _.-]?(id|no|nr|num|number|code|name|#)?)|.*[a-z]I[dD]"
)
_SERIAL = r"^(.*)[_.-]\d+$"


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


def find_row_ids(X: Array, features: list[Feature], found: Profile) -> tuple[Array, Array]:
    """Which columns only identify a row, and which may: long whole numbers that seldom repeat, or rising ones."""
    n, p = X.shape
    identifies = np.zeros(p, dtype=bool)
    may = np.zeros(p, dtype=bool)
    present = n - found.n_missing
    candidates = np.flatnonzero(found.is_whole & (present >= max(MIN_ROWS_FOR_IDS, n / 2)))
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
        is_text = np.array([features[j].levels is not None for j in columns])
        named = np.array([_ID_NAME.fullmatch(features[j].name) is not None for j in columns])
        identifies[columns] = np.where(
            is_text, distinct >= 0.95 * size, counts_rows | (named & (distinct >= 0.8 * size))
        )
        long = (distinct >= 0.85 * size) & (ordered[size // 2, np.arange(len(columns))] >= 1e5)
        may[columns] = ~is_text & ~identifies[columns] & (rising | long)
    return identifies, may


def repeating_ids(
    X: Array, y: Array, features: list[Feature], found: Profile, is_row_id: Array, notices: Notices
) -> None:
    """Warn if a column looks like a patient's id or the like, whose rows would be on both sides of a split.

    That is beyond doubt if the column is named or spelt like an id, and its rows share their label.
    """
    suspects = []
    advice = ""
    is_sure = False
    for j in np.flatnonzero(found.is_whole).tolist():
        feature = features[j]
        named = _GROUP_NAME.fullmatch(feature.name) is not None
        if not named and len(features) > MAX_COLUMNS_FOR_GROUPS and feature.levels is None:
            continue
        rows = np.flatnonzero(~np.isnan(X[:QUARTILE_ROWS, j]))
        values = X[rows, j]
        is_stem = bool(is_row_id[j] and feature.levels)
        if is_stem and all(re.fullmatch(r"[\d/.: -]+", level) for level in (feature.levels or [])[:20]):
            continue  # dates
        if is_stem:
            # `phon_S01_1`, `phon_S01_2`: a subject's id, then a serial number.
            stems = np.unique([re.sub(_SERIAL, r"\1", level) for level in feature.levels or []], return_inverse=True)[1]
            values = stems[values.astype(int)]
        n_groups = len(np.unique(values))
        repeats = 3 <= n_groups <= 0.95 * len(rows) if named else MIN_GROUPS <= n_groups <= 0.7 * len(rows)
        if repeats and (named or is_stem or _behaves_like_an_id(values, y[rows], feature.levels)):
            suspects.append(feature.name)
            is_sure = is_sure or ((named or is_stem) and n_groups >= 8 and _settles_label(values, y[rows]))
            if not advice:
                advice = f"`group: {feature.position if feature.name.startswith('column ') else feature.name}`"
                advice += f" and `group_pattern: '{_SERIAL}'`" if is_stem else ""
    notices.add(Code.REPEATING_ID, items=suspects, advice=advice, is_sure=is_sure)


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


def note_near_twins(name: str, levels: list[str], notices: Notices) -> None:
    """Warn of categories that look like one, spelt in two ways."""
    plain = {level: unicodedata.normalize("NFKC", level).casefold().rstrip(".") for level in levels}
    counts = Counter(plain.values())
    if twins := [repr(level) for level, spelling in plain.items() if counts[spelling] > 1]:
        notices.add_item(Code.NEAR_TWINS, [name, listed(twins)])


def screen_features(
    X: Array, features: list[Feature], notices: Notices, finds_ids: bool, y: Array | None
) -> tuple[Array, Array]:
    """Which features to keep, and which only identify a row. With the labels `y`, it also looks for repeating ids."""
    found = profile(X)
    is_id, may_be_id = find_row_ids(X, features, found)
    if y is not None:
        repeating_ids(X, y, features, found, is_id, notices)
    is_id &= finds_ids
    is_empty = found.n_missing == len(X)
    kept = ~is_empty & ~is_id
    for code, mask in ((Code.EMPTY_COLUMN, is_empty), (Code.ROW_ID, is_id), (Code.MAYBE_ID, may_be_id & finds_ids)):
        notices.add(code, items=[features[j].name for j in np.flatnonzero(mask)])
    for j in np.flatnonzero(kept & ~np.isnan(found.farthest)):
        if features[j].kind == "number":
            notices.add_item(Code.FAR_VALUE, [features[j].name, float(found.farthest[j])])
    for j in np.flatnonzero(kept & (2 * found.n_missing > len(X))):
        notices.add_item(Code.MOSTLY_EMPTY, [features[j].name, int(found.n_missing[j]), len(X)])
    if n_missing := int(found.n_missing[kept].sum()):
        notices.add(Code.FILLED, cells=n_missing, rows=int(np.isnan(X)[:, kept].any(axis=1).sum()))
    _screen_categories(features, kept, notices)
    return kept, is_id


def _screen_categories(features: list[Feature], kept: Array, notices: Notices) -> None:
    encoded = {}
    for feature, keep in zip(features, kept, strict=True):
        levels = feature.levels or []
        # Measurements with a unit, and dates.
        if len(levels) > 10 and all(re.match(r"[<>~+-]? ?\.?\d", level) for level in levels):
            notices.add_item(Code.NUMERIC_TEXT, [feature.name, levels[0][:60]])
        if levels and keep:
            note_near_twins(feature.name, levels, notices)
            encoded[feature.name] = len(levels)
    many = [[name, count] for name, count in encoded.items() if count > MAX_LEVELS]
    notices.add(Code.MANY_LEVELS, items=many, most=MAX_LEVELS)
    notices.add(Code.ONE_HOT, items=list(encoded), count=len(encoded))


def note_copies(X: Array, n_fixed_test: int, groups: Array | None, notices: Notices) -> None:
    """Warn if test rows will be copies of training rows."""
    if n_distinct(row_hashes(X[:, :4])) == len(X):
        return
    hashes = row_hashes(X)
    cure = "set `group`" if groups is None else "give them one `group`"
    if n_fixed_test:
        if count := int(np.isin(hashes[-n_fixed_test:], hashes[:-n_fixed_test]).sum()):
            notices.add(Code.TEST_COPIES, copies=count, rows=n_fixed_test, cure=cure)
        return
    within = len(X) if groups is None else n_distinct(hashes + groups.astype(np.uint64))
    count = within - n_distinct(hashes)
    if count >= max(3, 0.02 * len(X)):
        earlier = "an earlier row" if groups is None else "a row of another group"
        notices.add(Code.COPIES, copies=count, rows=len(X), earlier=earlier, cure=cure)


def is_id(name: str, text: Text) -> bool:
    """Whether a column that the user left out names the rows, and so belongs beside their predictions."""
    is_distinct = len(text.levels) == len(text.codes) and not any("." in level for level in text.levels[:20])
    return is_distinct or bool(_ID_NAME.fullmatch(name) or _GROUP_NAME.fullmatch(name))


def note_dropped_groups(dropped: dict[str, Text], notices: Notices) -> None:
    """Warn of a dropped id that repeats: leaving out a patient's id leaves the patient's rows as alike as they were."""
    for name, text in dropped.items():
        if _GROUP_NAME.fullmatch(name) and 3 <= len(text.levels) <= 0.7 * len(text.codes):
            notices.add_item(Code.DROPPED_GROUP, name)
