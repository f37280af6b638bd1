"""Theorems that give no guarantee for a fit: a worst case, and rates without constants."""

import math

from robml.bounds.inputs import checked, one_of
from robml.bounds.record import Statement
from robml.errors import InputError

LARGEST_EPSILON = 1 / 64


@checked
def lower_bound(*, features: int, pairs: int | None = None, epsilon: float | None = None) -> Statement:
    """Verma & Branson, Theorem 2: how many pairs are too few, on the worst distribution. Constants as printed.

    m ≤ (D + 1)/(512ε²).

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.lower_bound(features=7, epsilon=0.01).number, 4)
    156.25
    """
    one_of(pairs=pairs, epsilon=epsilon)
    if epsilon is not None:
        if not 1e-100 < epsilon < LARGEST_EPSILON:
            raise InputError(f"epsilon must be above 1e-100 and below 1/64, as the theorem requires; got {epsilon:g}")
        number = (features + 1) / (512 * epsilon**2)
        limit = epsilon
    else:
        number = limit = min(math.sqrt((features + 1) / (512 * (pairs or 1))), LARGEST_EPSILON)
    text = (
        f"on some distribution, with at most {pairs or number:,.6g} pairs, empirical risk minimisation has an "
        f"excess risk above any ε < {limit:.6g} with probability above any δ < 1/64. "
        "This is a worst case, never a bound for a given table."
    )
    return Statement(name="lower_bound", kind="worst_case", text=text, number=number)


def simplex_risk(features: int, bias: float, wrong_signs: int = 0) -> float:
    """Compute the risk of a sign metric on the distribution of Verma & Branson's Theorem 2.

    risk = (1 − bias²·(1 − 2·wrong_signs/(D + 1))²)/2. With no wrong sign, it is the optimal risk.

    Parameters
    ----------
    features : int
        D. The distribution lies on the D + 1 vertices of a simplex.
    bias : float
        How far each vertex leans towards its class, from 0 to 1.
    wrong_signs : int, default=0
        The vertices that the metric puts on the wrong side.

    Returns
    -------
    float
        The clipped pair risk.

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> bounds.simplex_risk(7, 0.5)
    0.375
    """
    return (1.0 - bias**2 * (1.0 - 2.0 * wrong_signs / (features + 1)) ** 2) / 2


def classifier_rate() -> Statement:
    """Verma & Branson, Theorem 3: the gap of a Lipschitz classifier on Lx. A rate only.

    Returns
    -------
    Statement
        With the rate as its `text`.

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> bounds.classifier_rate().kind
    'rate'
    """
    text = (
        "the gap is of order √((ln(1/δ) + D²·ln(D/ε₀) + Fat(θ/16)·ln(m/θ))/m), with margin θ and "
        "ε₀ = min(θ/2, 1/(2λR)). The paper gives a rate only, with no constants, so there is no value and no "
        "guarantee. For a number, see two_layer."
    )
    return Statement(name="classifier_rate", kind="rate", text=text)


def classifier_lower_rate() -> Statement:
    """Verma & Branson, Theorem 4: the rows that a classifier on Lx needs in the worst case. A rate only.

    Returns
    -------
    Statement
        With the rate as its `text`.

    References
    ----------
    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics, 2015. arXiv:1505.02729.

    Examples
    --------
    >>> from robml import bounds
    >>> bounds.classifier_lower_rate().kind
    'rate'
    """
    text = (
        "in the worst case m must be of order (D² + Fat(768θ))/ε², up to logarithms. The paper gives a rate "
        "only, with no constants, so there is no value and no guarantee."
    )
    return Statement(name="classifier_lower_rate", kind="rate", text=text)


@checked
def online_mistakes(
    *, longest: float, complexity: float, threshold: float = 1.0, total_loss: float = 0.0, step: float = 1.0
) -> Statement:
    """Derived here: the most mistakes of OnlineMetric on any stream of pairs, against any M* and threshold b*.

    mistakes ≤ max(1/c, ‖u‖⁴ + 1)·(‖M*‖_F² + (b* − 1)² + 2c·Σℓ*), for the longest difference u.

    References
    ----------
    S. Shalev-Shwartz, Y. Singer and A. Y. Ng. Online and batch learning of pseudo-metrics. International Conference
    on Machine Learning, 2004.

    Examples
    --------
    >>> from robml import bounds
    >>> round(bounds.online_mistakes(longest=2**0.5, complexity=1).number, 4)
    5.0
    """
    square = longest * longest
    number = max(1 / step, square * square + 1) * (
        complexity + (threshold - 1) * (threshold - 1) + 2 * step * total_loss
    )
    text = f"on any stream with such a comparator, there are at most {number:.6g} mistakes. It limits no risk."
    return Statement(name="online_mistakes", kind="worst_case", text=text, number=number)
