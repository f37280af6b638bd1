"""Bounds under domain shift. Each rests on an assumption that unlabelled rows cannot check, which its note states.

References
----------
Y. Mansour and M. Schain. Robust domain adaptation. Annals of Mathematics and Artificial Intelligence 71, 2014.
"""

import math

from robml.bounds.inputs import at_most, checked
from robml.bounds.record import Bound, exp, log
from robml.bounds.robust import log_deviation


@checked
def shift(
    *,
    certificate: float,
    density_ratio: float = 1.0,
    label_shift: float = 0.0,
    loss_bound: float | None = None,
    classes: int = 2,
) -> Bound:
    """Derived here: a certificate V on the source, carried over to a shifted target.

    Give `loss_bound` if V is a pair risk.
    error ≤ λ + (1 − λ)·min(1, W·V), and pair risk ≤ (1 − (1 − λ)²)·B + (1 − λ)²·min(B, W²·V), at the δ of V.

    References
    ----------
    Y. Mansour and M. Schain. Robust domain adaptation. Annals of Mathematics and Artificial Intelligence 71, 2014.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.shift(certificate=0.15, density_ratio=1.2, label_shift=0.1).value, 4)
    0.262
    """
    members = 1 if loss_bound is None else 2
    top = loss_bound or 1.0
    at_most("certificate", certificate, top, "the largest loss")
    kept = (1 - label_shift) ** members
    value = (1 - kept) * top + kept * min(top, exp(members * math.log(density_ratio)) * certificate)
    return Bound(
        name="shift",
        quantity="target_error" if loss_bound is None else "target_pair_risk",
        empirical=certificate,
        log_gap=log(value - certificate),
        trivial=loss_bound or 1 - 1 / classes,
        note=(
            f"assumes, unchecked, that no input is over {density_ratio:g} times as likely in the target, "
            f"and that given the input each label keeps {1 - label_shift:g} of its chance"
        ),
    )


@checked
def shift_cells(
    *,
    rows: int,
    target_rows: int,
    cells: int,
    loss_bound: float,
    variation: float,
    label_shift: float = 0.0,
    classes: int = 2,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Theorem 1 under shift: the target's pair risk, from source rows weighted by the target's share of their cell.

    gap = ε + B·(1 − (1 − η)²), with η = min(1, λ + T(n′, J, δ/2)/2 + min(1, T(n, C, δ/2J)/2)). J is `cells`, and
    n is `rows`: the fewest source rows in any cell that a target row falls in.

    References
    ----------
    Y. Mansour and M. Schain. Robust domain adaptation. Annals of Mathematics and Artificial Intelligence 71, 2014.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.shift_cells(rows=250_000, target_rows=10**6, cells=4, loss_bound=1, variation=0).gap, 4)
    0.0108
    """
    in_target = exp(log_deviation(target_rows, math.log(cells), delta, 2)) / 2
    in_cells = min(1.0, exp(log_deviation(rows, math.log(classes), delta, 2 * cells)) / 2)
    unshared = min(1.0, label_shift + in_target + in_cells)
    return Bound(
        name="shift_cells",
        quantity="target_pair_risk",
        empirical=empirical,
        log_gap=log(variation + loss_bound * (1 - (1 - unshared) ** 2)),
        trivial=loss_bound,
        note=f"assumes, unchecked, that in each cell each label keeps {1 - label_shift:g} of its share",
    )
