"""A run's answer: each method's score beside its certificate and the constant answer's, and which method is best."""

import math
from dataclasses import dataclass

import pandas as pd

from robml.report.results import Results

SIGNIFICANCE = 0.05


@dataclass(frozen=True, kw_only=True)
class Standing:
    """One method at one noise dimension."""

    method: str
    mean: float
    low: float
    high: float
    n: int
    limit: float  # the mean certificate on its error; NaN if it has none
    remark: str  # on that certificate

    @property
    def score(self) -> str:
        if not self.n:
            return "failed"
        interval = "" if math.isnan(self.low) else f" ({number(self.low)} to {number(self.high)})"
        return number(self.mean) + interval

    @property
    def certificate(self) -> str:
        if math.isnan(self.limit):
            return "none"
        return f"error at most {self.limit:.3f}" + (f", {self.remark}" if self.remark else "")


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "none"
    return f"{value:.3f}" if abs(value) < 100 and not 0 < abs(value) < 1e-3 else f"{value:.4g}"


def error_certificates(results: Results, dataset: str) -> pd.DataFrame:
    """The rows of bounds.csv that are about the scored classifier's error."""
    name = "holdout_group" if results.data[dataset]["unit"] == "groups" else "holdout_knn"
    return results.bounds[(results.bounds["dataset"] == dataset) & (results.bounds["bound"] == name)]


def standings(results: Results, summary: pd.DataFrame, dataset: str, dim: int) -> list[Standing]:
    """In the config's order."""
    scores = summary[(summary["dataset"] == dataset) & (summary["noise_dim"] == dim)].set_index("method")
    bounds = error_certificates(results, dataset)
    found = []
    for method in results.methods:
        rows = bounds[(bounds["method"] == method) & (bounds["noise_dim"] == dim)]
        unmet = rows[rows["status"] == "assumption_unmet"]
        limit = math.nan
        if len(unmet):
            remark = unmet["note"].iloc[0]
        elif rows.empty:
            remark = "the bounds are about classes" if results.score.task == "regression" else "no bound was computed"
        else:
            limit = float(rows["value"].mean())
            remark = "" if limit < rows[["baseline", "trivial"]].min(axis=1).mean() else "vacuous"
        row = scores.loc[method]
        found.append(
            Standing(
                method=method,
                mean=row["mean"],
                low=row["ci_low"],
                high=row["ci_high"],
                n=int(row["n"]),
                limit=limit,
                remark=remark,
            )
        )
    return found


def sentences(results: Results, ranked: list[Standing], compared: pd.DataFrame, dataset: str, dim: int) -> list[str]:
    score = results.score
    ranked = sorted((standing for standing in ranked if standing.n), key=lambda standing: score.loss(standing.mean))
    if not ranked:
        return [f"On {dataset}, every trial failed."]
    best = ranked[0]
    where = f"On {dataset} with {dim} noise columns" if dim else f"On {dataset}"
    verb = "is best, with" if len(ranked) > 1 else "has"
    lines = [f"{where}, {best.method} {verb} a test {score.title} of {best.score}, over {results.splitting(dataset)}."]
    if len(ranked) > 1:
        pair = {best.method, ranked[1].method}
        rows = compared[(compared["dataset"] == dataset) & (compared["noise_dim"] == dim)]
        p = float(rows.loc[rows["method_a"].isin(pair) & rows["method_b"].isin(pair), "p_holm"].iloc[0])
        lead = f"Its lead over {ranked[1].method} ({number(ranked[1].mean)})"
        if math.isnan(p):
            lines.append(f"{lead} cannot be tested on these splits, so it is not significant.")
        else:
            lines.append(
                f"{lead} is {'' if p < SIGNIFICANCE else 'not '}significant (paired test, Holm-adjusted p = {p:.2g})."
            )
    if math.isnan(best.limit):
        lines.append(f"It has no certificate: {best.remark}.")
    else:
        confidence = 100 - 100 * results.config["bounds"]["delta"]
        ending = ", which is vacuous: a constant answer does as well on those test rows" if best.remark else ""
        lines.append(
            f"Each split's fit has a certificate on its error, at {confidence:.4g}% confidence if the "
            f"{results.data[dataset]['unit']} are i.i.d.; those average {best.limit:.3f}{ending}."
        )
    if (constant := results.constant_score(dataset)) is not None:
        beaten = score.loss(best.mean) < score.loss(constant)
        lines.append(
            f"The best constant answer scores {number(constant)}" + ("." if beaten else ", and no method beats it.")
        )
    return lines
