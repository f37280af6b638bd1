"""From a user's table to a Dataset: the role of each column, its schema, and the test file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robml.datasets import screening
from robml.datasets.columns import ColumnReader, Feature
from robml.datasets.dataset import Dataset
from robml.datasets.formats import read_raw
from robml.datasets.labels import check_classes, class_codes, label_position, label_text, with_labels
from robml.datasets.options import TableOptions
from robml.datasets.raw import RawTable, Request, Text
from robml.datasets.schema import UNKNOWN_CLASS, TableSchema, read_groups
from robml.datasets.times import read_times
from robml.errors import InputError, listed
from robml.numerics import Array


class _Roles(NamedTuple):
    label: int | None
    group: int | None
    time: int | None


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put the file's name in front of an error's message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def table_name(options: TableOptions) -> str:
    return options.name or Path(options.path.removesuffix(".gz").removesuffix(".zip")).stem


def read_dataset(options: TableOptions, labelled: bool = True) -> Dataset:
    """Without `labelled`, as for the items of pairs, `label` names a column of ids and y is all zeros."""
    with naming(options.path):
        for key, needed in (("group_pattern", "group"), ("time_format", "time")):
            if getattr(options, key) is not None and getattr(options, needed) is None:
                raise InputError(f"`{key}` has no meaning without `{needed}`")
        spelt = [options.group, options.time, *options.categorical]
        spelt += [] if options.labels else [-1 if options.label is None else options.label]
        as_text = [column for column in spelt if column is not None]
        table = read_raw(Request(options=options, as_text=as_text, least_width=1 if options.labels else 2))
        if options.labels is not None:
            table = with_labels(table, options)
        roles = _roles(table, options, labelled)
        dataset, groups = _to_dataset(table, roles, options, labelled)
    if options.test is not None:
        with naming(f"`test`: {options.test}"):
            dataset = _with_test_file(dataset, groups, table, roles, options)
    if labelled:
        dataset.warnings.extend(screening.copies(dataset.X, dataset.n_fixed_test, dataset.groups))
    return dataset


def _roles(table: RawTable, options: TableOptions, labelled: bool) -> _Roles:
    roles = _Roles(
        label=label_position(table, options) if labelled or options.label is not None else None,
        group=None if options.group is None else table.position("group", options.group),
        time=None if options.time is None else table.position("time", options.time),
    )
    for key, position in roles._asdict().items():
        others = [other for other, place in roles._asdict().items() if place == position and other != key]
        if position is not None and others:
            raise InputError(f"column {table.names[position]!r} cannot be both `{key}` and `{others[0]}`")
    return roles


def _to_dataset(table: RawTable, roles: _Roles, options: TableOptions, labelled: bool) -> tuple[Dataset, Text | None]:
    notes = list(table.notes)
    warnings: list[str] = []
    rows = None
    forced = {table.position("categorical", column) for column in options.categorical}
    y = np.zeros(len(table), dtype=np.int64)
    label = Feature(name="", position=table.width)
    if labelled and roles.label is not None:
        table, rows = _labelled_rows(table, roles.label, options, warnings)
        label, y = _read_label(table, roles.label, options, roles.label in forced, warnings)
    reader = ColumnReader(table, options)
    positions = _feature_positions(table, roles, options)
    features = [
        reader.infer(j, j in forced) if j in table.texts or j in forced else Feature(name=table.names[j], position=j)
        for j in positions
    ]
    X = reader.matrix(features, list(positions))
    found = screening.profile(X)
    is_empty = found.n_missing == len(X)
    is_id, may_be_id = screening.find_row_ids(X, features, found)
    leaks, is_sure = (
        screening.repeating_ids(X, y, features, found, is_id) if roles.group is None and labelled else ([], False)
    )
    if options.features is not None or options.drop == []:
        is_id[:] = False
        may_be_id[:] = False
    kept = ~is_empty & ~is_id
    if not kept.any():
        raise InputError("no feature column is left; check `features` and `drop`")

    def named(mask: Array) -> list[str]:
        return [repr(features[j].name) for j in np.flatnonzero(mask)]

    notes += screening.summed(named(is_empty), "{} is left out, as it is empty")
    notes += screening.summed(
        named(is_id), "{} is left out, as it only identifies a row; list it under `features` to keep it"
    )
    notes += screening.summed(
        list(map(repr, reader.mixed)), "{} mixes numbers and codes, so it is text; to leave it out, use `drop`"
    )
    warnings += leaks + screening.feature_warnings(len(X), features, found, kept, may_be_id)
    warnings += screening.summed(
        list(map(repr, reader.maybe_thousands)),
        "in {}, 1.234 is read as a fraction; if it is thousands, set `decimal: ','`",
    )
    ids = {features[j].position for j in np.flatnonzero(is_id)} | table.ignored | {roles.group, roles.time}
    ids |= {j for j in _dropped(table, options) if screening.is_id(table.names[j], table.text(j))}
    if roles.group is None:
        warnings += screening.dropped_groups({table.names[j]: table.text(j) for j in _dropped(table, options)})
    ids = ids - {roles.label} if labelled else ids | {roles.label}
    schema = TableSchema(
        features=[feature for feature, keep in zip(features, kept, strict=True) if keep],
        label=label,
        ids=[Feature(name=table.names[j], position=j) for j in sorted(j for j in ids if j is not None)],
        named=any((table.header or [])[: table.width - table.n_attached]),
        width=table.width - table.n_attached,
        missing=options.missing,
        not_missing=options.not_missing,
    )
    X = X if kept.all() else X[:, kept]
    groups = None if roles.group is None else read_groups(table, roles.group, options)
    if groups is not None and len(groups.levels) == len(X):
        warnings.append(
            "no two rows share a `group`, so it changes nothing; `group_pattern` takes a part of each value"
        )
    dataset = Dataset(
        name=table_name(options),
        X=X,
        y=y,
        schema=schema,
        groups=None if groups is None else groups.codes,
        times=None if roles.time is None else read_times(table, roles.time, options.time_format),
        rows=rows,
        ids={feature.name: table.text(feature.position) for feature in schema.ids},
        layout=table.layout,
        notes=notes + _cleaning_notes(X, schema, int(found.n_missing[kept].sum())),
        warnings=warnings,
        doubt="a column looks like an id that repeats, and `group` is not set" if is_sure else "",
    )
    return dataset, groups


def _labelled_rows(
    table: RawTable, label: int, options: TableOptions, warnings: list[str]
) -> tuple[RawTable, Array | None]:
    text = label_text(ColumnReader(table, options), label)
    if "" not in text.levels:
        return table, None
    if len(text.levels) == 1:
        raise InputError(f"the label column {table.names[label]!r} is empty; check `label`")
    unlabelled = text.codes == text.levels.index("")
    kind, _ = table.place(0).split()
    places = [table.place(row).split()[1] for row in np.flatnonzero(unlabelled)]
    warnings.append(f"rows with no label are left out: {len(places)} ({kind} {listed(places)})")
    rows = np.flatnonzero(~unlabelled)
    return table.take(rows), rows


def _read_label(
    table: RawTable, position: int, options: TableOptions, forced: bool, warnings: list[str]
) -> tuple[Feature, Array]:
    reader = ColumnReader(table, options)
    name = table.names[position]
    if options.task == "regression":
        label = reader.infer(position, as_text=False, numbers_only=True)
        try:
            y = reader.matrix([label], [position])[:, 0].astype(np.float64)
        except InputError as error:
            raise InputError(f"`task: regression` needs a numeric label; {error}") from None
        if np.isnan(y).any():
            raise InputError(
                f"{table.place(int(np.argmax(np.isnan(y))))} has no number as its label; list it under `missing`"
            )
        if np.ptp(y) == 0:
            raise InputError(f"the label column {name!r} is constant; check `label`")
        return label, y
    y, classes = class_codes(table.text(position))
    warnings += check_classes(table, position, y, classes, forced)
    warnings += screening.summed(screening.near_twins(name, classes), "{} differ only in spelling, and are kept apart")
    return Feature(name=name, position=position, levels=classes, literal=position in table.nominal), y


def _dropped(table: RawTable, options: TableOptions) -> set[int]:
    return {table.position("drop", column) for column in options.drop or []}


def _feature_positions(table: RawTable, roles: _Roles, options: TableOptions) -> list[int]:
    dropped = _dropped(table, options)
    chosen = {table.position("features", column) for column in options.features or []}
    for key, position in roles._asdict().items():
        if position in chosen or (key == "label" and position in dropped):
            raise InputError(f"the {key} column {table.names[position]!r} cannot be under `features` or `drop`")
    candidates = set(range(table.width)) - table.ignored if options.features is None else chosen
    positions = sorted(candidates - dropped - set(roles))
    if not positions:
        raise InputError("no feature column is left; check `features` and `drop`")
    return positions


def _cleaning_notes(X: Array, schema: TableSchema, n_missing: int) -> list[str]:
    notes = []
    if n_missing:
        rows = int(np.isnan(X).any(axis=1).sum())
        notes.append(f"{n_missing} missing cells in {rows} rows are filled from each split's training rows")
    if text := [repr(feature.name) for feature in schema.features if feature.levels]:
        notes.append(f"{len(text)} text columns are one-hot encoded from each split's training rows: {listed(text, 5)}")
    return notes


def _with_test_file(
    dataset: Dataset, groups: Text | None, first: RawTable, roles: _Roles, options: TableOptions
) -> Dataset:
    """Append the rows of `test`, read by the first table's schema."""
    schema = dataset.schema
    if options.labels is not None:
        raise InputError("`test` cannot be used with `labels`; put the labels into both tables")
    table = _read_test_table(schema, options)
    X = schema.read_features(table, options)
    labels = schema.read_labels(table, options)
    if labels is None:
        raise InputError(f"it lacks the label column {schema.label.name!r}")
    y, text = labels
    if dataset.classes and (y == UNKNOWN_CLASS).any():
        row = int(np.argmax(y == UNKNOWN_CLASS))
        raise InputError(
            f"{table.place(row)} has the class {text.levels[text.codes[row]]!r}, which no training row has; "
            f"the classes are {listed(map(repr, dataset.classes))}"
        )
    rows = np.flatnonzero(~np.isnan(y))
    if not rows.size:
        raise InputError(f"its label column {schema.label.name!r} is empty")
    if len(rows) < len(y):
        dataset.warnings.append(f"test rows with no label are left out: {len(y) - len(rows)}")
    table = table.take(rows)

    def column(key: str, position: int) -> int:
        found = schema.locate(table, [Feature(name=first.names[position], position=position)])[0]
        if found is None:
            raise InputError(f"it lacks the `{key}` column {first.names[position]!r}")
        return found

    joined: dict[str, Array] = {}
    if groups is not None and roles.group is not None:
        later = read_groups(table, column("group", roles.group), options)
        if shared := sorted(set(groups.levels) & set(later.levels)):
            raise InputError(f"a `group` must stay on one side, but both tables have {listed(map(repr, shared), 4)}")
        joined["groups"] = np.concatenate([groups.codes, len(groups.levels) + later.codes])
    if dataset.times is not None and roles.time is not None:
        times = read_times(table, column("time", roles.time), options.time_format)
        if times.min() <= dataset.times.max():
            raise InputError(
                f"with `time`, test rows must be later than all others; {table.place(int(times.argmin()))} is not"
            )
        joined["times"] = np.concatenate([dataset.times, times])
    return replace(
        dataset,
        X=np.concatenate([dataset.X, X[rows]]),
        y=np.concatenate([dataset.y, y[rows].astype(dataset.y.dtype)]),
        rows=np.concatenate([dataset.file_rows(np.arange(len(dataset.y))), rows]),
        n_fixed_test=len(rows),
        groups=joined.get("groups"),
        times=joined.get("times"),
    )


def _read_test_table(schema: TableSchema, options: TableOptions) -> RawTable:
    """With the first file's keys; or, if it is of another format, with only those that suit any."""
    keys = options.model_copy(update={"path": options.test})
    try:
        return read_raw(schema.request(keys))
    except InputError as error:
        if "has no meaning" not in str(error):
            raise
    return read_raw(schema.request(TableOptions(path=keys.path, frames=keys.frames, decimal=keys.decimal)))
