"""A run's answer: each method's score beside its certificate and the constant answer's, and which method is best."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from robml.bounds.tails import clopper_pearson, kl, kl_limit
from robml.evaluation.intervals import ROUNDING, holm
from robml.report.run.results import Results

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
    is_numeric: bool = False  # then the limit is on 90% of the absolute errors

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
        claim = f"90% within {number(self.limit)}" if self.is_numeric else f"error at most {self.limit:.3f}"
        return claim + (f", {self.remark}" if self.remark else "")


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "none"
    return f"{value:.3f}" if abs(value) < 100 and not 0 < abs(value) < 1e-3 else f"{value:.4g}"


def error_certificates(results: Results, dataset: str) -> pd.DataFrame:
    """The rows of bounds.csv that are about the scored classifier's error."""
    name = "holdout_group" if results.data[dataset]["unit"] == "groups" else "holdout_knn"
    name = "holdout_tolerance" if results.score.task == "regression" else name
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
            remark = "no bound was computed"
        elif np.isinf(rows["value"]).any():
            remark = rows.loc[np.isinf(rows["value"]), "note"].iloc[0]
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
                is_numeric=results.score.task == "regression",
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
        lines.append(
            _lead(best, ranked[1], compared[(compared["dataset"] == dataset) & (compared["noise_dim"] == dim)])
        )
    lines.append(_certificate(results, best, len(ranked), dataset, dim))
    if (constant := results.constant_score(dataset)) is not None:
        beaten = score.loss(best.mean) < score.loss(constant)
        lines.append(
            f"The best constant answer scores {number(constant)}" + ("." if beaten else ", and no method beats it.")
        )
    return lines


def _lead(best: Standing, second: Standing, compared: pd.DataFrame) -> str:
    """Holm's family is the best method against each of the others, at this noise dimension."""
    if abs(best.mean - second.mean) <= ROUNDING:
        return f"It ties with {second.method}."
    family = compared[(compared["method_a"] == best.method) | (compared["method_b"] == best.method)]
    is_second = ((family["method_a"] == second.method) | (family["method_b"] == second.method)).to_numpy()
    p = float(holm(family["p_value"].to_numpy(float))[is_second][0])
    lead = f"Its lead over {second.method} ({number(second.mean)})"
    if math.isnan(p):
        return f"{lead} cannot be tested on these splits, so it is not significant."
    adjusted = f"Holm-adjusted p = {p:.2g}" + (f" over {len(family)} rivals" if len(family) > 1 else "")
    return f"{lead} is {'' if p < SIGNIFICANCE else 'not '}significant (paired test, {adjusted})."


def _certificate(results: Results, best: Standing, n_methods: int, dataset: str, dim: int) -> str:
    """The test rows chose the best method, so its certificate must pay for all of them."""
    if math.isnan(best.limit):
        return f"It has no certificate: {best.remark}."
    delta = results.config["bounds"]["delta"]
    data = results.data[dataset]
    chosen = f", allowing for its choice among {n_methods} methods" if n_methods > 1 else ""
    if best.is_numeric:
        return (
            f"With {max(100 - 100 * n_methods * delta, 0):.4g}% confidence if the {data['unit']} are i.i.d.{chosen}, "
            f"at least 90% of a split's predictions are within its tolerance; those average {number(best.limit)}."
        )
    rows = error_certificates(results, dataset)
    rows = rows[(rows["method"] == best.method) & (rows["noise_dim"] == dim)]
    limits = [
        winners_limit(row.empirical, row.value, data["n_test"] if data["unit"] == "rows" else None, delta, n_methods)
        for row in rows.itertuples()
    ]
    is_vacuous = np.mean(limits) >= rows[["baseline", "trivial"]].min(axis=1).mean()
    ending = ", which is vacuous: a constant answer does as well on those test rows" if is_vacuous else ""
    return (
        f"Each split's fit has a certificate on its error, at {100 - 100 * delta:.4g}% confidence if the "
        f"{data['unit']} are i.i.d.{chosen}; those average {np.mean(limits):.3f}{ending}."
    )


def winners_limit(error: float, limit: float, n_rows: int | None, delta: float, candidates: int) -> float:
    """A limit at δ, as it is at δ/candidates. `n_rows` is that of the first split, and None for groups."""
    if candidates == 1 or limit >= 1:
        return limit
    log_delta = math.log(delta)
    if n_rows is None:
        return kl_limit(error, kl(error, limit) * (1 - math.log(candidates) / log_delta))
    # Folds differ in size by a row.
    sizes = range(max(n_rows - 1, 1), n_rows + 2)
    n = min(sizes, key=lambda size: abs(clopper_pearson(round(error * size), size, log_delta) - limit))
    return clopper_pearson(round(error * n), n, log_delta - math.log(candidates))
