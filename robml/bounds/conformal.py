"""Limits from a fixed model's scores on held-out rows. docs/proofs.md derives them.

`groups` numbers each row's group from 0. With groups, a limit is about a random row of a new group.

References
----------
V. Vovk. Conditional validity of inductive conformal predictors. ACML, 2012.
A. N. Angelopoulos, S. Bates, A. Fisch, L. Lei and T. Schuster. Conformal risk control. ICLR, 2024.
A. N. Angelopoulos, S. Bates, E. J. Candès, M. I. Jordan and L. Lei. Learn then test. arXiv:2110.01052, 2021.
"""

import bisect
import math
from fractions import Fraction

import numpy as np

from robml.bounds.tails import clopper_pearson, kl, kl_limit, last_where
from robml.numerics import Array

TOLERANCE_COVERAGE = 0.9  # of the certificate for a numeric target


def complement(share: float) -> Fraction:
    """1 − share, for the decimal that was typed: in floating point, 1 − 0.9 is not 0.1."""
    return 1 - Fraction(repr(float(share)))


def units_needed(alpha: Fraction | float, delta: float | None) -> int:
    """The fewest rows, or groups, for a miss rate of α: certified at δ, or on average if that is None."""
    if delta is None:
        return math.ceil(1 / Fraction(alpha) - 1)
    return math.ceil(math.log(delta) / math.log1p(-alpha))


def rank(n: int, alpha: Fraction, delta: float | None) -> int:
    """The k for which a new score exceeds the k-th smallest of n with a chance of at most α. Above n if there is none.

    On average k = ⌈(n + 1)(1 − α)⌉. Certified, k = n − e, for the largest e with P(Binomial(n, α) ≤ e) ≤ δ.
    """
    if delta is None:
        return math.ceil((n + 1) * (1 - alpha))
    from scipy.special import bdtr

    return n + 1 - bisect.bisect(range(n), delta, key=lambda e: bdtr(e, n, float(alpha)))


def score_limit(scores: Array, groups: Array | None, alpha: Fraction, delta: float | None) -> float:
    """The least q that a new score exceeds with a chance of at most α; infinite with too few rows.

    With G groups whose mean miss rate is m(q), it needs (G·m + 1)/(G + 1) ≤ α on average, or kl⁺(m, ln(1/δ)/G) ≤ α.
    """
    order = np.argsort(scores, kind="stable")
    n = len(scores)
    if groups is None or not n:
        k = rank(n, alpha, delta)
    else:
        sizes = np.bincount(groups)
        n_groups = np.count_nonzero(sizes)
        shares = 1 / (n_groups * sizes[groups[order]])
        misses = np.append(np.cumsum(shares[::-1])[-2::-1], 0.0)  # if q is each score in turn

        def passes(place: int) -> bool:
            if delta is None:
                return (n_groups * misses[place] + 1) / (n_groups + 1) <= alpha + 1e-12
            return kl_limit(misses[place], -math.log(delta) / n_groups) <= alpha

        k = 1 + bisect.bisect(range(n), False, key=passes)
    return float(scores[order[k - 1]]) if k <= n else math.inf


def ratio_limit(wrong: Array, counted: Array, groups: Array | None, delta: float) -> float:
    """An upper limit on the share of counted rows that are wrong: CP(errors, counted, δ).

    With groups, b is the mean of their shares of counted rows, and a that of the rows that are also wrong. The limit
    is the largest r with G·kl(r + a − r·b ‖ r) < ln(1/δ).
    """
    if not counted.any():
        return 1.0
    if groups is None:
        return clopper_pearson(int(np.sum(wrong & counted)), int(counted.sum()), math.log(delta))
    sizes = np.bincount(groups)
    n_groups = int(np.count_nonzero(sizes))
    a, b = (float(np.sum(rows / sizes[groups])) / n_groups for rows in (wrong & counted, counted))
    return last_where(lambda r: n_groups * kl(max(r + a - r * b, 0.0), r) < -math.log(delta), min(a / b, 1.0))


def last_passing(
    thresholds: Array, values: Array, wrong: Array, groups: Array | None, alpha: float, delta: float
) -> float:
    """The loosest threshold above which at most α of the rows are wrong; infinite if the strictest fails.

    The thresholds are fixed in advance, and fall. Stopping at the first failure is what keeps the risk at δ.
    """
    kept = math.inf
    for threshold in thresholds.tolist():
        if ratio_limit(wrong, values >= threshold, groups, delta) > alpha:
            break
        kept = threshold
    return kept
