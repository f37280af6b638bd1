"""How a model does, and what is guaranteed, for a reader with no statistics."""

import math

import numpy as np

from robml.model.assessment import Assessment, HeldOut
from robml.model.description import certificate_row, scored_on, why_uncertified
from robml.model.guarantees import confidence, precision, recall
from robml.notices import Code
from robml.text import plain_number


def error_quantiles(held: HeldOut, shares: list[float]) -> list[float]:
    sizes = np.abs(held.labels - held.predictions)
    return np.quantile(sizes, shares, weights=held.weights, method="inverted_cdf").tolist()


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
        half, most = error_quantiles(held, [0.5, 0.9])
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


def how_measured(assessment: Assessment) -> str:
    if assessment.unit != "rows" or assessment.n_other_fits < 2:
        return f"That was measured {scored_on(assessment)}."
    if assessment.in_time:
        return f"That was measured on the latest {assessment.n_scored:,} rows, each predicted from earlier rows alone."
    return "That was measured on every row, by copies of the model that had not seen it."


def against_obvious(assessment: Assessment) -> list[str]:
    """For rows in time: how it compares with repeating an earlier label."""
    if assessment.obvious is None:
        return []
    title, name, value, ours = assessment.obvious
    if name == "mae":
        sizes = f"That is off by {plain_number(value)} on average, and the model by {plain_number(ours)}."
    else:
        sizes = f"That is wrong on {100 * value:.0f} in 100 rows, and the model on {100 * ours:.0f}."
    return [f"It {'beats' if ours < value else 'does not beat'} the obvious guess, which is {title}.", sizes]


def in_plain_words(assessment: Assessment) -> list[str]:
    """What is guaranteed. Every count is rounded to the safe side."""
    row = certificate_row(assessment)
    if row is None or row.status == "assumption_unmet" or math.isinf(row.value):
        reason = why_uncertified(assessment) if row is None else row.note
        if assessment.in_time:
            reason = "the future need not be like the past"
        elif assessment.n_other_fits and assessment.unit == "rows":
            reason = "the model learnt from every row, so none was left to test it"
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
