"""The experimental claims of Verma & Branson's Section 5, and the rule that gives each a verdict.

A claim's effect is a difference of test errors, paired over splits, at 100, 200 and 500 noise columns and at the
most that were run. Those levels were chosen after a look at the results, so the corrected intervals of one claim are
widened by Bonferroni's rule, to hold together with 95% confidence.

- A claim that the effect exists is reproduced if the interval lies above 0. Otherwise it is not reproduced if
  the interval lies below MARGIN.
- A claim that the effect is small is reproduced if the interval lies below MARGIN. Otherwise it is not
  reproduced if the interval lies above 0.
- Anything else is inconclusive.
"""

import itertools
import math
from typing import NamedTuple

import pandas as pd

from robml.evaluation.intervals import Estimate
from robml.report.run.results import Results

MARGIN = 0.05
LEVELS = (100, 200, 500)
STANDARDIZED = "_standardized"  # ends the name of a raw config's standardised method
# An effect that is the same on so many splits, as when tuning always picks no penalty, is taken as exact.
AGREEING_SPLITS = 10
COLUMNS = ["claim", "dataset", "convention", "verdict", "effect", "ci_low", "ci_high", "n", "noise_dim", "measures"]


class Claim(NamedTuple):
    """The effect is `first`'s error among noise, minus `second`'s, or minus its own without noise."""

    words: str
    first: str
    second: str | None
    small: bool = False


CLAIMS = {
    "lmnn_degrades": Claim("Noise columns make LMNN worse", "lmnn", None),
    "itml_degrades": Claim("Noise columns make ITML worse", "itml", None),
    "lmnn_falls_to_euclidean": Claim("LMNN becomes no better than the Euclidean distance", "euclidean", "lmnn", True),
    "itml_falls_to_euclidean": Claim("ITML becomes no better than the Euclidean distance", "euclidean", "itml", True),
    "regularized_lmnn_improves": Claim("A Frobenius penalty improves LMNN", "lmnn", "lmnn_frobenius"),
    "regularized_itml_improves": Claim("A rank-one prior improves ITML", "itml", "itml_rank_one"),
    "regularized_itml_stays_flat": Claim("With that prior, noise hardly hurts ITML", "itml_rank_one", None, True),
}


def levels(dims: list[int]) -> list[int]:
    return [dim for dim in dims if dim in LEVELS or dim == max(dims) > 0]


def verdict(effect: Estimate, small: bool) -> str:
    exists = effect.ci_low > 0
    is_small = effect.ci_high < MARGIN
    supported, contradicted = (is_small, exists) if small else (exists, is_small)
    return "reproduced" if supported else "not_reproduced" if contradicted else "inconclusive"


def claims(results: Results) -> pd.DataFrame:
    """A row for each claim whose methods the folder has, under the names that the shipped configs give them."""
    rows = []
    dims = levels(results.dims)
    for key, trials in results.trials.groupby(results.panel) if results.score_names[0] == "error" else []:
        cases = dict(list(trials.groupby(["method", "noise_dim"])))
        convention = (*key[1:], results.conventions[0])[0]
        suffixes = ["", STANDARDIZED] if "/raw/" in convention and not results.config["conventions"] else [""]
        for (name, claim), suffix, dim in itertools.product(CLAIMS.items(), suffixes, dims):
            first = (claim.first + suffix, dim)
            second = (claim.second + suffix, dim) if claim.second else (first[0], 0)
            if first not in cases or second not in cases:
                continue
            effect = results.estimate(key[0], cases[first], minus=cases[second], level=1 - 0.05 / len(dims))
            if effect.n >= AGREEING_SPLITS and math.isnan(effect.ci_low):
                effect = effect._replace(ci_low=effect.mean, ci_high=effect.mean)
            measures = f"{first[0]} minus " + (second[0] if claim.second else "itself without noise")
            setting = convention.replace("/raw/", "/standardized/") if suffix else convention
            rows.append((name, key[0], setting, verdict(effect, claim.small), *effect[:3], effect.n, dim, measures))
    return pd.DataFrame(rows, columns=COLUMNS).sort_values([*COLUMNS[:3], "noise_dim"], ignore_index=True)
