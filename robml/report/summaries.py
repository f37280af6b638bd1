"""summary.csv and comparisons.csv, of the first score."""

import itertools
import math

import pandas as pd

from robml.evaluation.intervals import ROUNDING, Estimate, as_share, holm
from robml.report.results import Results


def summary(results: Results) -> pd.DataFrame:
    keys = [*results.panel, "noise_dim", "method"]
    score = results.score
    rows = []
    for key, trials in results.trials.groupby(keys):
        data = results.data[key[0]]
        estimate = results.estimate(key[0], trials)
        # Splits that happen to agree show no spread, and their test rows still leave doubt.
        if score.is_share and (results.shares_test_rows(key[0]) or (estimate.n > 1 and math.isnan(estimate.ci_low))):
            most = data["n_test"] if results.score_names[0] == "error" else math.inf
            if score.rests_on_rarest and results.shares_test_rows(key[0]):
                most = data.get("n_rarest", most)
            estimate = as_share(estimate, min(data["n_test_units"], most), most)
        rows.append((*key, *estimate, trials["score"].isna().sum(), results.score_names[0]))
    table = pd.DataFrame(rows, columns=[*keys, *Estimate._fields, "failed", "score"]).drop(columns="p_value")
    return table.assign(ci_low=table["ci_low"].clip(lower=score.low), ci_high=table["ci_high"].clip(upper=score.high))


def comparisons(results: Results) -> pd.DataFrame:
    """method_a's score minus method_b's. Holm's family is every pair at every noise dimension of one dataset."""
    rows = []
    for key, trials in results.trials.groupby([*results.panel, "noise_dim"]):
        for (first, ours), (second, theirs) in itertools.combinations(trials.groupby("method"), 2):
            estimate = results.estimate(key[0], ours, minus=theirs)
            if results.manifest["format"] == 1 and estimate.n > 1 and math.isnan(estimate.ci_low):
                estimate = estimate._replace(ci_low=estimate.mean, ci_high=estimate.mean)  # as its release gave it
            if abs(estimate.mean) <= ROUNDING:
                estimate = estimate._replace(mean=0.0)
            better = first if results.score.loss(estimate.mean) < 0 else second
            rows.append((*key, first, second, *estimate, better if estimate.mean and estimate.n else ""))
    names = [*results.panel, "noise_dim", "method_a", "method_b", "difference", *Estimate._fields[1:]]
    table = pd.DataFrame(rows, columns=[*names, "better"])
    adjusted = table.groupby(results.panel)["p_value"].transform(lambda family: holm(family.to_numpy(float)))
    table.insert(len(names) - 1, "p_holm", adjusted)
    return table
