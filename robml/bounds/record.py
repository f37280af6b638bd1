"""What a bound returns, and arithmetic on logarithms."""

import math
from dataclasses import dataclass

LN10 = math.log(10.0)


def log(x: float) -> float:
    return math.log(x) if x > 0 else -math.inf


def exp(x: float) -> float:
    return math.inf if x > 709.0 else math.exp(x)


def log_sum(*logs: float) -> float:
    top = max(logs)
    return top if math.isinf(top) else top + math.log(sum(math.exp(term - top) for term in logs))


def shown(log10: float) -> str:
    return f"10^{log10:.6g}" if log10 > 6 else f"{10.0**log10:.6g}"


@dataclass(frozen=True)
class Bound:
    """With probability at least 1 − δ, the true `quantity` is at most `value` = `empirical` + `gap`.

    Past the range of a float, `gap` and `value` are infinite and their logarithms still hold.

    Parameters
    ----------
    name, quantity : str
        The bound, and what it limits.
    empirical : float
        That quantity on the sample.
    log_gap : float
        ln of the gap.
    trivial : float
        A value that holds without any data.
    note : str, optional
        The inputs that a reader should know.
    unmet : str, optional
        The assumption that fails, if any.
    baseline : float, optional
        The loss of the best constant answer. It is no part of the guarantee.
    applies : bool, default=True
        False if it is about another learner.
    gap_only : bool, default=False
        No empirical loss was given, so `value` is only the gap.
    two_sided : bool, default=False
        The risk is also at least `empirical` − `gap`, in the same event.

    Examples
    --------
    >>> from robml import bounds
    >>> bounds.holdout_knn(rows=30, errors=14).status
    'vacuous'
    """

    name: str
    quantity: str
    empirical: float
    log_gap: float
    trivial: float
    note: str = ""
    unmet: str = ""
    baseline: float = math.nan
    applies: bool = True
    gap_only: bool = False
    two_sided: bool = False

    @property
    def gap(self) -> float:
        """The value minus the empirical term."""
        return exp(self.log_gap)

    @property
    def value(self) -> float:
        """The upper limit."""
        return self.empirical + self.gap

    @property
    def log10_gap(self) -> float:
        """The gap's logarithm, which never overflows."""
        return self.log_gap / LN10

    @property
    def log10_value(self) -> float:
        """The value's logarithm, which never overflows."""
        return log_sum(log(self.empirical), self.log_gap) / LN10 if not math.isnan(self.log_gap) else math.nan

    @property
    def status(self) -> str:
        """`informative` only if the value beats both the trivial limit and the best constant answer."""
        if not self.applies:
            return "not_applicable"
        if self.unmet:
            return "assumption_unmet"
        if not self.value < self.trivial or self.value >= self.baseline:
            return "vacuous"
        return "gap_only" if self.gap_only else "informative"

    @property
    def lower(self) -> float:
        """The least that the true quantity can be; NaN unless the theorem is two-sided."""
        return max(self.empirical - self.gap, 0.0) if self.two_sided else math.nan


@dataclass(frozen=True)
class Statement:
    """A theorem that limits no risk of a given fit: a worst case, or a rate without constants.

    Parameters
    ----------
    name : str
        The function that made it.
    kind : {"worst_case", "rate"}
        Which of the two it is.
    text : str
        What it says, in words.
    number : float, optional
        The number in that text.

    Examples
    --------
    >>> from robml import bounds
    >>> bounds.classifier_rate().number is None
    True
    """

    name: str
    kind: str
    text: str
    number: float | None = None
