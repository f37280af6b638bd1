"""A Rule: a bound, with the rows and the assumptions that it needs, declared."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from robml.bounds import Bound
from robml.certificate.evidence import Evidence
from robml.certificate.needed import LogRows


class Finding(NamedTuple):
    bound: Bound
    test: float = math.nan  # the same quantity on the test rows
    euclidean: float = math.nan  # and for the identity metric
    members: int = 2  # rows in each term of `test`
    needed: LogRows | None = None  # from a value to the logarithm of the rows at which the bound would have it


class Need(NamedTuple):
    holds: Callable[[Evidence], object]
    otherwise: str  # the note, if it does not


@dataclass(frozen=True, kw_only=True)
class Rule:
    measure: Callable[[Evidence], Finding]
    rows: Literal["training", "held_out", "all"]  # which must be an i.i.d. sample that fixed nothing but the fit
    about: tuple[Need, ...] = ()  # what kind of learner it is about; else it is `not_applicable`
    assumes: tuple[Need, ...] = ()  # what it cannot be computed without; else it is `assumption_unmet`
    counts_groups: bool = False
    asked: Need | None = None  # if it is computed only on request
    is_numeric: bool = False  # whether it is about a numeric target, and not about classes

    def __call__(self, evidence: Evidence) -> Finding:
        return self.measure(evidence)


Measure = Callable[[Evidence], Finding]


def rule(
    rows: Literal["training", "held_out", "all"],
    about: tuple[Need, ...] = (),
    assumes: tuple[Need, ...] = (),
    counts_groups: bool = False,
    asked: Need | None = None,
) -> Callable[[Measure], Rule]:
    return lambda measure: Rule(
        measure=measure, rows=rows, about=about, assumes=assumes, counts_groups=counts_groups, asked=asked
    )


METRIC = Need(lambda evidence: evidence.space, "the estimator has no transform, so it defines no metric")
MAHALANOBIS = Need(
    lambda evidence: evidence.space and evidence.space.is_mahalanobis,
    "it needs a Mahalanobis distance on the columns, not a kernel, similarity or other map",
)
BALL = Need(
    lambda evidence: evidence.ball and evidence.ball.radius > 0,
    "bounded support: no radius was stated, and no two distinct validation rows give one",
)
MOVE = Need(lambda evidence: evidence.settings.move is not None, "it is computed when `move` gives a radius")


def held_out(least: int) -> Need:
    return Need(
        lambda evidence: evidence.test and len(evidence.test.y) >= least, f"it needs {least} or more held-out rows"
    )
