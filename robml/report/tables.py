"""summary.csv and comparisons.csv."""

import itertools

import pandas as pd

from robml.report.results import Results
from robml.report.statistics import Estimate, corrected_t, holm


def summary(results: Results) -> pd.DataFrame:
    keys = [*results.panel, "noise_dim", "method"]
    rows = [
        (*key, *corrected_t(errors.to_numpy(float), results.overlap(key[0])), errors.isna().sum())
        for key, errors in results.trials.groupby(keys)["test_error"]
    ]
    table = pd.DataFrame(rows, columns=[*keys, *Estimate._fields, "failed"]).drop(columns="p_value")
    return table.assign(ci_low=table["ci_low"].clip(lower=0.0), ci_high=table["ci_high"].clip(upper=1.0))


def comparisons(results: Results) -> pd.DataFrame:
    """method_a's error minus method_b's. Holm's family is every pair at every noise dimension of one dataset."""
    rows = []
    for key, trials in results.trials.groupby([*results.panel, "noise_dim"]):
        errors = trials.pivot(index="split", columns="method", values="test_error")
        for first, second in itertools.combinations(errors.columns, 2):
            differences = (errors[first] - errors[second]).to_numpy(float)
            rows.append((*key, first, second, *corrected_t(differences, results.overlap(key[0]))))
    names = [*results.panel, "noise_dim", "method_a", "method_b", "difference", *Estimate._fields[1:]]
    table = pd.DataFrame(rows, columns=names)
    adjusted = table.groupby(results.panel)["p_value"].transform(lambda family: holm(family.to_numpy(float)))
    table.insert(len(names) - 1, "p_holm", adjusted)
    return table
