"""What the sets and intervals of `holdout=0` really cover. They are estimates, so their mean coverage is judged."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from robml.config.sections import Repeats
from robml.files.folder import Row
from robml.fitting.route import fit
from robml.numerics.seeds import rng_for
from robml.studies.base import Study
from robml.validation import Chance, Distinct

CASE = ["case", "rows"]
SHARES = [0.55, 0.4, 0.05]
N_NOISE = {"rare_class": 2, "overfitting": 30, "heavy_tails": 2}
FRESH_ROWS = 2000


def _draw(rng: np.random.Generator, case: str, n_rows: int) -> pd.DataFrame:
    """Three Gaussian classes, one of them rare; or a line with Student's t errors."""
    X = rng.standard_normal((n_rows, 1 + N_NOISE[case]))
    if case == "heavy_tails":
        return pd.DataFrame(X).add_prefix("x").assign(y=2 * X[:, 0] + rng.standard_t(2, n_rows))
    y = rng.choice(len(SHARES), n_rows, p=SHARES)
    X[:, 0] += 1.5 * y
    return pd.DataFrame(X).add_prefix("x").assign(y=np.array(list("abc"))[y])


class EveryRow(Study):
    """The learner that overfits is LMNN with 1-NN, among 30 noise columns. The others are the default."""

    cases: Distinct[Literal["rare_class", "overfitting", "heavy_tails"]] = ["rare_class", "overfitting", "heavy_tails"]
    rows: Distinct[Annotated[int, Field(ge=30, le=100_000)]] = [30, 300, 3000]
    coverage: Chance = 0.9
    repeats: Repeats = 30  # on the fewest rows; coverage varies less on more, so those get fewer

    GRID_KEYS: ClassVar[set[str]] = {"cases"}
    TABLES: ClassVar[dict[str, list[str]]] = {"every_row": [*CASE, "asked", "covered", "covered_se", "n"]}

    def grid(self) -> dict[str, Sequence[Any]]:
        return {"repeat": range(self.repeats), "case": self.cases, "rows": self.rows}

    def measure(self, **case: Any) -> list[Row]:
        if case["repeat"] >= max(2, self.repeats * np.sqrt(min(self.rows) / case["rows"])):
            return []
        rng = rng_for(self.study, self.seed, case)
        train, fresh = (_draw(rng, case["case"], count) for count in (case["rows"], FRESH_ROWS))
        labels = fresh.pop("y").to_numpy()
        method = {"algorithm": "lmnn", "k": 1} if case["case"] == "overfitting" else "default"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the rare class
            if case["case"] == "heavy_tails":
                model = fit(train, "y", method, holdout=0, task="regression")
                lower, upper = model.predict_interval(fresh, self.coverage, certified=False).T
                covered = (lower <= labels) & (labels <= upper)
            else:
                model = fit(train, "y", method, holdout=0)
                sets = model.predict_set(fresh, self.coverage, certified=False)
                covered = (sets & (labels[:, None] == model.classes_)).any(axis=1)
        return [{"asked": self.coverage, "covered": float(covered.mean())}]

    def summarize(self, measured: pd.DataFrame) -> dict[str, pd.DataFrame]:
        cases = measured.drop(columns="repeat").groupby(CASE)
        return {"every_row": cases.mean().assign(covered_se=cases["covered"].sem(), n=cases.size()).reset_index()}
