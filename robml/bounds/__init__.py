"""Generalisation bounds as pure functions of numbers. docs/bounds.md maps them to the theorems.

Importing this package loads neither NumPy nor SciPy, because the command line builds its options from it.
"""

from collections.abc import Callable

from robml.bounds.holdout import compression, holdout_knn, holdout_pair, holdout_triplet
from robml.bounds.rademacher import (
    complexity,
    complexity_empirical,
    complexity_triplet,
    dimension,
    sparse_rademacher,
    srm,
    srm_empirical,
    two_layer,
)
from robml.bounds.record import Bound, Statement
from robml.bounds.robust import (
    log_cells_ball,
    log_cells_box,
    pseudo_robustness,
    robustness,
    robustness_constants,
    robustness_triplet,
)
from robml.bounds.sample_size import sample_size
from robml.bounds.worst_case import classifier_lower_rate, classifier_rate, lower_bound, simplex_risk

BOUNDS: dict[str, Callable[..., Bound]] = {
    "robustness": robustness,
    "robustness_triplet": robustness_triplet,
    "pseudo_robustness": pseudo_robustness,
    "dimension": dimension,
    "complexity": complexity,
    "complexity_empirical": complexity_empirical,
    "complexity_triplet": complexity_triplet,
    "srm": srm,
    "srm_empirical": srm_empirical,
    "two_layer": two_layer,
    "sparse_rademacher": sparse_rademacher,
    "holdout_knn": holdout_knn,
    "holdout_pair": holdout_pair,
    "holdout_triplet": holdout_triplet,
    "compression": compression,
}
STATEMENTS: dict[str, Callable[..., Statement]] = {
    "lower_bound": lower_bound,
    "classifier_rate": classifier_rate,
    "classifier_lower_rate": classifier_lower_rate,
}

__all__ = [
    "Bound",
    "Statement",
    "log_cells_ball",
    "log_cells_box",
    "robustness_constants",
    "sample_size",
    "simplex_risk",
]
__all__ += [*BOUNDS, *STATEMENTS]
