"""One typed row for each table of a results folder. Its fields are the table's columns, in order."""

import math
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass(frozen=True, kw_only=True)
class TrialRow:
    """results.csv. Each of `scores` is a column of its own, such as `test_auc`."""

    status: str = "ok"
    test_error: float = math.nan
    validation_error: float = math.nan
    train_error: float = math.nan
    scores: dict[str, float] = field(default_factory=dict)
    params: str = ""
    complexity: float = math.nan
    rank: int | None = None
    converged: bool | None = None  # None if the estimator does not say
    fit_seconds: float = math.nan
    reason: str = ""
    warnings: str = ""
    details: str = ""


@dataclass(frozen=True, kw_only=True)
class BoundRow:
    """bounds.csv, and `robml.certify`."""

    bound: str
    quantity: str
    empirical: float
    test: float
    value: float
    log10_value: float
    trivial: float
    status: str
    euclidean_test: float
    note: str
    baseline: float
    lower: float
    # For a vacuous bound: the rows that would make it informative. Infinite if none would; past 10³⁰⁰, see the second.
    rows_needed: float = math.nan
    log10_rows_needed: float = math.nan


@dataclass(frozen=True, kw_only=True)
class MatrixRow:
    row: int
    column: int
    value: float


@dataclass(frozen=True, kw_only=True)
class PredictionRow:
    row: int
    label: Any
    prediction: Any


@dataclass(frozen=True, kw_only=True)
class ResampleRow:
    """The first score on each bootstrap sample of the test rows, separated by spaces."""

    values: str


@dataclass(frozen=True, kw_only=True)
class ColumnRow:
    column: str
    frequency: float
    weight: float


def columns_of(row_type: type, scores: list[str] | None = None) -> list[str]:
    return [name for part in fields(row_type) for name in ((scores or []) if part.name == "scores" else [part.name])]


def as_columns(row: Any) -> dict[str, Any]:
    values = dict(vars(row))
    return values | values.pop("scores", {})


def text_columns() -> set[str]:
    return {part.name for row_type in (TrialRow, BoundRow) for part in fields(row_type) if part.type is str}
