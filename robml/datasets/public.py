"""`robml.read_table`: the reader of the command line, for Python."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robml.datasets.dataset import Dataset
from robml.datasets.keys import open_table
from robml.datasets.schema import TableSchema
from robml.numerics import Array
from robml.numerics.row_info import take


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table as robml reads it. Rows are indexed by their place in the file, from 0.

    Parameters
    ----------
    X : DataFrame of shape (n_rows, n_features)
        The features before encoding: numbers, or categories. NaN where missing.
    y : Series of shape (n_rows,)
        The labels as they were spelt (integers if all are), or a numeric target.
    groups, times : ndarray of shape (n_rows,) or None
        Each row's group, numbered from 0, and its time, as a number that sorts.
    test : Table or None
        The rows of the `test` file.
    schema : TableSchema
        How each column was read.
    notes, warnings : list of str
        What `robml inspect` would say.

    Examples
    --------
    >>> import robml
    >>> robml.read_table("iris").X.shape
    (150, 4)
    """

    X: pd.DataFrame
    y: pd.Series
    groups: Array | None
    times: Array | None
    test: "Table | None"
    schema: TableSchema
    notes: list[str]
    warnings: list[str]


def read_table(path: Any, **table_keys: Any) -> Table:
    """Read a table in any format that robml knows, by the rules of `robml inspect`.

    Parameters
    ----------
    path : str, Path or DataFrame
        A file, the name of a shipped table, or a table in memory.
    **table_keys
        The keys of a config's `dataset`, such as `label`, `group` or `drop`.

    Returns
    -------
    Table
        With `X` and `y`. Its warnings are also issued as UserWarning.

    Raises
    ------
    InputError
        If the table cannot be used. The message names the cause.

    Examples
    --------
    >>> import robml
    >>> table = robml.read_table("wine")
    >>> table.X.shape, table.y.nunique()
    ((178, 13), 3)
    """
    dataset = open_table({"path": path, **table_keys})
    for warning in dataset.notices.warnings:
        warnings.warn(warning, stacklevel=2)
    n_first = len(dataset.y) - dataset.n_fixed_test
    test = _part(dataset, slice(n_first, None), None) if dataset.n_fixed_test else None
    return _part(dataset, slice(n_first), test)


def _part(dataset: Dataset, rows: slice, test: Table | None) -> Table:
    schema = dataset.schema
    index = pd.RangeIndex(len(dataset.y))[rows] if dataset.rows is None else pd.Index(dataset.rows[rows])
    values = dataset.X[rows]
    shared = not values.flags.writeable or dataset.layout.format == "array"
    X = pd.DataFrame(values, index=index, columns=schema.columns, copy=shared)
    for feature in schema.features:
        if feature.kind == "category":
            X[feature.name] = pd.Categorical.from_codes(X[feature.name].fillna(-1).astype(np.int64), feature.levels)
        elif feature.kind == "text":
            X[feature.name] = X[feature.name].map(dataset.words)
        elif feature.kind == "date":
            X[feature.name] = pd.to_datetime(X[feature.name], unit="s")
        elif feature.kind == "duration":
            X[feature.name] = pd.to_timedelta(X[feature.name], unit="s")
    y = schema.class_values()[dataset.y[rows]] if dataset.classes else dataset.y[rows]
    return Table(
        X=X,
        y=pd.Series(y, index=index, name=schema.label.name),
        groups=take(dataset.info.groups, rows),
        times=take(dataset.info.times, rows),
        test=test,
        schema=schema,
        notes=dataset.notices.notes,
        warnings=dataset.notices.warnings,
    )
