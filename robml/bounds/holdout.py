"""Bounds from rows that the certified object does not depend on."""

import math

from robml.bounds.inputs import at_most, checked
from robml.bounds.record import Bound, log
from robml.bounds.tails import clopper_pearson, kl_limit, log_choose
from robml.errors import InputError

MAX_ROWS = 10**15
WEIGHT_BITS = 5


def _check_rows(rows: int, least: int) -> None:
    if not least <= rows <= MAX_ROWS:
        raise InputError(f"rows must be from {least} to {MAX_ROWS:.0e}; got {rows}")


@checked
def holdout_knn(*, rows: int, errors: int, classes: int = 2, candidates: int = 1, delta: float = 0.05) -> Bound:
    """Clopper and Pearson's limit: the error of k-NN, or of any classifier, from held-out rows."""
    _check_rows(rows, 1)
    at_most("errors", errors, rows, "rows")
    value = clopper_pearson(errors, rows, math.log(delta) - math.log(candidates))
    return Bound(
        name="holdout_knn",
        quantity="knn_error",
        empirical=errors / rows,
        log_gap=log(value - errors / rows),
        trivial=1 - 1 / classes,
    )


@checked
def holdout_pair(
    *, rows: int, empirical: float, loss_bound: float = 1.0, candidates: int = 1, delta: float = 0.05
) -> Bound:
    """Hoeffding's U-statistic bound, in its kl form: a bounded pair risk, from all pairs of held-out rows."""
    _check_rows(rows, 2)
    at_most("empirical", empirical, loss_bound, "loss_bound")
    value = loss_bound * kl_limit(empirical / loss_bound, (math.log(candidates) - math.log(delta)) / (rows // 2))
    return Bound(
        name="holdout_pair",
        quantity="clipped_pair_risk",
        empirical=empirical,
        log_gap=log(value - empirical),
        trivial=loss_bound,
    )


@checked
def holdout_triplet(
    *, rows: int, empirical: float, loss_bound: float = 1.0, candidates: int = 1, delta: float = 0.05
) -> Bound:
    """Hoeffding's U-statistic bound, in its kl form: a bounded triplet risk, from all triples of held-out rows."""
    _check_rows(rows, 3)
    # At most two of a triple's six orders are admissible.
    top = loss_bound / 3
    at_most("empirical", empirical, top, "a third of loss_bound")
    value = top * kl_limit(empirical / top, (math.log(candidates) - math.log(delta)) / (rows // 3))
    return Bound(
        name="holdout_triplet",
        quantity="clipped_triplet_risk",
        empirical=empirical,
        log_gap=log(value - empirical),
        trivial=loss_bound / 4,
    )


@checked
def compression(
    *, rows: int, features: int, columns: int, prototypes: int, errors: int, classes: int = 2, delta: float = 0.05
) -> Bound:
    """Sample compression, beyond the papers: the error of a PrototypeClassifier, from its training rows alone."""
    _check_rows(rows, 1)
    at_most("columns", columns, features, "features")
    at_most("prototypes", prototypes, rows, "rows")
    others = rows - prototypes
    at_most("errors", errors, others, "rows minus prototypes")
    description = (
        math.log(columns * (columns + 1) * prototypes * (prototypes + 1))
        + log_choose(features, columns)
        + log_choose(rows, prototypes)
        + WEIGHT_BITS * (columns - 1) * math.log(2)
    )
    empirical = errors / max(others, 1)
    value = clopper_pearson(errors, others, math.log(delta) - description)
    note = f"{columns} columns, {prototypes} prototypes, {description / math.log(2):.1f} bits"
    return Bound(
        name="compression",
        quantity="prototype_error",
        empirical=empirical,
        log_gap=log(value - empirical),
        trivial=1 - 1 / classes,
        note=note,
    )
