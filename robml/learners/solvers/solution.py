"""What a solver hands back."""

import math
from dataclasses import dataclass
from enum import Enum

from robml.numerics import Array


class Outcome(Enum):
    """Why a solver stopped. Any outcome but CONVERGED makes `fit` warn.

    Examples
    --------
    >>> import robml
    >>> robml.Outcome.STALLED.value
    'could make no more progress'
    """

    CONVERGED = "converged"
    OUT_OF_ITERATIONS = "reached the iteration limit"
    STALLED = "could make no more progress"
    NOT_FINITE = "met a value that is not finite"


@dataclass(frozen=True)
class Solution:
    """What a solver hands back.

    Parameters
    ----------
    point : ndarray
        The minimiser. From `MetricLearner._solve` it is L, of shape (n_outputs, n_columns).
    objective : float
        Its value.
    n_iter : int
        The steps taken.
    outcome : Outcome
        Why they stopped.
    gap : float, default=nan
        An upper limit on objective − optimum, where the solver can prove one.

    Examples
    --------
    >>> import numpy as np, robml
    >>> robml.Solution(point=np.eye(2), objective=0.0, n_iter=1, outcome=robml.Outcome.CONVERGED).gap
    nan
    """

    point: Array
    objective: float
    n_iter: int
    outcome: Outcome
    gap: float = math.nan
