"""A model in plain words, for `robml fit` and `robml inspect`."""

import math
import shlex
from dataclasses import replace
from typing import Any

import numpy as np

from robml.bounds.conformal import TOLERANCE_COVERAGE, complement, units_needed
from robml.datasets.dataset import feature_lines
from robml.datasets.schema import TableSchema
from robml.errors import listed
from robml.evaluation.scores import SCORES
from robml.files.rows import BoundRow, as_columns
from robml.model.assessment import Assessment, Decision
from robml.model.guarantees import Rate, confidence, new_rows, percent, precision, recall, too_few
from robml.notices import Code
from robml.text import one_line, plain_number

TOP_COLUMNS = 5
SMALL_TABLE = 500  # training rows, below which holding some out costs about 5% of the error
EVERY_ROW = "  --holdout 0 would learn from every row, and give estimates in place of this certificate"
UNBALANCED = 3  # the commonest class has at least so many times the rows of the rarest
MAX_RECALLS = 4
_OF_GROUPS = "the error on a row of a new group"
# The bounds on the model's own error, the most fitting first, with what each is about and what it takes for i.i.d.
_CLAIMS = {
    "holdout_group": (_OF_GROUPS, "groups"),
    "holdout_knn": ("the error on new rows", "rows"),
    "holdout_tuples": ("the error on tuples of new items", "tuples"),
    "holdout_tolerance": ("predictions", "rows"),
}


def summary(assessment: Assessment, with_method: bool = True) -> list[str]:
    lines = [f"method: {assessment.method}"] * with_method
    if assessment.plan and with_method:
        lines.append(f"  planned: {assessment.plan}")
    lines.append(f"trained on: {trained_on(assessment)}")
    if not assessment.has_label:
        return list(map(one_line, lines))
    for part in (score_lines, obvious_lines, trend_lines, certificate_lines, class_lines):
        lines += part(assessment)
    return [one_line(line) for line in lines + _column_lines(assessment)]


def score_lines(assessment: Assessment) -> list[str]:
    lines: list[str] = []
    for name, score in assessment.scores.items():
        line = f"{score_kind(assessment)} {score_title(name)}: {_number(name, score.value)}"
        if score.ci_low is not None and score.ci_high is not None and not math.isnan(score.ci_low):
            is_exact = name == "error" and not (assessment.n_groups or assessment.flaw)
            interval = f"{_number(name, score.ci_low)} to {_number(name, score.ci_high)}"
            line += f" ({'' if is_exact else 'approximate '}95% interval {interval})"
        lines.append(line if lines else f"{line}, {scored_on(assessment)}")
        if not math.isnan(score.constant):
            lines.append(f"  a constant answer ({constant_answer(assessment)}) scores {_number(name, score.constant)}")
    return lines


def obvious_lines(assessment: Assessment) -> list[str]:
    if assessment.obvious is None:
        return []
    title, name, value, ours = assessment.obvious
    verdict = "the model beats it" if ours < value else "the model does not beat it"
    return [
        f"  the obvious guess is {title}. Its {score_title(name)} is {_number(name, value)}, and ours "
        f"{_number(name, ours)}: {verdict}"
    ]


def trend_lines(assessment: Assessment) -> list[str]:
    if assessment.trend is None:
        return []
    change = max(assessment.trend.rate * assessment.trend.reach, -1)
    return [
        f"trend: predictions for later rows are {'raised' if change > 0 else 'lowered'} as time goes on, by up to "
        f"{abs(change):.1%}. The scores above do not include that"
    ]


def score_title(name: str) -> str:
    return SCORES[name].title if name in SCORES else {"f1": "F1"}.get(name, name)


def _column_lines(assessment: Assessment) -> list[str]:
    if assessment.importances:
        clear = [(name, found) for name, found in assessment.importances.items() if found.rise > 2 * found.error]
        rises = ", ".join(f"{name} ({found.rise:.2g} ± {found.error:.1g})" for name, found in clear[:TOP_COLUMNS])
        return [
            f"columns that matter most: {rises or 'none does clearly, on these held-out rows'}",
            *["  each is the rise in the held-out loss when that column is shuffled, ± its standard error"]
            * bool(clear),
        ]
    top = list(_heaviest_first(assessment.weights).items())[:TOP_COLUMNS]
    shares = ", ".join(f"{name} ({share:.0%})" for name, share in top if share > 0)
    return [f"heaviest columns in the distance: {shares}"] if shares else []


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
    if assessment.in_time and assessment.n_other_fits:
        return "backtested estimate of the"
    return {0: "held-out", 1: "estimate of the"}.get(assessment.n_other_fits, "cross-validated estimate of the")


def scored_on(assessment: Assessment) -> str:
    if assessment.unit != "rows" and assessment.n_other_fits > 1:
        return f"on the {assessment.n_scored:,} labelled pairs, each scored by a fit that did not see its label"
    if assessment.unit != "rows":
        fit = "another" if assessment.n_other_fits else "the"
        return f"on {assessment.n_scored:,} {assessment.unit} of items that {fit} fit never saw"
    if assessment.n_other_fits == 1:
        return "from a fit on the earlier rows"
    if assessment.in_time and assessment.n_other_fits:
        return (
            f"on the latest {assessment.n_scored:,} rows, from {assessment.n_other_fits} fits on the rows before them"
        )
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
    if not assessment.has_label:
        return "it has no label"
    if assessment.in_time:
        return "rows in time order are not an i.i.d. sample, so the model was fitted on all of them"
    if assessment.n_other_fits:
        return "the model saw every row; an estimate from other fits guarantees nothing about it"
    return "a model of a numeric target that was saved in format 1 must be fitted again for one"


def doubt(assessment: Assessment) -> str:
    return "; ".join(f"see the warning about {notice.wording.doubt}" for notice in assessment.notices.doubts)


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
        "bounds": [_as_released(row) for row in assessment.bounds],
        "uncertified": why_uncertified(assessment),
        "importances": _heaviest_first(assessment.weights),
        "delta": assessment.delta,
        "versions": assessment.versions,
    }
    if assessment.unit == "rows":
        return about | {"params": assessment.params, "doubt": doubt(assessment)}
    return about | {"id_column": schema.item_id, "spellings": schema.verdicts}


def _as_released(row: BoundRow) -> dict[str, Any]:
    return {key: value for key, value in as_columns(row).items() if not key.endswith("rows_needed")}


def _number(name: str, value: float) -> str:
    return plain_number(value) if name in ("rmse", "mae") else f"{value:.3f}"


def certificate_row(assessment: Assessment) -> BoundRow | None:
    """The bound on the model's own error."""
    rows = {row.bound: row for row in assessment.bounds}
    return next((rows[name] for name in _CLAIMS if name in rows), None)


def bound_columns(assessment: Assessment) -> list[dict[str, Any]]:
    """The bounds in the columns of bounds.csv, with any doubt in their notes."""
    doubts = [f"in doubt: {notice.wording.doubt}" for notice in assessment.notices.doubts]
    return [as_columns(replace(row, note="; ".join(filter(None, [row.note, *doubts])))) for row in assessment.bounds]


def rounded_up(value: float, decimals: int | None = None) -> str:
    """An upper limit, to so many decimals or else to three digits."""
    if decimals is not None:
        return f"{math.ceil(10**decimals * value - 1e-9) / 10**decimals:.{decimals}f}"
    return plain_number(value, up=True)


def rounded_down(share: float) -> str:
    return f"{math.floor(1000 * share + 1e-9) / 1000:.3f}"


def certificate_lines(assessment: Assessment) -> list[str]:
    row = certificate_row(assessment)
    if row is None:
        return [f"certificate: none, as {why_uncertified(assessment)}"]
    what, units = _CLAIMS[row.bound]
    units = "groups" if assessment.n_groups else units
    is_numeric = row.bound == "holdout_tolerance"
    doubts = [f"  in doubt: {notice}" for notice in assessment.notices.doubts]
    if row.status == "assumption_unmet":
        estimate = (
            f"  as an estimate, {percent(TOLERANCE_COVERAGE)} of predictions are within {plain_number(row.empirical)}"
        )
        return [f"certificate: none, as an assumption is unmet: {row.note}", *[estimate] * is_numeric, *doubts]
    if math.isinf(row.value):
        return [
            f"certificate: none, as {row.note}, and there are {assessment.n_groups or assessment.n_scored}",
            EVERY_ROW,
            *doubts,
        ]
    if is_numeric:
        claim = f"at least {percent(TOLERANCE_COVERAGE)} of predictions are within {rounded_up(row.value)}"
    else:
        claim = f"{what} is at most {rounded_up(row.value, 3)}"
    lines = [f"certificate: with {confidence(assessment)}, {claim} ({row.bound})"]
    if row.note:
        lines.append(f"  it stands on {row.note}")
    if what == _OF_GROUPS:
        lines[-1] += f", whose mean error is {row.empirical:.3f}"
    if what == _OF_GROUPS and (error := assessment.scores.get("error")) and error.value > row.value:
        lines.append("  the error over all rows is above it: large groups are harder, and it is no limit on rows")
    if row.status == "vacuous" and assessment.decision is not None and assessment.decision.rule:
        lines.append("  a constant answer may err less, as the threshold below does not aim at the fewest errors")
    elif row.status == "vacuous":
        can_tighten = not row.empirical >= row.baseline
        advice = f"More held-out {units} would tighten it" if can_tighten else "The model itself does no better"
        lines.append(f"  that is vacuous: no better than a constant answer. {advice}")
    lines.append(f"  it assumes that held-out and new {units} are drawn independently from one population (i.i.d.)")
    if Code.ORDERING_DATE in assessment.notices:
        lines[0] += ", for rows of the same period; it is not about later rows"
    says_little = row.status == "vacuous" and not (assessment.decision and assessment.decision.rule)
    if assessment.unit == "rows" and (says_little or assessment.n_trained < SMALL_TABLE):
        lines.append(EVERY_ROW)
    return lines + doubts


def class_lines(assessment: Assessment) -> list[str]:
    """The threshold and what it promises; or, if the classes are unbalanced, each one's recall."""
    decision = assessment.decision
    classes = assessment.classes
    lines = [] if decision is None or not decision.rule else _threshold_lines(assessment, decision)
    if assessment.held_out is None or not classes:
        return lines
    sure = "estimated" if assessment.caveat else "certified"
    kind = "limits are estimates" if assessment.caveat else f"each limit has {confidence(assessment)}"

    def worded(rate: Rate) -> str:
        return f"{rate.value:.3f} of {rate.n_rows:,} ({sure} at least {rounded_down(rate.least)})"

    if decision is not None:
        name = classes[decision.positive]
        rates = {"recall": recall(assessment, decision.positive), "precision": precision(assessment, decision.positive)}
        for title, rate in rates.items():
            if rate.n_rows:
                lines.append(f"  {title} of {name!r}: {worded(rate)}")
        if (negatives := recall(assessment, 1 - decision.positive)).n_rows:
            lines.append(f"  recall of {classes[1 - decision.positive]!r}: {worded(negatives)}")
        if assessment.n_groups:
            lines.append("  each group counts once; a recall is the mean over the groups that have that class")
        return lines if decision.rule else [f"the positive class ({kind}):", *lines]
    sizes = np.bincount(assessment.held_out.labels, minlength=len(classes))
    present = np.flatnonzero(sizes)
    if sizes.max() < UNBALANCED * sizes.min() or len(classes) > sizes.sum() / 5:
        return []
    lines = [f"the classes are unbalanced; recall, the share of a class's rows that are found ({kind}):"]
    for code in present[np.argsort(sizes[present], kind="stable")][:MAX_RECALLS].tolist():
        lines.append(f"  {classes[code]}: {worded(recall(assessment, code))}")
    if len(classes) == 2:
        return [*lines, f"  to find more of them: --positive {shlex.quote(classes[int(sizes.argmin())])} --recall 0.8"]
    return [*lines, "  for sets that cover every class: robml predict --coverage 0.9 --by-class"]


def _threshold_lines(assessment: Assessment, decision: Decision) -> list[str]:
    name = assessment.classes[decision.positive] if assessment.classes else "the same"
    if decision.rule == "f1":
        why = "which aims at the highest F1; --recall or --precision sets another"
    elif decision.rule == "cost_ratio":
        why = f"as a miss costs {decision.target:g} false alarms"
    else:
        kind = "as an estimate" if assessment.caveat else f"with {confidence(assessment)}"
        why = f"so that, {kind}, its {decision.rule} on {new_rows(assessment)} is at least {decision.target:g}"
    if 0 < decision.threshold < math.inf:
        return [f"threshold: {name!r} is predicted from a probability of {decision.threshold:.3g}, {why}"]
    needed = units_needed(complement(decision.target), assessment.delta)
    if math.isinf(decision.threshold):
        needs = too_few(assessment, needed, " flagged with no error, and more for each error")
        return [f"threshold: {name!r} is never predicted, as no precision of {decision.target:g} is certified; {needs}"]
    needs = too_few(assessment, needed, " of that class, with a probability above 0")
    return [f"threshold: {name!r} is always predicted, as nothing less certifies that {decision.rule}; {needs}"]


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


def next_command(assessment: Assessment, path: str) -> str:
    """The command that a user will most likely want for a model just saved."""
    if not assessment.has_label:
        return f"robml neighbors {path} TABLE.csv --among TABLE.csv --out neighbors.csv"
    if assessment.unit == "pairs":
        return f"robml match {path} ITEMS.csv --out links.csv"
    if assessment.unit == "triplets":
        return f"robml predict {path} ITEMS.csv --triplets NEW.csv --out predictions.csv"
    return f"robml predict {path} NEW.csv --out predictions.csv"
