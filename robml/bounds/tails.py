"""Upper confidence limits for the mean of a bounded variable."""

import math
from collections.abc import Callable

from robml.bounds.record import log_sum

# Below this, δ is too near the end of floating point for the Beta quantile.
_SMALLEST_LOG_DELTA = -200.0


def last_where(holds: Callable[[float], bool], low: float) -> float:
    """Bisection on [low, 1], rounded up so that the limit stays valid."""
    high = 1.0
    while high - low > 1e-14 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return high


def kl(q: float, p: float) -> float:
    """The relative entropy of a coin of chance q from one of chance p, for 0 < p < 1."""
    ones = q * math.log(q / p) if q > 0 else 0.0
    zeros = (1 - q) * (math.log1p(-q) - math.log1p(-p)) if q < 1 else 0.0
    return ones + zeros


def kl_limit(mean: float, budget: float) -> float:
    """The largest p ≥ mean with kl(mean ‖ p) ≤ budget."""
    return last_where(lambda p: kl(mean, p) <= budget, min(mean, 1.0))


def clopper_pearson(errors: int, rows: int, log_delta: float) -> float:
    """The largest error rate at which so few mistakes have a chance of at least δ."""
    from scipy.special import betainccinv

    if errors >= rows:
        return 1.0
    if log_delta > _SMALLEST_LOG_DELTA:
        limit = float(betainccinv(errors + 1, rows - errors, math.exp(log_delta)))
        if errors / rows <= limit <= 1.0 or log_delta > -1.0:
            return limit

    def likely(p: float) -> bool:
        # Above errors/rows the tail's terms fall from the last one, so it is summed from there.
        term = 1.0
        total = 1.0
        for count in range(errors, 0, -1):
            term *= count / (rows - count + 1) * (1 - p) / p
            total += term
            if term < 1e-17:
                break
        last = log_choose(rows, errors) + errors * math.log(p) + (rows - errors) * math.log1p(-p)
        return last + math.log(total) >= log_delta

    return last_where(likely, errors / rows)


def log_choose(n: int, k: int) -> float:
    from scipy.special import betaln

    return -math.log(n + 1) - float(betaln(float(n - k + 1), float(k + 1)))


BETS = (0.25, 0.5, 1.0, 2.0)


def bet(losses: float, steps: int, delta: float) -> float:
    """The p at which the mean over η in BETS of e^(−η·losses)·(1 − p(1 − e^(−η)))^(−steps) reaches 1/δ; 1 if none.

    It limits the mean risk of a sequence of predictors, each scored on a row before learning from it. Clopper and
    Pearson's limit is not valid there, as that mean depends on the data.
    """

    def is_plausible(p: float) -> bool:
        wealth = log_sum(*(-eta * losses - steps * math.log1p(p * math.expm1(-eta)) for eta in BETS))
        return wealth - math.log(len(BETS)) < -math.log(delta)

    return last_where(is_plausible, 0.0)
