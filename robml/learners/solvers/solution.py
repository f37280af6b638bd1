"""What a solver hands back."""

import math
from dataclasses import dataclass
from enum import Enum

from robml.numerics import Array


class Outcome(Enum):
    CONVERGED = "converged"
    OUT_OF_ITERATIONS = "reached the iteration limit"
    STALLED = "could make no more progress"
    NOT_FINITE = "met a value that is not finite"


@dataclass(frozen=True)
class Solution:
    point: Array
    objective: float
    n_iter: int
    outcome: Outcome
    gap: float = math.nan  # an upper limit on objective − optimum, where the solver can prove one
