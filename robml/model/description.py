"""A model in plain words, for `robml fit` and `robml inspect`."""

import math
from typing import Any

from robml.datasets.describe import feature_lines
from robml.datasets.schema import TableSchema
from robml.errors import listed
from robml.evaluation.scores import SCORES
from robml.model.assessment import Assessment
from robml.notices import Code
from robml.rows import as_columns
from robml.text import one_line

TOP_COLUMNS = 8
# The bounds on the model's own error, the most fitting first, with what each is about and what it takes for i.i.d.
_CLAIMS = {
    "holdout_group": ("the error on a row of a new group", "groups"),
    "holdout_knn": ("the error on new rows", "rows"),
    "holdout_tuples": ("the error on tuples of new items", "tuples"),
}


def summary(assessment: Assessment) -> list[str]:
    lines = [f"method: {assessment.method}", f"trained on: {trained_on(assessment)}"]
    for name, score in assessment.scores.items():
        line = f"{score_kind(assessment)} {SCORES[name].title}: {_number(name, score.value)}"
        if score.ci_low is not None and score.ci_high is not None and not math.isnan(score.ci_low):
            line += f" (95% interval {_number(name, score.ci_low)} to {_number(name, score.ci_high)})"
        lines.append(f"{line}, {scored_on(assessment)}")
        if not math.isnan(score.constant):
            lines.append(f"  a constant answer ({constant_answer(assessment)}) scores {_number(name, score.constant)}")
    lines += _certificate(assessment)
    if top := list(_heaviest_first(assessment.weights).items())[:TOP_COLUMNS]:
        shares = ", ".join(f"{name} ({share:.0%})" for name, share in top if share > 0)
        lines.append(f"columns that matter most: {shares}")
    return [one_line(line) for line in lines]


def _heaviest_first(weights: dict[str, float]) -> dict[str, float]:
    return dict(sorted(weights.items(), key=lambda item: -item[1]))


def trained_on(assessment: Assessment) -> str:
    if assessment.unit == "rows":
        return f"{assessment.n_trained:,} rows of {assessment.table}"
    text = f"{assessment.n_trained:,} {assessment.unit} of {assessment.n_items:,} items"
    if assessment.n_unused:
        text += f"; {assessment.n_unused:,} with items on both sides are not used"
    return text


def score_kind(assessment: Assessment) -> str:
    return {0: "held-out", 1: "estimate of the"}.get(assessment.n_other_fits, "cross-validated estimate of the")


def scored_on(assessment: Assessment) -> str:
    if assessment.unit != "rows":
        fit = "another" if assessment.n_other_fits else "the"
        return f"on {assessment.n_scored:,} {assessment.unit} of items that {fit} fit never saw"
    if assessment.n_other_fits == 1:
        return "from a fit on the earlier rows"
    if assessment.n_other_fits:
        return f"from {assessment.n_other_fits} folds, each with a fit of its own"
    rows = "later rows" if assessment.in_time else "rows"
    groups = f", from {assessment.n_groups:,} new groups" if assessment.n_groups else ""
    return f"on {assessment.n_scored:,} {rows} that the fit never saw{groups}"


def constant_answer(assessment: Assessment) -> str:
    if assessment.task == "regression":
        return "always the same number"
    answers = {"rows": "always the commonest class", "pairs": "always the commoner label", "triplets": "a coin"}
    return answers[assessment.unit]


def why_uncertified(assessment: Assessment) -> str:
    if assessment.unit != "rows":
        return "the model saw every item; an estimate from another fit guarantees nothing about it"
    if assessment.n_other_fits:
        return "the model saw every row; an estimate from other fits guarantees nothing about it"
    return "the bounds are about classes, and a numeric target's loss has no limit"


def doubt(assessment: Assessment) -> str:
    if Code.REPEATING_ID in assessment.notices:
        return "see the warning about an id that repeats"
    return ""


def as_about(assessment: Assessment, schema: TableSchema) -> dict[str, Any]:
    """The assessment as the dict of words and numbers that `Model.about` is."""
    about = {
        "method": assessment.method,
        "trained_on": trained_on(assessment),
        "scores": {
            name: {key: value for key, value in score._asdict().items() if value is not None}
            for name, score in assessment.scores.items()
        },
        "score_kind": score_kind(assessment),
        "scored_on": scored_on(assessment),
        "constant_answer": constant_answer(assessment),
        "bounds": list(map(as_columns, assessment.bounds)),
        "uncertified": why_uncertified(assessment),
        "importances": _heaviest_first(assessment.weights),
        "delta": assessment.delta,
        "versions": assessment.versions,
    }
    if assessment.unit == "rows":
        return about | {"params": assessment.params, "doubt": doubt(assessment)}
    return about | {"id_column": schema.item_id, "spellings": schema.verdicts}


def _number(name: str, value: float) -> str:
    return f"{value:.4g}" if name in ("rmse", "mae") else f"{value:.3f}"


def _certificate(assessment: Assessment) -> list[str]:
    rows = {row.bound: row for row in assessment.bounds}
    name = next((name for name in _CLAIMS if name in rows), None)
    if name is None:
        return [f"certificate: none, as {why_uncertified(assessment)}"]
    row = rows[name]
    if row.status == "assumption_unmet":
        return [f"certificate: none, as an assumption is unmet: {row.note}"]
    what, units = _CLAIMS[name]
    limit = math.ceil(1000 * row.value - 1e-9) / 1000
    lines = [
        f"certificate: with {100 - 100 * assessment.delta:.4g}% confidence, {what} is at most {limit:.3f} ({name})"
    ]
    if row.note:
        lines.append(f"  it stands on {row.note}")
    if row.status == "vacuous":
        lines.append(f"  that is vacuous: no better than a constant answer. More held-out {units} would tighten it")
    lines.append(f"  it assumes that held-out and new {units} are drawn independently from one population (i.i.d.)")
    if doubt(assessment):
        lines.append(f"  {doubt(assessment)}")
    return lines


def describe_model(schema: TableSchema, assessment: Assessment) -> list[str]:
    lines = [f"a robml model of {len(schema.features)} features, written by robml {assessment.versions['robml']}"]
    if schema.label.name:
        classes = listed(sorted(schema.label.levels), 30) if schema.label.levels else "a number"
        lines.append(f"label: {schema.label.name} ({classes})")
    if schema.ids:
        lines.append("passed through: " + listed(feature.name for feature in schema.ids))
    lines.append("features:")
    lines += feature_lines(schema)
    return [*map(one_line, lines), *summary(assessment)]
