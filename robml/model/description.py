"""A model in plain words, for `robml fit` and `robml inspect`."""

import math
from typing import Any

from robml.errors import listed
from robml.evaluation.scores import SCORES
from robml.model.model import Model
from robml.text import one_line

MAX_COLUMNS = 60
TOP_COLUMNS = 8
# The bounds on the model's own error, the most fitting first, with what each is about and what it takes for i.i.d.
_CLAIMS = {
    "holdout_group": ("the error on a row of a new group", "groups"),
    "holdout_knn": ("the error on new rows", "rows"),
    "holdout_tuples": ("the error on tuples of new items", "tuples"),
}


def summary(model: Model) -> list[str]:
    about = model.about
    lines = [f"method: {about['method']}", f"trained on: {about['trained_on']}"]
    for name, score in about["scores"].items():
        title = SCORES[name].title if name in SCORES else name.replace("_", " ")
        line = f"{about['score_kind']} {title}: {_number(name, score['value'])}"
        if not math.isnan(score.get("ci_low", math.nan)):
            line += f" (95% interval {_number(name, score['ci_low'])} to {_number(name, score['ci_high'])})"
        lines.append(f"{line}, {about['scored_on']}")
        if not math.isnan(score["constant"]):
            lines.append(f"  a constant answer ({about['constant_answer']}) scores {_number(name, score['constant'])}")
    lines += _certificate(about)
    if top := list(about["importances"].items())[:TOP_COLUMNS]:
        lines.append(
            "columns that matter most: " + ", ".join(f"{name} ({share:.0%})" for name, share in top if share > 0)
        )
    return [one_line(line) for line in lines]


def _number(name: str, value: float) -> str:
    return f"{value:.4g}" if name in ("rmse", "mae") else f"{value:.3f}"


def _certificate(about: dict[str, Any]) -> list[str]:
    rows = {row["bound"]: row for row in about["bounds"]}
    name = next((name for name in _CLAIMS if name in rows), None)
    if name is None:
        return [f"certificate: none, as {about['uncertified']}"]
    row = rows[name]
    if row["status"] == "assumption_unmet":
        return [f"certificate: none, as an assumption is unmet: {row['note']}"]
    what, units = _CLAIMS[name]
    limit = math.ceil(1000 * row["value"] - 1e-9) / 1000
    lines = [f"certificate: with {100 - 100 * about['delta']:.4g}% confidence, {what} is at most {limit:.3f} ({name})"]
    if row["note"]:
        lines.append(f"  it stands on {row['note']}")
    if row["status"] == "vacuous":
        lines.append(f"  that is vacuous: no better than a constant answer. More held-out {units} would tighten it")
    lines.append(f"  it assumes that held-out and new {units} are drawn independently from one population (i.i.d.)")
    if about.get("doubt"):
        lines.append(f"  {about['doubt']}")
    return lines


def describe_model(model: Model) -> list[str]:
    schema = model.schema
    lines = [f"a robml model of {len(schema.features)} features, written by robml {model.about['versions']['robml']}"]
    if schema.label.name:
        classes = listed(sorted(schema.label.levels), 30) if schema.label.levels else "a number"
        lines.append(f"label: {schema.label.name} ({classes})")
    if schema.ids:
        lines.append("passed through: " + listed(feature.name for feature in schema.ids))
    lines.append("features:")
    for feature in schema.features[:MAX_COLUMNS]:
        content = f"text, {len(feature.levels)} values: {listed(feature.levels, 4)}" if feature.levels else "number"
        lines.append(f"  {feature.name:<24}  {content}")
    if len(schema.features) > MAX_COLUMNS:
        lines.append(f"  and {len(schema.features) - MAX_COLUMNS} more")
    return [*map(one_line, lines), *summary(model)]
