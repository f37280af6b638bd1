"""Bellet & Habrard's robustness bounds. All hold for every M at once.

References
----------
A. Bellet and A. Habrard. Robustness and generalization for metric learning. Neurocomputing 151:259–267, 2015.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from robml.bounds.inputs import checked, one_of
from robml.bounds.record import LN10, Bound, exp, log, log_sum, shown
from robml.errors import InputError


def log_cells_ball(classes: int, features: int, radius: float, gamma: float) -> float:
    """Count the cells of a ball: by a packing argument, K = C·(1 + 4R/γ)^D, or C if γ ≥ 2R.

    Parameters
    ----------
    classes, features : int
        C and D.
    radius, gamma : float
        R, and a cell's diameter γ, in the same norm.

    Returns
    -------
    float
        ln K.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.log_cells_ball(classes=2, features=1, radius=1, gamma=1), 4)
    2.3026
    """
    if gamma >= 2 * radius:
        return math.log(classes)
    return math.log(classes) + features * log_sum(0.0, math.log(4) + math.log(radius) - math.log(gamma))


def log_cells_box(classes: int, sides: Iterable[float], gamma: float, norm: str = "l2") -> float:
    """Count the cells of a box that is cut by a grid.

    Parameters
    ----------
    classes : int
        C.
    sides : iterable of float
        The box's length in each column.
    gamma : float
        γ, a cell's diameter.
    norm : {"l2", "l1", "max"}, default="l2"
        The norm of that diameter.

    Returns
    -------
    float
        ln K.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.log_cells_box(classes=2, sides=[1, 1], gamma=0.1), 4)
    6.1092
    """
    lengths = list(sides)
    diagonal = {"l1": len(lengths), "l2": math.sqrt(len(lengths)), "max": 1.0}[norm]
    return math.log(classes) + sum(log_steps(side * diagonal, gamma) for side in lengths)


def log_steps(length: float, step: float) -> float:
    ratio = length / step
    return math.log(max(1, math.ceil(ratio))) if ratio < 1e15 else math.log(length) - math.log(step)


GAMMA_GRID = (2.0, 1.0, 0.5, 0.25, 0.125)  # in radii


class Constants(NamedTuple):
    log_variation: float  # ln ε
    log_loss_bound: float  # ln B

    @property
    def variation(self) -> float:
        return exp(self.log_variation)

    @property
    def loss_bound(self) -> float:
        return exp(self.log_loss_bound)


LOSSES_AT_ZERO = {"hinge": 2.0, "logistic": math.log1p(math.e)}  # g₀ = g(−1); both have U = 1


def robustness_constants(
    radius: float,
    gamma: float,
    norm: float,
    form: str = "mahalanobis",
    sigma: float | None = None,
    loss_slope: float = 1.0,
    loss_at_zero: float = 2.0,
) -> Constants:
    """Compute ε and B of Examples 1 to 6.

    For pairs ε = 8URγν and B = g₀ + U·[4R²ν − 2]₊; for a bilinear form 2URγν and g₀ + UR²ν; for triplets, whose
    loss is the hinge, 16Rγν and 1 + 4R²ν. An RBF kernel has R = 1, √(2 − 2·exp(−γ²/2σ²)) for γ, and 2 for 4R².

    Parameters
    ----------
    radius, gamma, norm : float
        R, γ and ν.
    form : {"mahalanobis", "bilinear", "triplet"}
        How M compares rows.
    sigma : float, optional
        The width of an RBF kernel.
    loss_slope, loss_at_zero : float
        U and g₀ of a falling loss g. The defaults are the hinge's.

    Returns
    -------
    Constants
        With `variation` (ε) and `loss_bound` (B), and their logarithms.

    References
    ----------
    A. Bellet and A. Habrard. Robustness and generalization for metric learning, 2015. arXiv:1209.1086.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.robustness_constants(radius=3, gamma=1.5, norm=1.25).variation, 4)
    45.0
    """
    log_radius = math.log(radius)
    log_step = log(gamma)
    log_reach = math.log(4) + 2 * math.log(radius)
    if sigma is not None:
        ratio = min(gamma / sigma, 1e3)
        log_radius = 0.0
        log_step = log(-2.0 * math.expm1(-ratio * ratio / 2)) / 2
        log_reach = math.log(2)
    log_u = math.log(loss_slope)
    log_variation = log_radius + log_step + log(norm)
    if form == "bilinear":
        return Constants(
            math.log(2) + log_u + log_variation, log_sum(math.log(loss_at_zero), log_u + 2 * log_radius + log(norm))
        )
    if form == "triplet":
        return Constants(math.log(16) + log_variation, log_sum(0.0, log_reach + log(norm)))
    log_far = log_reach + log(norm)
    log_beyond = log_far if log_far > 50 else log(exp(log_far) - 2)
    return Constants(math.log(8) + log_u + log_variation, log_sum(math.log(loss_at_zero), log_u + log_beyond))


def log_deviation(rows: int, log_cells: float, delta: float, candidates: int) -> float:
    """ln T, where T limits the ℓ1 distance between the cells' frequencies and their masses."""
    confidence = 2 * (math.log(candidates) - math.log(delta))
    return (log_sum(log_cells + math.log(2 * math.log(2)), math.log(confidence)) - math.log(rows)) / 2


def _log_cells(classes: int, features: int, radius: float, gamma: float, regularizer: str) -> float:
    if regularizer == "l1":
        return math.log(classes) + features * log_steps(2 * radius, gamma)
    return log_cells_ball(classes, features, radius, gamma)


def least_gap(
    constants: Callable[[float], Constants],
    log_cells: Callable[[float], float],
    members: int,
    rows: int,
    radius: float,
    gamma: float | None,
    delta: float,
) -> tuple[float, str]:
    """ln(ε + members·B·T) at the stated γ, or at the best of the grid, with a note that says which."""
    gammas = [gamma] if gamma else [radius * factor for factor in GAMMA_GRID]
    log_gaps = {}
    for size in gammas:
        log_variation, log_loss_bound = constants(size)
        log_t = log_deviation(rows, log_cells(size), delta, len(gammas))
        log_gaps[size] = log_sum(log_variation, math.log(members) + log_loss_bound + log_t)
    best = min(log_gaps, key=log_gaps.__getitem__)
    note = f"R {radius:.4g}, gamma {best:.4g}"
    if best != radius / 2 and radius / 2 in log_gaps:
        note += f"; the gap at gamma R/2 is {shown(log_gaps[radius / 2] / LN10)}"
    return log_gaps[best], note


@checked
def robustness(
    *,
    rows: int,
    classes: int,
    features: int,
    radius: float,
    norm: float | None = None,
    strength: float | None = None,
    gamma: float | None = None,
    regularizer: str = "spectral",
    form: str = "mahalanobis",
    sigma: float | None = None,
    feature_radius: float | None = None,
    feature_slope: float = 1.0,
    feature_exponent: float = 1.0,
    loss: str = "hinge",
    loss_slope: float = 1.0,
    loss_at_zero: float | None = None,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Bellet & Habrard, Theorem 1 with Examples 1 to 5: the pair hinge risk, for inputs within a radius.

    gap = ε + 2B·T, with T = √((2K·ln 2 + 2·ln(G/δ))/n), K = C·(1 + 4R/γ)^D, and ε and B from
    `robustness_constants`. It is two-sided.

    References
    ----------
    A. Bellet and A. Habrard. Robustness and generalization for metric learning, 2015. arXiv:1209.1086.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.robustness(rows=10**8, classes=2, features=1, radius=1, norm=1, gamma=0.01).gap, 4)
    0.1067
    """
    one_of(norm=norm, strength=strength)
    if sigma is not None and (
        feature_radius is not None or feature_slope != 1 or feature_exponent != 1 or regularizer == "l1"
    ):
        raise InputError("sigma fixes the feature map, so feature_radius, feature_slope and l1 have no meaning")
    g0 = loss_at_zero or LOSSES_AT_ZERO[loss]
    is_named = loss_at_zero is None and loss_slope == 1
    nu = g0 / strength if strength else norm or 0.0

    def constants(size: float) -> Constants:
        step = feature_slope * size**feature_exponent  # √f_H(γ) of Example 4
        return robustness_constants(feature_radius or radius, step, nu, form, sigma, loss_slope, g0)

    cells = partial(_log_cells, classes, features, radius, regularizer=regularizer)
    log_gap, note = least_gap(constants, cells, 2, rows, radius, gamma, delta)
    note = f"{regularizer} norm {nu:.4g}, {note}"
    return Bound(
        name="robustness",
        quantity=f"pair_{loss}_risk" if is_named else "pair_risk",
        empirical=empirical,
        log_gap=log_gap,
        trivial=constants(radius).loss_bound,
        note=note,
        two_sided=True,
    )


@checked
def robustness_triplet(
    *,
    rows: int,
    classes: int,
    features: int,
    radius: float,
    norm: float | None = None,
    strength: float | None = None,
    gamma: float | None = None,
    regularizer: str = "spectral",
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Bellet & Habrard, Eq. 5 with Example 6: the triplet hinge risk, with 0 for inadmissible triples.

    gap = 16Rγν + 3·(1 + 4R²ν)·T. It is two-sided.

    References
    ----------
    A. Bellet and A. Habrard. Robustness and generalization for metric learning, 2015. arXiv:1209.1086.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.robustness_triplet(rows=10**8, classes=2, features=1, radius=1, norm=1, gamma=0.01).gap, 4)
    0.2102
    """
    one_of(norm=norm, strength=strength)
    nu = 1.0 / strength if strength else norm or 0.0
    constants = partial(robustness_constants, radius, norm=nu, form="triplet")
    cells = partial(_log_cells, classes, features, radius, regularizer=regularizer)
    log_gap, note = least_gap(constants, cells, 3, rows, radius, gamma, delta)
    note = f"{regularizer} norm {nu:.4g}, {note}"
    return Bound(
        name="robustness_triplet",
        quantity="triplet_hinge_risk",
        empirical=empirical,
        log_gap=log_gap,
        trivial=constants(radius).loss_bound / 4,
        note=note,
        two_sided=True,
    )


def _pseudo_gap(members: int, log_t: float, loss_bound: float, variation: float, robust_share: float) -> float:
    fixed = robust_share * variation + loss_bound * (1.0 - robust_share)
    return log_sum(log(fixed), math.log(members) + math.log(loss_bound) + log_t)


@checked
def pseudo_robustness(
    *,
    rows: int,
    loss_bound: float,
    variation: float,
    robust_share: float,
    cells: int | None = None,
    log_cells: float | None = None,
    candidates: int = 1,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Bellet & Habrard, Theorem 2: the pair risk, when only a share of the training pairs is robust.

    gap = s·ε + B·(1 − s + 2T), for a robust share s. It is two-sided.

    References
    ----------
    A. Bellet and A. Habrard. Robustness and generalization for metric learning, 2015. arXiv:1209.1086.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.pseudo_robustness(rows=10**6, cells=450, loss_bound=2, variation=0.3, robust_share=0.9).gap, 4)
    0.5704
    """
    one_of(cells=cells, log_cells=log_cells)
    log_t = log_deviation(rows, math.log(cells) if cells else log_cells or 0.0, delta, candidates)
    return Bound(
        name="pseudo_robustness",
        quantity="pair_hinge_risk",
        empirical=empirical,
        log_gap=_pseudo_gap(2, log_t, loss_bound, variation, robust_share),
        trivial=loss_bound,
        note=f"{robust_share:.1%} of pairs within {variation:.4g}",
        two_sided=True,
    )


@checked
def pseudo_robustness_triplet(
    *,
    rows: int,
    loss_bound: float,
    variation: float,
    robust_share: float,
    cells: int | None = None,
    log_cells: float | None = None,
    candidates: int = 1,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Bellet & Habrard, Theorem 2 for triplets: the triplet risk, when only a share of the training triplets is robust.

    gap = s·ε + B·(1 − s + 3T), for a robust share s. It is two-sided.

    References
    ----------
    A. Bellet and A. Habrard. Robustness and generalization for metric learning, 2015. arXiv:1209.1086.

    Examples
    --------
    >>> from robml import bounds
    >>> bound = bounds.pseudo_robustness_triplet(rows=10**6, cells=450, loss_bound=2, variation=0.3, robust_share=0.9)
    >>> round(bound.gap, 4)
    0.6206
    """
    one_of(cells=cells, log_cells=log_cells)
    log_t = log_deviation(rows, math.log(cells) if cells else log_cells or 0.0, delta, candidates)
    return Bound(
        name="pseudo_robustness_triplet",
        quantity="triplet_hinge_risk",
        empirical=empirical,
        log_gap=_pseudo_gap(3, log_t, loss_bound, variation, robust_share),
        trivial=loss_bound / 4,
        note=f"{robust_share:.1%} of triplets within {variation:.4g}",
        two_sided=True,
    )
