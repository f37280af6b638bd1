"""What a user should know about the features: ids, leaks, far values. Each kind of finding is one line."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from robml.datasets.columns import Feature
from robml.datasets.raw import Text
from robml.errors import brief, listed
from robml.numerics import Array
from robml.numerics.outliers import OUTLIER_RANGES

MIN_ROWS_FOR_IDS = 10
MIN_GROUPS = 5
MAX_LEVELS = 100  # that are encoded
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
    """For each column of a table."""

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
    ordered = np.sort(X[:: -(-n // QUARTILE_ROWS)], axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    low = ordered[last // 4, np.arange(p)]
    high = ordered[last - last // 4, np.arange(p)]
    least = np.fmin.reduce(X, axis=0)
    most = np.fmax.reduce(X, axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        wild = (last >= 9) & (high > low) & (np.maximum(most - high, low - least) / OUTLIER_RANGES > high - low)
        farthest = np.where(wild, np.where(most - high > low - least, most, least), np.nan)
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
    X: Array, y: Array, features: list[Feature], found: Profile, is_row_id: Array
) -> tuple[list[str], bool]:
    """A warning if a column looks like a patient's id or the like, whose rows would be on both sides of a split.

    Also whether that is beyond doubt: the column is named or spelt like an id, and its rows share their label.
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
            suspects.append(repr(feature.name))
            is_sure = is_sure or ((named or is_stem) and n_groups >= 8 and _settles_label(values, y[rows]))
            if not advice:
                advice = f"`group: {feature.position if feature.name.startswith('column ') else feature.name}`"
                advice += f" and `group_pattern: '{_SERIAL}'`" if is_stem else ""
    if not suspects:
        return [], False
    warning = (
        f"{listed(suspects, 4)} looks like an id that repeats. If rows that share it come from one patient, user or "
        f"the like, the scores will be too good and the certificates void; set {advice}"
    )
    return [warning], is_sure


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


def near_twins(name: str, levels: list[str]) -> list[str]:
    """Categories that look like one, spelt in two ways."""
    plain = {level: unicodedata.normalize("NFKC", level).casefold().rstrip(".") for level in levels}
    counts = Counter(plain.values())
    twins = [repr(level) for level, spelling in plain.items() if counts[spelling] > 1]
    return [f"in {name!r}, {listed(twins)}"] if twins else []


def summed(findings: list[str], text: str, most: int = 4) -> list[str]:
    """One line for all findings of a kind; `text` has a {} for them."""
    if not findings:
        return []
    rest = f" (and {len(findings) - most} more columns)" if len(findings) > most else ""
    return [text.replace("{}", "; ".join(findings[:most]) + rest)]


def feature_warnings(n_rows: int, features: list[Feature], found: Profile, kept: Array, may_be_id: Array) -> list[str]:
    def names(mask: Array) -> list[tuple[int, str]]:
        return [(j, repr(features[j].name)) for j in np.flatnonzero(mask).tolist()]

    texts = [(j, feature.name, feature.levels) for j, feature in enumerate(features) if feature.levels]
    is_number = np.array([feature.levels is None for feature in features])
    # Measurements with a unit, and dates.
    numeric_text = [
        f"{name!r} is read as text, so values such as {brief(levels[0])}"
        for _, name, levels in texts
        if len(levels) > 10 and all(re.match(r"[<>~+-]? ?\.?\d", level) for level in levels)
    ]
    far = [f"{name} has {found.farthest[j]:.10g}" for j, name in names(kept & is_number & ~np.isnan(found.farthest))]
    sparse = [
        f"{name} is mostly empty: {found.n_missing[j]} of {n_rows} cells are missing"
        for j, name in names(kept & (2 * found.n_missing > n_rows))
    ]
    many = [
        f"{name!r} has {len(levels)} categories" for j, name, levels in texts if kept[j] and len(levels) > MAX_LEVELS
    ]
    twins = [twin for j, name, levels in texts if kept[j] for twin in near_twins(name, levels)]
    return [
        *summed(numeric_text, "{} lose their order and size"),
        *summed(
            [name for _, name in names(kept & may_be_id)],
            "{} may be an id: it holds whole numbers that seldom repeat. If so, list it under `drop`",
        ),
        *summed(twins, "{} differ only in spelling, and are kept apart"),
        *summed(far, "{}, far from its other values; if it is a code, list it under `missing`"),
        *summed(sparse, "{}"),
        *summed(many, f"{{}}; only the {MAX_LEVELS} commonest are encoded"),
    ]


def _row_hashes(X: Array) -> Array:
    """For each row, a number that only its copies share, but for a chance collision of 64 bits."""
    odd = np.random.default_rng(0).integers(1, 2**63, X.shape[1], dtype=np.uint64) * np.uint64(2) + np.uint64(1)
    hashes = np.empty(len(X), dtype=np.uint64)
    step = max(1, (1 << 16) // X.shape[1])
    for start in range(0, len(X), step):
        block = np.add(X[start : start + step], 0.0, dtype=np.float64)  # −0 becomes 0
        block[np.isnan(block)] = np.nan
        bits = block.view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= odd
        bits ^= bits >> np.uint64(29)
        hashes[start : start + step] = bits.sum(axis=1)
    return hashes


def _n_distinct(values: Array) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def copies(X: Array, n_fixed_test: int, groups: Array | None) -> list[str]:
    """A warning if test rows will be copies of training rows."""
    if _n_distinct(_row_hashes(X[:, :4])) == len(X):
        return []
    hashes = _row_hashes(X)
    if n_fixed_test:
        count = int(np.isin(hashes[-n_fixed_test:], hashes[:-n_fixed_test]).sum())
        text = f"{count} of the {n_fixed_test} test rows are copies of training rows"
    else:
        within = len(X) if groups is None else _n_distinct(hashes + groups.astype(np.uint64))
        count = within - _n_distinct(hashes)
        count = count if count >= max(3, 0.02 * len(X)) else 0
        earlier = "an earlier row" if groups is None else "a row of another group"
        text = f"{count} of the {len(X)} rows repeat {earlier}, so test rows will be copies of training rows"
    if not count:
        return []
    cure = "set `group`" if groups is None else "give them one `group`"
    return [f"{text}. Unless such repeats occur in use too, the scores will be too good; remove them, or {cure}"]


def is_id(name: str, text: Text) -> bool:
    """Whether a column that the user left out names the rows, and so belongs beside their predictions."""
    is_distinct = len(text.levels) == len(text.codes) and not any("." in level for level in text.levels[:20])
    return is_distinct or bool(_ID_NAME.fullmatch(name) or _GROUP_NAME.fullmatch(name))


def dropped_groups(dropped: dict[str, Text]) -> list[str]:
    """Leaving out a patient's id leaves the patient's rows as alike as they were."""
    repeating = [
        repr(name)
        for name, text in dropped.items()
        if _GROUP_NAME.fullmatch(name) and 3 <= len(text.levels) <= 0.7 * len(text.codes)
    ]
    return summed(repeating, "{} is dropped, but looks like an id that repeats; to keep its rows together, set `group`")
