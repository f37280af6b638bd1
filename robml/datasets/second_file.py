"""The file `test`: its rows are read by the first table's schema, and follow that table's."""

from dataclasses import replace

import numpy as np

from robml.datasets.dataset import Dataset
from robml.datasets.kinds.base import Feature
from robml.datasets.schema import UNKNOWN_CLASS, TableSchema, read_groups, read_weights
from robml.datasets.times import read_times
from robml.errors import InputError, listed
from robml.formats import UnusedKey, read_raw
from robml.formats.cells import loose_name
from robml.formats.options import TableOptions
from robml.formats.raw import RawTable
from robml.notices import Code
from robml.numerics import Array
from robml.numerics.row_info import RowInfo


def with_test_file(dataset: Dataset, first: RawTable, options: TableOptions) -> Dataset:
    schema = dataset.schema
    if options.labels is not None:
        raise InputError("`test` cannot be used with `labels`; put the labels into both tables")
    table = _read_test_table(schema, options)
    lacking: set[str] = set()
    X = schema.read_features(table, options, dataset.words, lacking)
    dataset.notices.add(Code.LACKING_COLUMN, items=sorted(lacking))
    y = _read_test_labels(schema, table, options)
    rows = np.flatnonzero(~np.isnan(y))
    if not rows.size:
        raise InputError(f"its label column {schema.label.name!r} is empty")
    if len(rows) < len(y):
        dataset.notices.add(Code.UNLABELLED_TEST, rows=len(y) - len(rows))
    return replace(
        dataset,
        X=np.concatenate([dataset.X, X[rows]]),
        y=np.concatenate([dataset.y, y[rows].astype(dataset.y.dtype)]),
        rows=np.concatenate([dataset.file_rows(np.arange(len(dataset.y))), rows]),
        n_fixed_test=len(rows),
        info=_joined_info(dataset, first, table.take(rows), options),
    )


def _read_test_table(schema: TableSchema, options: TableOptions) -> RawTable:
    """Read it with the first file's keys; or, if it is of another format, with only those that suit any."""
    keys = options.model_copy(update={"path": options.test})
    try:
        return read_raw(schema.request(keys))
    except UnusedKey:
        return read_raw(schema.request(TableOptions(path=keys.path, frames=keys.frames, decimal=keys.decimal)))


def _read_test_labels(schema: TableSchema, table: RawTable, options: TableOptions) -> Array:
    labels = schema.read_labels(table, options)
    if labels is None:
        raise InputError(f"it lacks the label column {schema.label.name!r}")
    y, text = labels
    if schema.label.levels and (y == UNKNOWN_CLASS).any():
        row = int(np.argmax(y == UNKNOWN_CLASS))
        raise InputError(
            f"{table.place(row)} has the class {text.levels[text.codes[row]]!r}, which no training row has; "
            f"the classes are {listed(map(repr, schema.label.levels))}"
        )
    return y


def _joined_info(dataset: Dataset, first: RawTable, table: RawTable, options: TableOptions) -> RowInfo:
    def position(key: str) -> int:
        place = first.position(key, getattr(options, key))
        found = dataset.schema.locate(table, [Feature(name=first.names[place], position=place)])[0]
        if found is None:
            raise InputError(f"it lacks the `{key}` column {first.names[place]!r}")
        return found

    info = dataset.info
    if options.group is not None:
        labelled = first.take(dataset.file_rows(np.arange(len(dataset.y))))
        earlier = read_groups(labelled, first.position("group", options.group), options)
        later = read_groups(table, position("group"), options)
        known = set(map(loose_name, earlier.levels))
        if shared := sorted(level for level in later.levels if loose_name(level) in known):
            raise InputError(f"a `group` must stay on one side, but both tables have {listed(map(repr, shared), 4)}")
        info = info._replace(groups=np.concatenate([earlier.codes, len(earlier.levels) + later.codes]))
    if info.times is not None:
        times = read_times(table, position("time"), options)
        if times.min() <= info.times.max():
            place = table.place(int(times.argmin()))
            raise InputError(f"with `time`, test rows must be later than all others; {place} is not")
        info = info._replace(times=np.concatenate([info.times, times]))
    if info.weights is not None:
        info = info._replace(weights=np.concatenate([info.weights, read_weights(table, position("weight"), options)]))
    return info
