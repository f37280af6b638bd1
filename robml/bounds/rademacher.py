"""Verma & Branson's bounds, for losses in [0, 1]. They state rates; the constants are derived in docs/bounds.md.

References
----------
N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics. Advances in Neural Information
Processing Systems 28, 2015. arXiv:1505.02729.
"""

import math

from robml.bounds.inputs import at_most, checked
from robml.bounds.record import Bound, log, log_sum

PAIRS = "clipped_pair_risk"


def _log_hoeffding(m: int, log_delta: float) -> float:
    return (math.log(-log_delta / 2) - math.log(m)) / 2


def _log_gap_in_ball(m: int, slope: float, radius: float, d: float, log_delta: float) -> float:
    capacity = math.log(4) + log(slope) + 2 * log(radius) + (math.log(2) + log(d) - math.log(m)) / 2
    return log_sum(capacity, _log_hoeffding(m, log_delta))


def _log_gap_on_sample(m: int, log_capacity: float, log_delta: float) -> float:
    return log_sum(log_capacity - math.log(m), math.log(3) + _log_hoeffding(m, log_delta - math.log(2)))


def _level(size: float, delta: float, prior: float | None = None) -> tuple[int, float]:
    """The whole number that covers a fitted size, and ln of the share of δ that it gets."""
    whole = max(1, math.ceil(size * (1 - 1e-12)))
    return whole, math.log(delta) + (math.log(prior) if prior else -math.log(whole * (whole + 1)))


def _bound(name: str, quantity: str, empirical: float, log_gap: float, note: str, trivial: float = 1.0) -> Bound:
    at_most("empirical", empirical, 1.0, "the largest loss")
    return Bound(name=name, quantity=quantity, empirical=empirical, log_gap=log_gap, trivial=trivial, note=note)


@checked
def dimension(
    *, pairs: int, features: int, radius: float, slope: float = 1.0, empirical: float = 0.0, delta: float = 0.05
) -> Bound:
    """Verma & Branson, Theorem 1: the clipped pair risk of any M with σ_max ≤ 1, for inputs within a radius.

    gap = 4λR²·√(2D/m) + H(δ), with H(δ) = √(ln(1/δ)/2m).

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.dimension(pairs=2000, features=1, radius=1).gap, 4)
    0.1539
    """
    log_gap = _log_gap_in_ball(pairs, slope, radius, features, math.log(delta))
    return _bound("dimension", PAIRS, empirical, log_gap, f"d {features}, R {radius:.4g}")


@checked
def complexity(
    *, pairs: int, complexity: float, radius: float, slope: float = 1.0, empirical: float = 0.0, delta: float = 0.05
) -> Bound:
    """Verma & Branson, Lemma 5: the clipped pair risk, with d fixed in advance. For a fitted d, use srm.

    gap = 4λR²·√(2d/m) + H(δ).

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.complexity(pairs=5000, complexity=3, radius=1.5, slope=0.5).gap, 4)
    0.1732
    """
    log_gap = _log_gap_in_ball(pairs, slope, radius, complexity, math.log(delta))
    return _bound("complexity", PAIRS, empirical, log_gap, f"d {complexity:g}, R {radius:.4g}")


@checked
def complexity_empirical(
    *,
    pairs: int,
    complexity: float,
    fourth_powers: float,
    slope: float = 1.0,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Verma & Branson, Lemma 5, with Σ‖x₁ − x₂‖⁴ over the pairs in place of a radius. d is fixed in advance.

    gap = λ·√(2d·Σ‖u‖⁴)/m + 3H(δ/2).

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.complexity_empirical(pairs=52, complexity=3, fourth_powers=30, slope=0.5).gap, 4)
    0.694
    """
    log_capacity = log(slope) + (math.log(2) + log(complexity) + log(fourth_powers)) / 2
    log_gap = _log_gap_on_sample(pairs, log_capacity, math.log(delta))
    return _bound("complexity_empirical", PAIRS, empirical, log_gap, f"d {complexity:g}")


@checked
def complexity_triplet(
    *, triples: int, complexity: float, radius: float, slope: float = 1.0, empirical: float = 0.0, delta: float = 0.05
) -> Bound:
    """Verma & Branson, Lemma 5 for triplets: the clipped triplet risk, with d fixed in advance.

    gap = 8λR²·√(d/m) + H(δ).

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.complexity_triplet(triples=5000, complexity=3, radius=1.5, slope=0.5).gap, 4)
    0.2378
    """
    log_gap = _log_gap_in_ball(triples, slope, radius, 2 * complexity, math.log(delta))
    note = f"d {complexity:g}, R {radius:.4g}"
    return _bound("complexity_triplet", "clipped_triplet_risk", empirical, log_gap, note, 0.25)


@checked
def srm(
    *,
    pairs: int,
    complexity: float,
    radius: float,
    slope: float = 1.0,
    prior: float | None = None,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Verma & Branson, Theorem 7: the clipped pair risk at the fitted d = ‖M‖_F², for inputs within a radius.

    gap = 4λR²·√(2d/m) + H(μ_d·δ), at d = ⌈‖M‖_F²⌉.

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.srm(pairs=5000, complexity=2.3, radius=1.5, slope=0.5).gap, 4)
    0.1793
    """
    d, log_delta = _level(complexity, delta, prior)
    return _bound(
        "srm", PAIRS, empirical, _log_gap_in_ball(pairs, slope, radius, d, log_delta), f"d {d}, R {radius:.4g}"
    )


@checked
def srm_empirical(
    *,
    pairs: int,
    complexity: float,
    fourth_powers: float,
    slope: float = 1.0,
    prior: float | None = None,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Verma & Branson, Theorem 7, with Σ‖x₁ − x₂‖⁴ over the pairs in place of a radius. d is the fitted one.

    gap = λ·√(2d·Σ‖u‖⁴)/m + 3H(μ_d·δ/2), at d = ⌈‖M‖_F²⌉.

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.srm_empirical(pairs=52, complexity=2.3, fourth_powers=30, slope=0.5).gap, 4)
    0.8599
    """
    d, log_delta = _level(complexity, delta, prior)
    log_capacity = log(slope) + (math.log(2 * d) + log(fourth_powers)) / 2
    return _bound("srm_empirical", PAIRS, empirical, _log_gap_on_sample(pairs, log_capacity, log_delta), f"d {d}")


@checked
def two_layer(
    *,
    rows: int,
    radius: float,
    complexity: float = 1.0,
    slope: float = 1.0,
    activation_slope: float = 1.0,
    odd: bool = False,
    fitted: bool = False,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Verma & Branson, Lemma 6: the ramp risk of a two-layer network on Lx, for two classes.

    gap = 4λκR·d^¼/√n + H(δ), with half the first term for an odd activation.

    d need only limit σ_max(L)⁴. Set `odd` for an odd activation such as tanh, and `fitted` if d was not fixed
    in advance.

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.two_layer(rows=5000, radius=3, complexity=5, slope=2, activation_slope=0.25).gap, 4)
    0.1442
    """
    d, log_delta = _level(complexity, delta) if fitted else (complexity, math.log(delta))
    capacity = math.log(2 if odd else 4) + log(slope) + log(activation_slope) + log(radius) + log(d) / 4
    log_gap = log_sum(capacity - math.log(rows) / 2, _log_hoeffding(rows, log_delta))
    return _bound("two_layer", "network_ramp_risk", empirical, log_gap, f"d {d:g}, R {radius:.4g}")


@checked
def sparse_rademacher(
    *,
    pairs: int,
    features: int,
    weight_sum: float,
    fourth_powers: float,
    slope: float = 1.0,
    fitted: bool = False,
    empirical: float = 0.0,
    delta: float = 0.05,
) -> Bound:
    """Massart's lemma, beyond the papers: the clipped pair risk of a diagonal M. It grows as √(ln D).

    gap = 2λW·√(2·ln(D + 1)·maxⱼ Σuⱼ⁴)/m + 3H(δ/2).

    The fourth powers are the largest, over columns, of Σ(x₁ − x₂)⁴. Set `fitted` if W was not fixed in advance.

    References
    ----------
    P. Massart. Some applications of concentration inequalities to statistics. Annales de la Faculté des Sciences de
    Toulouse 9(2), 2000.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.sparse_rademacher(pairs=52, features=504, weight_sum=1.5, fourth_powers=10, slope=0.5).gap, 4)
    0.8869
    """
    total, log_delta = _level(weight_sum, delta) if fitted else (weight_sum, math.log(delta))
    spread = (math.log(2 * math.log(features + 1)) + log(fourth_powers)) / 2
    log_gap = _log_gap_on_sample(pairs, math.log(2) + log(slope) + log(total) + spread, log_delta)
    return _bound("sparse_rademacher", PAIRS, empirical, log_gap, f"W {total:g}")


@checked
def excess_risk(*, pairs: int, features: int, radius: float, slope: float = 1.0, delta: float = 0.05) -> Bound:
    """Verma & Branson, Eq. 2: how far the risk of the exact empirical minimiser lies above the best metric's.

    value = 4λR²·√(2D/m) + 2H(δ/2): Theorem 1 at the minimiser, and Hoeffding's inequality at the best metric.

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.excess_risk(pairs=5000, features=3, radius=1.5, slope=0.5).value, 4)
    0.1943
    """
    log_delta = math.log(delta / 2)
    log_gap = log_sum(_log_gap_in_ball(pairs, slope, radius, features, log_delta), _log_hoeffding(pairs, log_delta))
    return _bound(
        "excess_risk", "excess_clipped_pair_risk", 0.0, log_gap, "for the global minimiser over disjoint pairs"
    )


@checked
def srm_excess_risk(
    *, pairs: int, complexity: float, radius: float, slope: float = 1.0, prior: float | None = None, delta: float = 0.05
) -> Bound:
    """Verma & Branson, Theorem 7: how far the exact structural minimiser's risk lies above that of any M* of size d.

    value = 4λR²·√(2d/m) + H(μ_d·δ/2) + H(δ/2), at d = ⌈‖M*‖_F²⌉. ClippedMetric finds only a local optimum, over all
    pairs, so this is not promised for it.

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.srm_excess_risk(pairs=5000, complexity=3, radius=1.5, slope=0.5).value, 4)
    0.1999
    """
    d, log_delta = _level(complexity, delta / 2, prior)
    log_gap = log_sum(_log_gap_in_ball(pairs, slope, radius, d, log_delta), _log_hoeffding(pairs, math.log(delta / 2)))
    return _bound(
        "srm_excess_risk",
        "excess_clipped_pair_risk",
        0.0,
        log_gap,
        f"d {d}, for the global minimiser over disjoint pairs",
    )
