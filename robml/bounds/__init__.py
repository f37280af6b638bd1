"""Generalisation bounds as pure functions of numbers. docs/bounds.md maps them to the theorems.

Importing this package loads neither NumPy nor SciPy, because the command line builds its options from it.
"""

from collections.abc import Callable

from robml.bounds.holdout import (
    compression,
    holdout_group,
    holdout_knn,
    holdout_pair,
    holdout_robust,
    holdout_triplet,
    holdout_verification,
    progressive,
    shift,
    shift_cells,
)
from robml.bounds.rademacher import (
    complexity,
    complexity_empirical,
    complexity_triplet,
    dimension,
    excess_risk,
    sparse_rademacher,
    srm,
    srm_empirical,
    srm_excess_risk,
    two_layer,
)
from robml.bounds.record import Bound, Statement
from robml.bounds.robust import (
    log_cells_ball,
    log_cells_box,
    pseudo_robustness,
    pseudo_robustness_triplet,
    robustness,
    robustness_constants,
    robustness_triplet,
)
from robml.bounds.robust_extensions import robustness_local, robustness_logdet, robustness_worst_case
from robml.bounds.sample_size import sample_size
from robml.bounds.worst_case import classifier_lower_rate, classifier_rate, lower_bound, online_mistakes, simplex_risk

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
    "holdout_group": holdout_group,
    "holdout_verification": holdout_verification,
    "holdout_robust": holdout_robust,
    "progressive": progressive,
    "shift": shift,
    "shift_cells": shift_cells,
    "pseudo_robustness_triplet": pseudo_robustness_triplet,
    "robustness_worst_case": robustness_worst_case,
    "robustness_logdet": robustness_logdet,
    "robustness_local": robustness_local,
    "excess_risk": excess_risk,
    "srm_excess_risk": srm_excess_risk,
}
STATEMENTS: dict[str, Callable[..., Statement]] = {
    "lower_bound": lower_bound,
    "online_mistakes": online_mistakes,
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
