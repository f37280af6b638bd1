"""A later table's labelled rows: their scores, and whether they refute the certificate."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robml.bounds.conformal import TOLERANCE_COVERAGE, ratio_limit
from robml.datasets.schema import TableSchema
from robml.evaluation.scores import SCORES, Answers, constant_score
from robml.model.applying import Chunk
from robml.model.assessment import Assessment
from robml.model.description import certificate_row, rounded_up
from robml.model.guarantees import percent
from robml.numerics import Array
from robml.numerics.row_info import take

# The chance that rows which are as the certificate assumes refute a true one.
REFUTATION_LEVEL = 0.001


class Claim(NamedTuple):
    """At most `limit` of the counted rows are missed."""

    text: str
    limit: float
    missed: Array
    counted: Array


class Scorecard:
    def __init__(self, assessment: Assessment, schema: TableSchema, level: float = REFUTATION_LEVEL) -> None:
        self.assessment = assessment
        self.schema = schema
        self.level = level
        self.n_classes = len(schema.label.levels or [])
        self.names = [name for name in assessment.scores if SCORES[name].needs != "precisions"] or ["error"]
        self._labels: list[Array] = []
        self._answers: list[Answers] = []
        self._groups: list[Array | None] = []

    def add(self, chunk: Chunk, predictions: Array, probabilities: Array | None) -> None:
        """Keep the labelled rows' answers, whose probabilities are by class code."""
        if chunk.y is None or not (known := ~np.isnan(chunk.y)).any():
            return
        kind = np.int32 if self.n_classes else np.float64
        kept = None
        if probabilities is not None and any(SCORES[name].needs == "probabilities" for name in self.names):
            kept = probabilities[known]
        self._labels.append(chunk.y[known].astype(kind))
        self._answers.append(Answers(predictions[known].astype(kind), kept))
        self._groups.append(take(self.schema.read_later_groups(chunk.table), known))

    def forget(self) -> None:
        """Drop the rows so far, as a later chunk showed that the labels cannot be used."""
        self._labels.clear()

    def __bool__(self) -> bool:
        return bool(self._labels)

    @cached_property
    def _rows(self) -> tuple[Array, Answers]:
        y = np.concatenate(self._labels)
        answers = Answers.joined(self._answers)
        if self.n_classes and (y < 0).any():
            # The classes that the model lacks count as one more.
            y = np.where(y < 0, self.n_classes, y)
            if answers.probabilities is not None:
                answers = answers._replace(probabilities=np.pad(answers.probabilities, ((0, 0), (0, 1))))
        return y, answers

    @cached_property
    def scores(self) -> dict[str, float]:
        return {name: SCORES[name].function(*self._rows) for name in self.names} if self else {}

    def _claims(self) -> Iterator[Claim]:
        y, answers = self._rows
        row = certificate_row(self.assessment)
        everything = np.ones(len(y), dtype=bool)
        wrong = answers.predictions != y
        if row is not None and not self.n_classes and math.isfinite(row.value):
            text = f"{percent(TOLERANCE_COVERAGE)} of predictions within {rounded_up(row.value)}"
            yield Claim(text, 1 - TOLERANCE_COVERAGE, np.abs(answers.predictions - y) > row.value, everything)
        elif row is not None and math.isfinite(row.value):
            yield Claim(f"an error of at most {rounded_up(row.value, 3)}", row.value, wrong, everything)
        decision = self.assessment.decision
        if decision is not None and decision.rule in ("recall", "precision"):
            counted = (y if decision.rule == "recall" else answers.predictions) == decision.positive
            yield Claim(f"a {decision.rule} of at least {decision.target:g}", 1 - decision.target, wrong, counted)

    @cached_property
    def _verdicts(self) -> list[tuple[Claim, bool]] | None:
        """Each claim, and whether it is refuted; None if the rows' groups are needed and not known."""
        groups = None
        if self.assessment.n_groups:
            known = [part for part in self._groups if part is not None]
            if len(known) < len(self._groups):
                return None
            groups = np.unique(np.concatenate(known), return_inverse=True)[1]
        claims = list(self._claims())
        return [
            (claim, 1 - ratio_limit(~claim.missed, claim.counted, groups, self.level / len(claims)) > claim.limit)
            for claim in claims
        ]

    @property
    def refuted(self) -> bool | None:
        """None without labels."""
        return any(is_refuted for _, is_refuted in self._verdicts or []) if self else None

    def lines(self) -> list[str]:
        if not self:
            return []
        y = self._rows[0]
        n_classes = max(self.n_classes, int(y.max()) + 1) if self.n_classes else 0
        lines = [
            f"{SCORES[name].title} on the {len(y)} labelled rows: {value:.4g}; "
            f"a constant answer scores {constant_score(name, y, n_classes):.4g}"
            for name, value in self.scores.items()
        ]
        if self._verdicts is None:
            return [*lines, "  the certificate counts groups, and cannot be judged without each row's group"]
        row = certificate_row(self.assessment)
        what = "estimate" if row is not None and row.status == "assumption_unmet" else "certificate"
        for claim, is_refuted in self._verdicts:
            share = f"{claim.missed[claim.counted].mean():.1%}" if claim.counted.any() else "none"
            if is_refuted:
                verdict = f"is refuted: {share} of these rows miss it, so they are unlike the held-out rows"
            else:
                verdict = "is consistent with these rows"
            lines.append(f"  the {what} of {claim.text} {verdict}")
        return lines
