"""Limits from a fixed model's scores on held-out rows. docs/proofs.md derives them.

`groups` numbers each row's group from 0. With groups, a limit is about a random row of a new group.

References
----------
V. Vovk. Conditional validity of inductive conformal predictors. ACML, 2012.
A. N. Angelopoulos, S. Bates, A. Fisch, L. Lei and T. Schuster. Conformal risk control. ICLR, 2024.
A. N. Angelopoulos, S. Bates, E. J. Candès, M. I. Jordan and L. Lei. Learn then test. arXiv:2110.01052, 2021.
I. Waudby-Smith and A. Ramdas. Estimating means of bounded random variables by betting. JRSS B 86(1), 2024.
"""

import bisect
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from robml.bounds.tails import clopper_pearson, kl_limit, last_where
from robml.numerics import Array
from robml.numerics.row_info import take

TOLERANCE_COVERAGE = 0.9  # of the certificate for a numeric target
MAX_STAKE = 0.9  # the share of its wealth that one group can cost a bet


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


def score_limit(
    scores: Array, groups: Array | None, alpha: Fraction, delta: float | None, weights: Array | None = None
) -> float:
    """The least q that a new score exceeds with a chance of at most α; infinite with too few rows.

    With G groups whose mean miss rate is m(q), it needs (G·m + 1)/(G + 1) ≤ α on average, or kl⁺(m, ln(1/δ)/G) ≤ α.
    Rows with weights count as fewer rows, and the limit is then only an estimate.
    """
    order = np.argsort(scores, kind="stable")
    n = len(scores)
    if (groups is None and weights is None) or not n:
        k = rank(n, alpha, delta)
    else:
        shares, n_groups = _row_shares(n, groups, weights)
        shares = shares[order]
        misses = np.append(np.cumsum(shares[::-1])[-2::-1], 0.0)  # if q is each score in turn

        def passes(place: int) -> bool:
            if delta is None:
                return (n_groups * misses[place] + 1) / (n_groups + 1) <= alpha + 1e-12
            return kl_limit(misses[place], -math.log(delta) / n_groups) <= alpha

        k = 1 + bisect.bisect(range(n), False, key=passes)
    return float(scores[order[k - 1]]) if k <= n else math.inf


def _row_shares(n: int, groups: Array | None, weights: Array | None) -> tuple[Array, float]:
    """Each row's share in a mean where each group counts once; and how many independent units that mean is worth."""
    weights = np.ones(n) if weights is None else weights
    if groups is None:
        shares = weights / weights.sum()
        return shares, float(1 / (shares @ shares))
    totals = np.bincount(groups, weights)
    n_groups = np.count_nonzero(totals)
    return weights / (n_groups * np.maximum(totals[groups], 1e-300)), float(n_groups)


class Share(NamedTuple):
    """The share of the counted rows that are missed. A limit, its estimate and its check all come from one of these.

    With groups, it is about a random row of a random group, given that the row is counted.
    """

    missed: Array
    counted: Array
    groups: Array | None = None
    weights: Array | None = None

    @classmethod
    def among(cls, rows: Array, missed: Array, groups: Array | None, weights: Array | None) -> "Share":
        """The share among some rows, such as a class's. Each group that has any of those counts once."""
        return cls(missed[rows], np.ones(rows.sum(), dtype=bool), take(groups, rows), take(weights, rows))

    @property
    def value(self) -> float:
        if not self.counted.any():
            return math.nan
        shares = _row_shares(len(self.missed), self.groups, self.weights)[0]
        return float(shares @ (self.missed & self.counted) / (shares @ self.counted))

    def upper(self, delta: float) -> float:
        """An upper limit: CP(missed, counted, δ) for rows, and `betting_limit` for groups."""
        if not self.counted.any():
            return 1.0
        if self.groups is None and self.weights is None:
            return clopper_pearson(int(np.sum(self.missed & self.counted)), int(self.counted.sum()), math.log(delta))
        if self.groups is None:
            n_units = _row_shares(self.counted.sum(), None, take(self.weights, self.counted))[1]
            return kl_limit(self.value, -math.log(delta) / n_units)
        groups = np.unique(self.groups, return_inverse=True)[1]
        shares, n_groups = _row_shares(len(groups), groups, self.weights)
        a, b = (n_groups * np.bincount(groups, shares * rows) for rows in (self.missed & self.counted, self.counted))
        return betting_limit(a, b, delta)

    def lower(self, delta: float) -> float:
        return 1 - self._replace(missed=~self.missed).upper(delta)


def betting_limit(a: Array, b: Array, delta: float) -> float:
    """An upper limit on E[a]/E[b], for independent pairs with 0 ≤ a ≤ b ≤ 1. It is tight where they vary little.

    A ratio r is refuted once the wealth Π(1 + λᵢ·(r·bᵢ − aᵢ)) reaches 1/δ. Each stake λᵢ comes from the variance of the
    earlier pairs, in a random order, since a table may be sorted.
    """
    order = np.random.default_rng(0).permutation(len(a))
    a = a[order]
    b = b[order]
    ratios = (0.5 + np.cumsum(a)) / (1 + np.cumsum(b))
    variances = (0.25 + np.cumsum((a - ratios * b) ** 2)) / np.arange(2, len(a) + 2)
    stakes = np.sqrt(-2 * math.log(delta) / (len(a) * np.append(0.25, variances[:-1])))

    def is_plausible(r: float) -> bool:
        wealth = np.cumsum(np.log1p(np.minimum(stakes, MAX_STAKE / (1 - r)) * (r * b - a)))
        return bool(wealth.max() < -math.log(delta))

    return last_where(is_plausible, min(float(a.sum() / b.sum()), 1.0))


def last_passing(thresholds: Array, values: Array, errors: Share, alpha: float, delta: float) -> float:
    """The loosest threshold above which at most α of the rows are wrong; infinite if the strictest fails.

    The thresholds are fixed in advance, and fall. Stopping at the first failure is what keeps the risk at δ.
    """
    kept = math.inf
    for threshold in thresholds.tolist():
        if errors._replace(counted=values >= threshold).upper(delta) > alpha:
            break
        kept = threshold
    return kept
