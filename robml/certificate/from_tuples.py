"""The certificate of a metric that was learnt from pairs, triplets or quadruplets."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from robml import bounds
from robml.certificate.rule import Finding
from robml.certificate.rules import RULES, bound_row
from robml.learners.inputs.tuple_input import KINDS, read_pair_labels, read_tuples
from robml.numerics import Array
from robml.numerics.ordering import row_keys
from robml.rows import BoundRow

NAME = "holdout_tuples"
WITHHELD = "it assumes i.i.d. rows with classes, and this metric was learnt from tuples that share items"


def disjoint_tuples(items: Array, seen: Array, rng: np.random.Generator) -> Array:
    """Places of tuples that share no item with each other, nor with `seen`. Labels and mistakes play no part."""
    taken = set(seen.tolist())
    chosen = []
    for place in rng.permutation(len(items)).tolist():
        members = items[place].tolist()
        if taken.isdisjoint(members):
            taken.update(members)
            chosen.append(place)
    return np.array(chosen, dtype=np.int64)


def holdout_tuples(
    items: Array, seen: Array, wrong: Array, same: Array | None, delta: float, rng: np.random.Generator
) -> BoundRow:
    """Clopper and Pearson's limit on held-out tuples.

    Those that share an item are not independent, so only one counts.
    """
    kind = KINDS[items.shape[1]]
    used = disjoint_tuples(items, seen, rng)
    quantity = "comparison_error" if same is None else "verification_error"
    if not used.size:
        reason = f"none of the {len(items)} test {kind} is free of the training items; hold out by item"
        bound = bounds.Bound(
            name=NAME, quantity=quantity, empirical=math.nan, log_gap=math.nan, trivial=0.5, unmet=reason
        )
        return bound_row(NAME, Finding(bound))
    bound = replace(
        bounds.holdout_knn(rows=len(used), errors=int(wrong[used].sum()), delta=delta),
        quantity=quantity,
        baseline=0.5 if same is None else float(min(same[used].mean(), 1 - same[used].mean())),
        note=f"{len(used)} of the {len(items)} held-out {kind}, which share no item",
    )
    return bound_row(NAME, Finding(bound, float(wrong.mean())))


def certify_tuples(
    estimator: Any, tuples: Any, test: Any, y_test: Any, delta: float, rng: np.random.Generator
) -> list[BoundRow]:
    """Items with equal values count as one."""
    nothing = bounds.Bound(name="", quantity="", empirical=math.nan, log_gap=math.nan, trivial=math.nan, unmet=WITHHELD)
    withheld = [bound_row(name, Finding(nothing)) for name in RULES]
    if test is None:
        return [
            bound_row(NAME, Finding(replace(nothing, unmet=f"it needs held-out {KINDS[estimator.size]}"))),
            *withheld,
        ]
    trained = read_tuples(tuples, estimator.size, estimator.preprocessor)[0]
    items, places = read_tuples(test, estimator.size, estimator.preprocessor)
    # In single precision, as a long list of items is kept in that.
    keys = np.concatenate([row_keys(rows.astype(np.float32)) for rows in (trained, items)])
    numbers = np.unique(keys, return_inverse=True)[1]
    same = read_pair_labels(y_test, len(places))[1] if estimator.size == 2 else None
    wrong = (estimator.predict(test) == 1) != (True if same is None else same)
    return [
        holdout_tuples(numbers[len(trained) :][places], numbers[: len(trained)], wrong, same, delta, rng),
        *withheld,
    ]
