"""What is known of a model's worth, as typed facts. `description.py` makes sentences of them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from robml.notices import Notices
from robml.numerics import Array
from robml.rows import BoundRow


class Scored(NamedTuple):
    value: float
    constant: float  # the score of the best answer that ignores the features
    ci_low: float | None = None
    ci_high: float | None = None


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """The model's answer for each held-out row, beside that row's label and group."""

    labels: Array
    predictions: Array
    probabilities: Array | None = None
    groups: Array | None = None  # numbered from 0


@dataclass(frozen=True, kw_only=True)
class Assessment:
    method: str = ""  # its title
    params: dict[str, Any] = field(default_factory=dict)
    table: str = ""
    task: str = "classification"
    unit: str = "rows"  # what it learnt from: rows, pairs or triplets
    n_trained: int = 0  # of those
    n_items: int = 0  # in the training tuples
    n_unused: int = 0  # tuples with items on both sides of the split
    n_scored: int = 0
    n_groups: int = 0  # among the scored rows
    in_time: bool = False  # whether the scored rows are later than the training rows
    n_other_fits: int = 0  # if nothing was held out: the fits that the scores come from
    scores: dict[str, Scored] = field(default_factory=dict)
    bounds: list[BoundRow] = field(default_factory=list)
    delta: float = 0.05
    weights: dict[str, float] = field(default_factory=dict)  # each column's share of the metric
    held_out: HeldOut | None = None
    notices: Notices = field(default_factory=Notices)
    versions: dict[str, str | None] = field(default_factory=dict)
