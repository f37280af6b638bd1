"""The label column: found, joined from a second file, checked, and turned into class codes or numbers."""

from dataclasses import replace

import numpy as np

from robml.datasets.cells import is_number, is_word, number, same_name
from robml.datasets.columns import ColumnReader
from robml.datasets.formats import read_raw
from robml.datasets.options import TableOptions
from robml.datasets.raw import RawTable, Request, Text
from robml.errors import InputError, listed
from robml.numerics import Array

SMALL_CLASS = 5
MAX_LABEL_COLUMNS = 200


def label_position(table: RawTable, options: TableOptions) -> int:
    """As stated; or else as the format declares; or else the last column that is not the group or the time."""
    if options.label is not None and options.labels is None:
        return table.position("label", options.label)
    if table.label is not None:
        return table.label
    is_bare_array = table.layout["format"] in ("npy", "npz", "array", "MATLAB") and not table.texts
    if is_bare_array and options.task != "regression" and (table.numbers[:99, -1] % 1 > 0).any():
        raise InputError("its last column is not classes; name the file of labels with `labels`, or set `label`")
    taken = {table.position(key, column) for key in ("group", "time") if (column := getattr(options, key)) is not None}
    return max(set(range(table.width - table.n_attached)) - taken, default=0)


def with_labels(table: RawTable, options: TableOptions) -> RawTable:
    """Attach the columns of the file `labels`: matched by id where both tables have one, or else by order."""
    assert options.labels is not None
    own = TableOptions(path=options.labels, frames=options.frames)
    request = Request(options=own, as_text=list(range(MAX_LABEL_COLUMNS)), least_width=1, raw_header=True)
    try:
        labels = read_raw(request)
        columns = [labels.text(j) for j in range(min(labels.width, MAX_LABEL_COLUMNS))]
        header = labels.header
        join = _shared_ids(table, columns) if len(columns) > 1 else None
        if join is not None:
            rows = join[1]
        elif len(labels) == len(table) + (
            header is None and is_word(columns[-1].levels[0]) and columns[-1].counts()[0] == 1
        ):
            rows = np.arange(len(labels) - len(table), len(labels))
        else:
            raise InputError(f"it has {len(labels)} rows, the table has {len(table)}, and no column of ids joins them")
        if header is None and 0 not in rows:
            header = [column.levels[0] for column in columns]
        labels = replace(labels, header=header)
        wanted = [j for j in range(labels.width - labels.n_attached) if join is None or j != join[0]]
        label = wanted[-1] if options.label is None else labels.position("label", options.label)
    except InputError as error:
        raise InputError(f"`labels`: {options.labels}: {error}") from None
    names = labels.names if header else [f"label {j}" if len(columns) > 1 else "label" for j in range(len(columns))]
    order = [j for j in range(len(columns)) if j != label and (join is None or j != join[0])] + [label]
    joined = table.attached({names[j]: columns[j].take(rows) for j in order})
    how = "order" if join is None else f"the ids in {table.names[join[2]]!r}"
    ignored = joined.ignored | (set() if join is None else {join[2]})
    return replace(joined, label=joined.width - 1, ignored=ignored, layout=table.layout | {"labels by": how})


def _shared_ids(table: RawTable, columns: list[Text]) -> tuple[int, Array, int] | None:
    """The column of ids among the labels, the row there for each of the table's, and the table's column."""
    for position in sorted({0, *table.texts}):
        ids = table.text(position)
        for j, column in enumerate(columns) if len(ids.levels) == len(table) else []:
            rows = {level: row for row, level in enumerate(column.strings())}
            absent = [level for level in ids.levels if level not in rows]
            if 2 * len(absent) >= len(table):
                continue
            if absent:
                raise InputError(f"it has no label for {listed(map(repr, absent))}")
            if repeated := [level for level, n in zip(column.levels, column.counts(), strict=True) if n > 1]:
                raise InputError(f"it lists {listed(map(repr, repeated))} more than once")
            return j, np.array([rows[level] for level in ids.levels]), position
    return None


def label_text(reader: ColumnReader, position: int) -> Text:
    """The label's cells, with every missing one empty."""
    text = reader.table.text(position)
    reader.refuse_errors(position, text)
    blanks = reader.blanks(position in reader.table.nominal)
    if all(map(is_number, set(text.levels) - blanks - {"."})):
        blanks |= {"."}  # as SAS and Stata write a missing number
    return text.mapped(
        lambda cell: "" if cell in blanks or (reader.sentinels and number(cell, ".") in reader.sentinels) else cell
    )


def class_codes(text: Text) -> tuple[Array, list[str]]:
    """Codes in order of first appearance, which ignores the classes' names, and each one's shortest spelling."""
    merged = text.mapped(same_name)
    spellings: dict[str, str] = {}
    for level in sorted(text.levels, key=len):
        spellings.setdefault(same_name(level), level)
    return merged.codes, [spellings[key] for key in merged.levels]


def check_classes(table: RawTable, position: int, codes: Array, classes: list[str], forced: bool) -> list[str]:
    """Refuse a label that is not classes, and return the warnings."""
    name = table.names[position]
    sizes = np.bincount(codes)
    if not forced and _looks_continuous(classes, sizes):
        most = min(20, len(table) / 3)
        few = (
            [j for j in range(table.width)[:200] if 2 <= len(table.take(slice(0, 2000)).text(j).levels) <= most]
            if table.width < 1000
            else []
        )
        hint = f" (column {listed((f'{j} ({table.names[j]!r})' for j in few), 5)} might be it)" if few else ""
        turn = (
            "; if samples are columns, set `transpose` and `labels`" if not few and len(table) > table.width > 5 else ""
        )
        raise InputError(
            f"the label column {name!r} looks continuous, not like classes: {len(classes)} values in {len(table)} "
            f"rows. Set `label`{hint}; for a numeric target set `task: regression`; if these are classes, name it "
            f"under `categorical`{turn}"
        )
    if len(classes) < 2:
        raise InputError(f"the label column {name!r} has a single class, {classes[0]!r}; check `label`")
    first = np.unique(codes, return_index=True)[1]
    small = [
        f"{classes[code]!r} ({sizes[code]} {'row' if sizes[code] == 1 else 'rows'}, from {table.place(first[code])})"
        for code in np.flatnonzero(sizes < SMALL_CLASS)
    ]
    warnings = (
        [f"in column {name!r}, a class this small is missing from parts of a split: {listed(small)}"] if small else []
    )
    values: dict[float, list[str]] = {}
    for level in classes:
        if (value := number(level, ".")) is not None and abs(value) < 1e15:
            values.setdefault(value, []).append(repr(level))
    if twins := [" and ".join(levels) for levels in values.values() if len(levels) > 1]:
        warnings.append(f"in {name!r}, {listed(twins)} are equal as numbers, and are kept apart as classes")
    return warnings


def _looks_continuous(classes: list[str], sizes: Array) -> bool:
    n = sizes.sum()
    if len(classes) > max(n / 2, 5):
        return True
    if not all(map(is_number, classes)):
        return False
    if any(not same_name(level).lstrip("-").isdecimal() for level in classes):
        return len(classes) > 10
    # Whole numbers may be many classes; a measurement leaves many values with a single row.
    return len(classes) > max(30, n / 5) and bool(np.mean(sizes == 1) > 0.2)
