"""The experimental claims of Verma & Branson's Section 5, and the rule that gives each a verdict.

A claim's effect is a difference of test errors, paired over splits, with its corrected 95% interval.

- A claim that the effect exists is reproduced if the interval lies above 0. Otherwise it is not reproduced if
  the interval lies below MARGIN.
- A claim that the effect is small is reproduced if the interval lies below MARGIN. Otherwise it is not
  reproduced if the interval lies above 0.
- Anything else is inconclusive.
"""

import math
from typing import NamedTuple

import pandas as pd

from robml.evaluation.intervals import Estimate
from robml.report.results import Results

MARGIN = 0.05
# An effect that is the same on so many splits, as when tuning always picks no penalty, is taken as exact.
AGREEING_SPLITS = 10
COLUMNS = ["claim", "dataset", "convention", "verdict", "effect", "ci_low", "ci_high", "n", "noise_dim", "measures"]


class Claim(NamedTuple):
    """The effect is `first`'s error at the most noise, minus `second`'s, or minus its own without noise."""

    first: str
    second: str | None
    small: bool = False


CLAIMS = {
    "lmnn_degrades": Claim("lmnn", None),
    "itml_degrades": Claim("itml", None),
    "lmnn_falls_to_euclidean": Claim("euclidean", "lmnn", small=True),
    "itml_falls_to_euclidean": Claim("euclidean", "itml", small=True),
    "regularized_lmnn_improves": Claim("lmnn", "lmnn_frobenius"),
    "regularized_itml_improves": Claim("itml", "itml_rank_one"),
    "regularized_itml_stays_flat": Claim("itml_rank_one", None, small=True),
}


def verdict(effect: Estimate, small: bool) -> str:
    exists = effect.ci_low > 0
    is_small = effect.ci_high < MARGIN
    supported, contradicted = (is_small, exists) if small else (exists, is_small)
    return "reproduced" if supported else "not_reproduced" if contradicted else "inconclusive"


def claims(results: Results) -> pd.DataFrame:
    """A row for each claim whose methods the folder has, under the names that the shipped configs give them."""
    rows = []
    for key, trials in results.trials.groupby(results.panel) if results.score_names[0] == "error" else []:
        cases = dict(list(trials.groupby(["method", "noise_dim"])))
        most = trials["noise_dim"].max()
        convention = (*key[1:], results.conventions[0])[0]
        for name, claim in CLAIMS.items():
            first = (claim.first, most)
            second = (claim.second, most) if claim.second else (claim.first, 0)
            if most > 0 and first in cases and second in cases:
                effect = results.estimate(key[0], cases[first], minus=cases[second])
                if effect.n >= AGREEING_SPLITS and math.isnan(effect.ci_low):
                    effect = effect._replace(ci_low=effect.mean, ci_high=effect.mean)
                measures = f"{claim.first} minus " + (claim.second or "itself without noise")
                rows.append(
                    (name, key[0], convention, verdict(effect, claim.small), *effect[:3], effect.n, most, measures)
                )
    return pd.DataFrame(rows, columns=COLUMNS).sort_values(COLUMNS[:3], ignore_index=True)
