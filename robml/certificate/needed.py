"""How many rows would make a vacuous bound informative, at the fit's own radius, norm and training loss.

Each function returns one from a target value to the natural logarithm of those rows, which may be beyond a float.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from robml.bounds.record import LN10, Bound, log
from robml.bounds.tails import kl

LogRows = Callable[[float], float]
# So many rows that only the cells' own variation ε is left of a robustness gap.
ENDLESS = 1 << (1 << 21)


def by_root(bound: Bound, rows: int) -> LogRows:
    """For a gap that falls as 1/√rows."""
    return lambda target: math.log(rows) + 2 * (bound.log_gap - math.log(target - bound.empirical))


def by_entropy(bound: Bound, members: int, delta: float) -> LogRows:
    """For a hold-out bound: m·kl(empirical ‖ target) = ln(1/δ), with so many rows in each of the m terms."""
    return lambda target: math.log(members * -math.log(delta) / kl(bound.empirical, target))


def by_budget(bound: Bound, rows: int) -> LogRows | None:
    """For a limit of about kl⁺(empirical, budget/rows), whose budget stays as it is."""
    if bound.value >= 1:
        return None
    return lambda target: math.log(rows * kl(bound.empirical, bound.value) / kl(bound.empirical, target))


def by_cells(formula: Callable[..., Bound], empirical: float, **inputs: Any) -> LogRows:
    """For a gap of ε(γ) + c(γ)/√rows, with cells that are just small enough.

    c grows as γ^(−D/2), so the least rows leave ε the share D/(D + 2) of the gap.
    """
    features = inputs["features"]
    radius = inputs["radius"]

    def log_variation(gamma: float) -> float:
        return formula(**inputs | {"rows": ENDLESS, "gamma": gamma}).log_gap

    def log_rows(target: float) -> float:
        gap = target - empirical
        wanted = math.log(gap * features / (features + 2))
        # For small cells ε is a power of γ, and so at most that power for large ones.
        small = 1e-9 * radius
        at_small = log_variation(small)
        power = (at_small - log_variation(small / math.e)) or 1.0
        gamma = small * math.exp(np.clip((wanted - at_small) / power, -600, math.log(2e9)))
        log_capacity = formula(**inputs | {"rows": 1, "gamma": gamma}).log_gap
        return 2 * (log_capacity - log(gap * 2 / (features + 2)))

    return log_rows


def log10_rows(bound: Bound, needed: LogRows | None) -> float:
    """NaN unless the bound is vacuous; infinite if its empirical term alone is no better than a constant answer."""
    if bound.status != "vacuous" or math.isinf(bound.log_gap):
        return math.nan
    target = float(np.nanmin([bound.trivial, bound.baseline]))
    if bound.empirical >= target * (1 - 1e-6):
        return math.inf
    return math.nan if needed is None else needed(target) / LN10
