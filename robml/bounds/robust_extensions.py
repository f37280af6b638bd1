"""Bellet & Habrard's open directions: worst-case losses, LogDet, and several metrics. Derived in docs/bounds.md."""

import math
from dataclasses import replace
from functools import partial

from robml.bounds.inputs import checked, one_of
from robml.bounds.record import Bound, log, log_sum
from robml.bounds.robust import Constants, least_gap, log_cells_ball, log_deviation, robustness, robustness_constants
from robml.errors import InputError


@checked
def robustness_worst_case(
    *,
    rows: int,
    loss_bound: float,
    cells: int | None = None,
    log_cells: float | None = None,
    triplets: bool = False,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Theorem 1 without ε: the plain risk, from the mean worst loss when each row moves by a cell's diameter.

    gap = 2B·T, or 3B·T for triplets. `empirical` is that mean worst loss.

    References
    ----------
    A. Bellet and A. Habrard. Robustness and generalization for metric learning, 2015. arXiv:1209.1086.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.robustness_worst_case(rows=10**6, cells=450, loss_bound=2, empirical=0.3).value, 4)
    0.4004
    """
    one_of(cells=cells, log_cells=log_cells)
    log_t = log_deviation(rows, math.log(cells) if cells else log_cells or 0.0, delta, 1)
    return Bound(
        name="robustness_worst_case",
        quantity="triplet_hinge_risk" if triplets else "pair_hinge_risk",
        empirical=empirical,
        log_gap=math.log(3 if triplets else 2) + math.log(loss_bound) + log_t,
        trivial=loss_bound / 4 if triplets else loss_bound,
    )


def logdet_growth(limit: float) -> float:
    """The t ≥ 1 with t − ln t − 1 = limit: how far M can outgrow M₀ within that LogDet divergence."""
    from scipy.optimize import brentq

    return float(brentq(lambda t: t - math.log(t) - 1 - limit, 1.0, 4.0 + 2 * limit, xtol=1e-14))


@checked
def robustness_logdet(
    *,
    rows: int,
    classes: int,
    features: int,
    radius: float,
    prior_norm: float = 1.0,
    slack: float | None = None,
    dissimilar: int | None = None,
    strength: float | None = None,
    gamma: float | None = None,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Theorem 1 for a LogDet regulariser, with a ν that is known before the fit. It serves to plan the rows.

    For ITML, ν = (1 + slack·N)·‖M₀‖₂. For c·LogDet(M, M₀) + mean hinge, ν = t·‖M₀‖₂ with
    t − ln t − 1 = max(2, 4R²‖M₀‖₂)/c. The gap is that of `robustness`.

    References
    ----------
    A. Bellet and A. Habrard. Robustness and generalization for metric learning, 2015. arXiv:1209.1086.

    Examples
    --------
    >>> from robml import bounds
    >>> bound = bounds.robustness_logdet(rows=10**8, classes=2, features=1, radius=1, slack=1, dissimilar=3, gamma=0.01)
    >>> round(bound.gap, 4)
    0.427
    """
    one_of(slack=slack, strength=strength)
    if (slack is None) != (dissimilar is None):
        raise InputError("give slack and dissimilar together")
    if strength:
        growth = logdet_growth(min(max(2.0, 4 * radius * radius * prior_norm) / strength, 1e300))
    else:
        growth = 1 + (slack or 0.0) * (dissimilar or 0)
    sizes = {"rows": rows, "classes": classes, "features": features}
    bound = robustness(**sizes, radius=radius, norm=growth * prior_norm, gamma=gamma, empirical=empirical, delta=delta)  # type: ignore[arg-type]
    return replace(bound, name="robustness_logdet")


@checked
def robustness_local(
    *,
    rows: int,
    classes: int,
    features: int,
    radius: float,
    norm: float,
    regions: int = 1,
    mixture_slope: float = 0.0,
    triplets: bool = False,
    gamma: float | None = None,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Theorem 1 for several metrics, chosen by the second row: by its class, its region, or a smooth mixture.

    gap = ε + 2B·T, with ν the largest of the norms, ε = 8Rγν + 2R²νκγ and P times the cells. Triplets take 2ε and
    3B·T. Regions that were fitted on the training rows void it.

    References
    ----------
    A. Bellet and A. Habrard. Robustness and generalization for metric learning, 2015. arXiv:1209.1086.

    Examples
    --------
    >>> from robml import bounds
    >>> bound = bounds.robustness_local(rows=10**8, classes=2, features=1, radius=1, norm=1, regions=2, gamma=0.01)
    >>> round(bound.gap, 4)
    0.1178
    """

    def constants(size: float) -> Constants:
        single = robustness_constants(radius, size, norm, "triplet" if triplets else "mahalanobis")
        mixing = math.log(4 if triplets else 2) + 2 * math.log(radius) + log(norm) + log(mixture_slope) + math.log(size)
        return single._replace(log_variation=log_sum(single.log_variation, mixing))

    cells = partial(log_cells_ball, classes * regions, features, radius)
    log_gap, note = least_gap(constants, cells, 3 if triplets else 2, rows, radius, gamma, delta)
    return Bound(
        name="robustness_local",
        quantity="triplet_hinge_risk" if triplets else "pair_hinge_risk",
        empirical=empirical,
        log_gap=log_gap,
        trivial=constants(radius).loss_bound / (4 if triplets else 1),
        note=f"largest spectral norm {norm:.4g}, {note}",
        two_sided=True,
    )
