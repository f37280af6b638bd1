"""Training data as learners see it: checked, in canonical order, centred and scaled."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from robml.errors import listed
from robml.numerics import Array
from robml.numerics.ordering import canonical_order
from robml.numerics.outliers import OUTLIER_RANGES, OutlierWarning, wild_columns

# Fourth powers of the values appear in the penalties, and must stay within floating point.
UNSCALED_LIMIT = 1e60


@dataclass(frozen=True)
class Sample:
    X: Array  # the used columns, centred and scaled
    labels: Array  # class numbers, rising
    ranks: Array  # equal for exact copies
    rows: Array  # where each row stood in the user's array
    class_codes: Array  # for each class number, its place in the sorted labels
    class_names: list[Any]
    columns: Array  # which of the user's columns are used
    mean: Array  # of the used columns
    scale: Array  # of the used columns


def read_rows(estimator: Any, X: Any) -> Array:
    """New rows for a fitted estimator, as finite float64."""
    _refuse_sparse(X)
    with np.errstate(over="ignore", invalid="ignore"):
        return validate_data(estimator, X, dtype=np.float64, reset=False)


def read_labelled(estimator: Any, X: Any, y: Any) -> tuple[Array, Array, Array]:
    """Training rows as finite float64, the sorted classes, and each row's place among them."""
    _refuse_sparse(X)
    if y is not None:
        _refuse_bad_labels(y)
    with np.errstate(over="ignore", invalid="ignore"):
        X, y = validate_data(estimator, X, y, skip_check_array=_is_clean(X, y), dtype=np.float64, ensure_min_samples=2)
    if y.dtype == object:
        y = np.array(y.tolist()) if not isinstance(y[0], str) else y
    if y.dtype.kind not in "iubU":
        check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class ({classes.tolist()[0]!r}); at least two classes are needed")
    if len(y) > 20 and len(classes) > 0.9 * len(y):
        raise ValueError(f"y looks continuous, not like classes: {len(classes)} values in {len(y)} rows")
    if not varying_columns(X).any():
        raise ValueError("all rows of X are identical, so no metric can tell the classes apart")
    return X, classes, codes


def varying_columns(X: Array) -> Array:
    """A column that moves only in its last digits is constant: scaling it up would amplify rounding."""
    low = X.min(axis=0)
    high = X.max(axis=0)
    return high / 2 - low / 2 > 2 * np.finfo(float).eps * np.maximum(np.abs(low), np.abs(high))


def column_scales(centred: Array) -> Array:
    """Standard deviations that neither overflow nor underflow; 1 for a column of zeros."""
    peak = np.abs(centred).max(axis=0)
    peak[peak == 0] = 1.0
    unit = centred / peak
    scale = peak * np.sqrt(np.einsum("ij,ij->j", unit, unit) / len(unit))
    return np.where(scale > 0, scale, 1.0)


def prepare(
    X: Array, classes: Array, codes: Array, standardize: bool, keep_constant: bool, names: Array | None
) -> Sample:
    varying = varying_columns(X)
    order = canonical_order(X[:, varying] if not varying.all() else X, codes)
    columns = np.arange(X.shape[1]) if keep_constant else np.flatnonzero(varying)
    used = X[order.rows] if len(columns) == X.shape[1] else np.ascontiguousarray(X[order.rows][:, columns])
    mean = (used / len(used)).sum(axis=0)
    used -= mean
    # With a large offset the first mean is off in its last digits, which would add a direction to the span.
    remainder = (used / len(used)).sum(axis=0)
    used -= remainder
    used[:, ~varying[columns]] = 0.0
    scale = column_scales(used)
    _warn_of_outliers(used, scale, columns, names)
    if standardize:
        used /= scale
    else:
        if not 1 / UNSCALED_LIMIT < scale[varying[columns]].max() < UNSCALED_LIMIT:
            raise ValueError("the values of X are too large or too small to square; use standardize=True")
        scale = np.ones(len(columns))
    class_names = classes[order.classes].tolist()
    return Sample(
        X=used,
        labels=order.labels,
        ranks=order.ranks,
        rows=order.rows,
        class_codes=order.classes,
        class_names=class_names,
        columns=columns,
        mean=mean + remainder,
        scale=scale,
    )


def _is_clean(X: Any, y: Any) -> bool:
    """Arrays that scikit-learn's checks would return untouched; those take a fifth of a small fit."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray or X.dtype != np.float64 or y.dtype.kind not in "iu":
        return False
    return X.ndim == 2 and y.shape == (len(X),) and len(X) >= 2 and X.size > 0 and bool(np.isfinite(X.sum()))


def _refuse_sparse(X: Any) -> None:
    if scipy.sparse.issparse(X):
        raise ValueError("sparse input is not supported; make it dense with X.toarray()")


def _refuse_bad_labels(y: Any) -> None:
    # NumPy would turn a NaN among a list of strings into the class "nan".
    labels = np.asarray(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if labels.dtype.kind not in "Of":
        return
    missing = np.flatnonzero(pd.isna(labels.ravel()))
    if missing.size:
        raise ValueError(f"y has a missing label (NaN or None) in row {listed(missing)}; drop those rows")
    if labels.dtype == object and len({isinstance(label, str) for label in labels.ravel()}) > 1:
        raise ValueError("y mixes text and numbers; give all labels one type")


def _warn_of_outliers(centred: Array, scale: Array, columns: Array, names: Array | None) -> None:
    # Quantiles are slow, so look only where a few values carry most of the variance.
    suspects = np.flatnonzero(np.abs(centred).mean(axis=0) < 0.68 * scale)
    wild = columns[suspects[wild_columns(centred[:, suspects])]] if suspects.size else suspects
    if wild.size:
        shown = wild if names is None else [f"{j} ({names[j]!r})" for j in wild]
        warnings.warn(
            f"column {listed(shown)} has values more than {OUTLIER_RANGES} interquartile ranges from the rest, "
            "which will dominate its scale; is one a code for a missing value, such as 9999?",
            OutlierWarning,
            stacklevel=4,
        )
