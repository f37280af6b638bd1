"""Every bound, applied to one fit. Adding a bound takes a line here."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from robml.bounds import Bound
from robml.certificate import holdout, rademacher, robust
from robml.certificate.evidence import Evidence, Finding, NotApplicable, Unmet
from robml.errors import InputError

RULES: dict[str, Callable[[Evidence], Finding]] = {
    "robustness": robust.robustness,
    "robustness_triplet": robust.robustness_triplet,
    "pseudo_robustness": robust.pseudo_robustness,
    "dimension": rademacher.dimension,
    "complexity": rademacher.complexity,
    "complexity_empirical": rademacher.complexity_empirical,
    "complexity_triplet": rademacher.complexity_triplet,
    "srm": rademacher.srm,
    "srm_empirical": rademacher.srm_empirical,
    "two_layer": rademacher.two_layer,
    "sparse_rademacher": rademacher.sparse_rademacher,
    "holdout_knn": holdout.holdout_knn,
    "holdout_pair": holdout.holdout_pair,
    "holdout_triplet": holdout.holdout_triplet,
    "compression": holdout.compression,
}


def bound_rows(evidence: Evidence, keep_inapplicable: bool = False) -> list[dict[str, Any]]:
    """One row for each bound, in the columns of bounds.csv."""
    rows = []
    for name, rule in RULES.items():
        try:
            finding = rule(evidence)
        except (NotApplicable, Unmet) as reason:
            if isinstance(reason, NotApplicable) and not keep_inapplicable:
                continue
            finding = _without_value(name, str(reason))
        except (InputError, OverflowError) as reason:
            finding = _without_value(name, f"an input is beyond floating point: {reason}")
        flaw = evidence.holdout_flaw if name.startswith("holdout") else evidence.training_flaw
        bound = replace(finding.bound, unmet=finding.bound.unmet or flaw)
        rows.append(
            {
                "bound": name,
                "quantity": bound.quantity,
                "empirical": float(bound.empirical),
                "test": float(finding.test),
                "value": float(bound.value),
                "log10_value": float(bound.log10_value),
                "trivial": float(bound.trivial),
                "status": bound.status,
                "euclidean_test": float(finding.euclidean),
                "note": bound.unmet or bound.note,
            }
        )
    return rows


def _without_value(name: str, reason: str) -> Finding:
    return Finding(Bound(name=name, quantity="", empirical=math.nan, log_gap=math.nan, trivial=math.nan, unmet=reason))
