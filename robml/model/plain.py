"""How a model does, and what is guaranteed, for a reader with no statistics."""

import math

import numpy as np

from robml.model.assessment import Assessment
from robml.model.description import certificate_row, why_uncertified
from robml.model.guarantees import confidence, precision, recall
from robml.notices import Code
from robml.text import plain_number


def in_counts(assessment: Assessment) -> list[str]:
    """How it did on what it had not seen, out of 100."""
    scores = assessment.scores
    held = assessment.held_out
    if not assessment.has_label:
        return []
    if "f1" in scores and "recall" in scores and assessment.unit == "pairs":
        found, right = (scores[name].value for name in ("recall", "precision"))
        return [
            *[f"Of 100 pairs that are the same, it finds {100 * found:.0f}."] * (not math.isnan(found)),
            *[f"Of 100 pairs that it links, {100 * right:.0f} are the same."] * (not math.isnan(right)),
        ]
    if assessment.task == "regression":
        if held is None:
            return []
        sizes = np.abs(held.labels - held.predictions)
        half, most = np.quantile(sizes, [0.5, 0.9], weights=held.weights, method="inverted_cdf")
        return [
            f"Of 100 predictions, 50 are within {plain_number(half)} of the truth, and 90 within {plain_number(most)}."
        ]
    if held is not None and len(assessment.classes) == 2 and np.ptp(held.labels):
        code = assessment.decision.positive if assessment.decision else int(np.bincount(held.labels).argmin())
        name, other = assessment.classes[code], assessment.classes[1 - code]
        found, passed = (recall(assessment, each).value for each in (code, 1 - code))
        return [
            f"Of 100 rows that are {name!r}, it finds {100 * found:.0f}.",
            f"Of 100 that are {other!r}, it wrongly flags {100 * (1 - passed):.0f}.",
        ]
    if "error" not in scores or math.isnan(scores["error"].value):
        return []
    value, constant = scores["error"][:2]
    lines = [f"Of 100 {assessment.unit}, it gets {100 * (1 - value):.0f} right."]
    return lines + [f"Always giving the same answer gets {100 * (1 - constant):.0f}."] * (not math.isnan(constant))


def in_plain_words(assessment: Assessment) -> list[str]:
    """What is guaranteed. Every count is rounded to the safe side."""
    row = certificate_row(assessment)
    if row is None or row.status == "assumption_unmet" or math.isinf(row.value):
        reason = why_uncertified(assessment) if row is None else row.note
        return [f"Nothing is guaranteed: {reason}.", *["These counts are estimates."] * assessment.has_label]
    new = "rows of new groups, each group counting once" if assessment.n_groups else f"new {assessment.unit}"
    if assessment.task == "regression":
        claim = f"at least 90 in 100 predictions for {new} are within {plain_number(row.value, up=True)}"
    else:
        claim = f"it is wrong on at most {math.ceil(100 * row.value - 1e-9)} in 100 {new}"
    decision = assessment.decision
    has_threshold = decision is not None and decision.rule and assessment.held_out is not None
    if decision is not None and has_threshold and not assessment.caveat:
        name = assessment.classes[decision.positive]
        if decision.rule == "precision":
            least = math.floor(100 * precision(assessment, decision.positive).least + 1e-9)
            claim = f"at least {least} in 100 of the {new} that it flags are {name!r}"
        else:
            least = math.floor(100 * recall(assessment, decision.positive).least + 1e-9)
            claim = f"among {new}, it finds at least {least} in 100 of those that are {name!r}"
    opening = "Guaranteed only if the cautions below do not apply" if assessment.notices.doubts else "Guaranteed"
    lines = [f"{opening}, with {confidence(assessment)}: {claim}."]
    if row.status == "vacuous" and not has_threshold:
        lines.append("That is no better than always giving the same answer.")
    later = "later rows, " * (Code.ORDERING_DATE in assessment.notices)
    return [*lines, f"Not guaranteed: any one answer, {later}or {assessment.unit} unlike those that it was tested on."]
