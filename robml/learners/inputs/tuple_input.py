"""Tuples as users give them, by metric-learn's conventions, turned into distinct items and their indices."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils.validation import check_array

from robml.errors import brief, listed
from robml.numerics import Array
from robml.numerics.ordering import row_keys

KINDS = {2: "pairs", 3: "triplets", 4: "quadruplets"}
# Beyond this many entries, items are kept in single precision, and copies among them are not looked for.
LARGE_ENTRIES = 4_000_000


def fetch(preprocessor: Any, indices: Array) -> Array:
    """The rows that these indices name: positions in an array, or whatever a function takes."""
    if callable(preprocessor):
        try:
            rows = preprocessor(indices)
        except (LookupError, TypeError) as error:
            raise ValueError(f"the preprocessor cannot find an item: {type(error).__name__}: {error}") from None
    else:
        if scipy.sparse.issparse(preprocessor):
            raise ValueError("a sparse preprocessor is not supported; make it dense with X.toarray()")
        table = np.asarray(preprocessor)
        if indices.dtype.kind not in "iu":
            labels = getattr(preprocessor, "index", None)
            places = labels.get_indexer(indices) if isinstance(labels, pd.Index) and indices.dtype.kind != "f" else None
            if places is None:
                raise ValueError(
                    f"indices into the preprocessor must be whole numbers; got {brief(indices.tolist()[0])}"
                )
        else:
            places = indices
        if (absent := (places < 0) | (places >= len(table))).any():
            raise ValueError(f"the index {listed(indices[absent])} is not among the preprocessor's {len(table)} rows")
        rows = np.empty(
            (len(places), *table.shape[1:]), np.float32 if len(places) * table[0].size > LARGE_ENTRIES else np.float64
        )
        for start in range(0, len(places), 10_000):
            rows[start : start + 10_000] = table[places[start : start + 10_000]]
    rows = check_array(
        rows, dtype=[np.float64, np.float32], input_name="the preprocessor's output", copy=callable(preprocessor)
    )
    if len(rows) != len(indices):
        raise ValueError(f"the preprocessor returned {len(rows)} rows for {len(indices)} indices")
    return rows


def read_tuples(tuples: Any, size: int, preprocessor: Any, distinct: bool = False) -> tuple[Array, Array]:
    """A new array of items, and for each tuple their places in it. With `distinct`, each item once, sorted."""
    kind = KINDS[size]
    array = np.asarray(tuples)
    if array.ndim not in (2, 3) or array.shape[1] != size or not len(array):
        other = KINDS.get(array.shape[1]) if array.ndim == 3 or (array.ndim == 2 and preprocessor is not None) else None
        advice = (
            f"for {other}, use From{other.title()}"
            if other and other != kind
            else "for rows with classes, use a learner such as AutoMetric"
        )
        raise ValueError(
            f"{kind} must have the shape (n, {size}, n_features), or (n, {size}) as indices into a preprocessor; "
            f"got {array.shape}; {advice}"
        )
    if array.ndim == 2:
        if preprocessor is None:
            raise ValueError(
                f"{kind} of the shape {array.shape} are indices, and need a preprocessor: the array of items"
            )
        indices, places = np.unique(array, return_inverse=True)
        items = fetch(preprocessor, indices)
    else:
        items = check_array(array.reshape(-1, array.shape[2]), dtype=np.float64, input_name=kind, copy=True)
        places = np.arange(len(items))
    if distinct and items.size <= LARGE_ENTRIES:
        _, first, inverse = np.unique(row_keys(items), return_index=True, return_inverse=True)
        items = items[first].astype(np.float64)
        places = inverse[places]
    return items, places.reshape(-1, size)


def read_pair_labels(y: Any, n_pairs: int) -> tuple[Array, Array]:
    """The two labels as they were given, different first; and for each pair, whether it is the same."""
    labels = np.asarray(y)
    if y is None or labels.shape != (n_pairs,):
        raise ValueError(
            f"y must hold one label for each of the {n_pairs} pairs: +1 for the same, and -1 for different"
        )
    found = set(labels.tolist())
    if not (found <= {-1, 1} or found <= {0, 1}):
        raise ValueError(
            f"y must hold +1 and -1, 1 and 0, or True and False; got {listed(sorted(map(repr, found)))}. "
            "If these are the classes of rows, use a learner such as AutoMetric"
        )
    if len(found) < 2:
        raise ValueError(f"all pairs are {'the same' if 1 in found else 'different'}, and both kinds are needed")
    return np.unique(labels), labels == 1


def warn_of_contradictions(places: Array, same: Array | None) -> None:
    """Warn of tuples that contradict each other. They are kept, as a noisy label is."""
    size = places.max() + 1

    def edge(first: int, second: int) -> Array:
        return np.minimum(places[:, first], places[:, second]) * size + np.maximum(places[:, first], places[:, second])

    if same is not None:
        edges = edge(0, 1)
        count = np.isin(np.unique(edges[same]), edges[~same]).sum() + np.sum((places[:, 0] == places[:, 1]) & ~same)
        text = "pairs are marked both the same and different, or different though their items are equal"
    else:
        near, far = np.unique([edge(0, 1), edge(0, 2) if places.shape[1] == 3 else edge(2, 3)], return_inverse=True)[
            1
        ].reshape(2, -1)
        count = np.isin(near * 2 * len(near) + far, far * 2 * len(near) + near).sum()
        text = f"{KINDS[places.shape[1]]} compare the same two distances in both directions"
    if count:
        warnings.warn(
            f"{count} {text}; these contradictory {KINDS[places.shape[1]]} are kept, and may cancel", stacklevel=4
        )
