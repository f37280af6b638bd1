"""From a user's table to a Dataset: the role of each column, and its schema."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from robml.datasets import screening
from robml.datasets.columns import ColumnReader
from robml.datasets.dataset import Dataset
from robml.datasets.kinds.base import Feature
from robml.datasets.labels import label_position, label_text, read_label, with_labels
from robml.datasets.schema import TableSchema, read_groups
from robml.datasets.second_file import with_test_file
from robml.datasets.times import read_times
from robml.errors import InputError, naming
from robml.formats import read_raw
from robml.formats.options import TableOptions
from robml.formats.raw import RawTable, Request
from robml.notices import Code, Notice, Notices
from robml.numerics import Array
from robml.numerics.row_info import RowInfo


class Roles(NamedTuple):
    label: int | None
    group: int | None
    time: int | None


def table_name(options: TableOptions) -> str:
    return options.name or Path(options.path.removesuffix(".gz").removesuffix(".zip")).stem


def read_dataset(options: TableOptions, labelled: bool = True) -> Dataset:
    """Read a table. Without `labelled`, as for the items of pairs, `label` names a column of ids and y is all zeros."""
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
        dataset = _to_dataset(table, roles, options, labelled)
    if options.test is not None:
        with naming(f"`test`: {options.test}"):
            dataset = with_test_file(dataset, table, options)
    if labelled:
        screening.note_copies(dataset.X, dataset.n_fixed_test, dataset.info.groups, dataset.notices)
    return dataset


def _roles(table: RawTable, options: TableOptions, labelled: bool) -> Roles:
    roles = Roles(
        label=label_position(table, options) if labelled or options.label is not None else None,
        group=None if options.group is None else table.position("group", options.group),
        time=None if options.time is None else table.position("time", options.time),
    )
    for key, position in roles._asdict().items():
        others = [other for other, place in roles._asdict().items() if place == position and other != key]
        if position is not None and others:
            raise InputError(f"column {table.names[position]!r} cannot be both `{key}` and `{others[0]}`")
    return roles


def _to_dataset(table: RawTable, roles: Roles, options: TableOptions, labelled: bool) -> Dataset:
    notices = Notices(Notice(Code.LAYOUT, {"text": note}) for note in table.notes)
    stated = {table.position("categorical", column): "category" for column in options.categorical}
    rows = None
    if labelled and roles.label is not None:
        table, rows = _labelled_rows(table, roles.label, options, notices)
    reader = ColumnReader(table, options, notices)
    label = Feature(name="", position=table.width)
    y = np.zeros(len(table), dtype=np.int64)
    if labelled and roles.label is not None:
        label, y = read_label(reader, roles.label, roles.label in stated)

    positions = _feature_positions(table, roles, options)
    features = [reader.infer(j, stated.get(j)) for j in positions]
    X = reader.matrix(features, list(positions))
    finds_ids = options.features is None and options.drop != []
    kept, is_id = screening.screen_features(
        X, features, notices, finds_ids, y if labelled and roles.group is None else None
    )
    if not kept.any():
        raise InputError("no feature column is left; check `features` and `drop`")
    if roles.group is None:
        screening.note_dropped_groups({table.names[j]: table.text(j) for j in _dropped(table, options)}, notices)

    schema = TableSchema(
        features=[features[j] for j in np.flatnonzero(kept)],
        label=label,
        ids=_ids(table, roles, options, {positions[j] for j in np.flatnonzero(is_id)}, labelled),
        named=any((table.header or [])[: table.width - table.n_attached]),
        width=table.width - table.n_attached,
        missing=options.missing,
        not_missing=options.not_missing,
    )
    return Dataset(
        name=table_name(options),
        X=X if kept.all() else X[:, kept],
        y=y,
        schema=schema,
        info=_row_info(table, roles, options, notices),
        rows=rows,
        ids={feature.name: table.text(feature.position) for feature in schema.ids},
        layout=table.layout,
        notices=notices,
    )


def _ids(table: RawTable, roles: Roles, options: TableOptions, found: set[int], labelled: bool) -> list[Feature]:
    """The columns that are passed through to predictions. `found` are the features that only identify a row."""
    positions = found | table.ignored | set(roles)
    positions |= {j for j in _dropped(table, options) if screening.is_id(table.names[j], table.text(j))}
    if labelled:
        positions.discard(roles.label)
    return [Feature(name=table.names[j], position=j) for j in sorted(j for j in positions if j is not None)]


def _row_info(table: RawTable, roles: Roles, options: TableOptions, notices: Notices) -> RowInfo:
    info = RowInfo()
    if roles.group is not None:
        groups = read_groups(table, roles.group, options)
        if len(groups.levels) == len(table):
            notices.add(Code.SINGLE_ROW_GROUPS)
        info = info._replace(groups=groups.codes)
    if roles.time is not None:
        info = info._replace(times=read_times(table, roles.time, options.time_format))
    return info


def _labelled_rows(
    table: RawTable, label: int, options: TableOptions, notices: Notices
) -> tuple[RawTable, Array | None]:
    text = label_text(table, label, options)
    if "" not in text.levels:
        return table, None
    if len(text.levels) == 1:
        raise InputError(f"the label column {table.names[label]!r} is empty; check `label`")
    unlabelled = text.codes == text.levels.index("")
    kind, _ = table.place(0).split()
    places = [table.place(row).split()[1] for row in np.flatnonzero(unlabelled)]
    notices.add(Code.UNLABELLED, rows=len(places), unit=kind, items=places)
    rows = np.flatnonzero(~unlabelled)
    return table.take(rows), rows


def _dropped(table: RawTable, options: TableOptions) -> set[int]:
    return {table.position("drop", column) for column in options.drop or []}


def _feature_positions(table: RawTable, roles: Roles, options: TableOptions) -> list[int]:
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
