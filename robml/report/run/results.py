"""A results folder, opened; and the summaries and comparisons of its first score."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robml.errors import InputError
from robml.evaluation.intervals import ROUNDING, Estimate, as_share, bootstrap_t, corrected_t, holm
from robml.evaluation.scores import SCORES
from robml.files.folder import MANIFEST, read_manifest
from robml.files.rows import text_columns
from robml.numerics import Array
from robml.text import from_spreadsheet

# Read as written, so that a method named "NA" or "007" stays what it is.
NAME_COLUMNS = {"dataset", "convention", "method", "method_a", "method_b", "better"}
TEXT_COLUMNS = NAME_COLUMNS | text_columns()


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        self.study: str | None = self.manifest.get("study")
        try:
            self.config: dict[str, Any] = self.manifest["config"]
            self.tables: list[str] = self.manifest["tables"]
            self.methods: list[str] = [] if self.study else self.manifest["methods"]
            if self.manifest["format"] == 1 and not self.study:
                _from_format_1(self.manifest)
            self.data: dict[str, dict[str, Any]] = (
                {} if self.study else {table["name"]: table for table in self.manifest["data"]}
            )
            for data in self.data.values():
                if "cautions" not in data:  # the folders of version 0.1.0 have only the sentences
                    data["cautions"] = [text for text in data["warnings"] if "too good" in text]
            self.conventions: list[str] = [] if self.study else self.manifest["conventions"]
            self.n_splits: int = 0 if self.study else self.manifest["n_splits"]
            self.score_names: list[str] = ["error"] if self.study else self.manifest["scores"]
            self.score = SCORES[self.score_names[0]]
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder / MANIFEST} is damaged: it lacks {error}") from None

    def table(self, name: str, columns: list[str] | None = None, optional: Sequence[str] = ()) -> pd.DataFrame:
        """The `optional` columns are empty where an older folder lacks them."""
        path = self.folder / f"{name}.csv"
        if not path.exists() and path.with_suffix(".csv.gz").exists():
            path = path.with_suffix(".csv.gz")
        try:
            header = list(pd.read_csv(path, nrows=0).columns)
            columns = columns and [*columns, *(name for name in optional if name in header)]
            names = columns or header
            is_named = name == "columns" or (name == "predictions" and self.score.task == "classification")
            texts = TEXT_COLUMNS | ({"column", "label", "prediction"} if is_named else set())
            text = [name for name in names if name in texts]
            blanks = {name: [""] for name in names if name not in text}
            table = pd.read_csv(
                path, usecols=columns, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=blanks
            )
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
        for name in text:
            guarded = {cell: bare for cell in table[name].unique() if (bare := from_spreadsheet(str(cell))) != cell}
            table[name] = table[name].replace(guarded) if guarded else table[name]
        return table.assign(**{name: np.nan for name in optional if name not in table})

    @property
    def panel(self) -> list[str]:
        """The columns within which methods are compared."""
        return ["dataset", "convention"] if self.config.get("conventions") else ["dataset"]

    @property
    def dims(self) -> list[int]:
        return sorted(self.config["noise"]["dims"])

    @cached_property
    def trials(self) -> pd.DataFrame:
        """With the first score as `score`, which is NaN where a trial failed."""
        scores = [f"test_{name}" for name in self.score_names]
        trials = self.table(
            "results",
            [*self.panel, "noise_dim", "split", "method", "status", "complexity", "warnings", "reason", *scores],
        )
        strange = set(trials["dataset"]) - set(self.data) or set(trials["method"]) - set(self.methods)
        if strange or not pd.api.types.is_numeric_dtype(trials[scores[0]]):
            raise InputError(f"{self.folder / 'results.csv'} does not match {MANIFEST}; run its config again")
        trials["score"] = trials[scores[0]].where(trials["status"] == "ok")
        if "resamples" in self.tables:
            trials = trials.merge(self.table("resamples"), how="left", on=[*self.panel, "noise_dim", "split", "method"])
        return trials

    @cached_property
    def bounds(self) -> pd.DataFrame:
        """Those that apply."""
        columns = [
            "dataset",
            "noise_dim",
            "method",
            "bound",
            "quantity",
            "empirical",
            "value",
            "log10_value",
            "trivial",
            "status",
            "note",
        ]
        if self.manifest["format"] == 1:
            return self._with_baselines(self.table("bounds", columns)).assign(log10_rows_needed=np.nan)
        table = self.table("bounds", [*columns, "baseline"], optional=["log10_rows_needed"])
        return table[table["status"] != "not_applicable"]

    @cached_property
    def fits(self) -> dict[str, dict[str, Any]]:
        """For each method: its `algorithm`, its `head`, and whether it is `standardized`."""
        stated = {
            method["name"] or method["algorithm"]: {
                "algorithm": method["algorithm"],
                "head": "",
                "standardized": method.get("standardize")
                or (method.get("standardize") is None and self.config["standardize"]),
            }
            for method in self.config["methods"]
        }
        return self.manifest.get("fits") or stated  # the folders of version 0.1.0 have only the config

    def _with_baselines(self, table: pd.DataFrame) -> pd.DataFrame:
        """Format 1 has no baselines, and called a bound informative if it beat the trivial limit."""
        majority = table["dataset"].map({name: data["majority_error"] for name, data in self.data.items()})
        rarer = table["dataset"].map(
            {name: min(data["guessing_error"], 1 - data["guessing_error"]) for name, data in self.data.items()}
        )
        settings = self.config["bounds"]
        losses = {
            "_error": majority,
            "ramp_risk": majority,
            "clipped_pair": rarer * min(1.0, settings["slope"] * (settings["lower"] - settings["upper"])),
            "pair_hinge": 2 * rarer,
            "clipped_triplet": 0.0,
        }
        baseline = np.select(
            [table["quantity"].str.contains(part).to_numpy(bool) for part in losses], list(losses.values()), np.nan
        )
        is_beaten = (table["status"] == "informative") & (table["value"] >= baseline)
        return table.assign(baseline=baseline, status=table["status"].mask(is_beaten, "vacuous"))

    def shares_test_rows(self, dataset: str) -> bool:
        return self.data[dataset]["split"] in ("test file", "time")

    def constant_score(self, dataset: str) -> float | None:
        return self.data[dataset]["constant_scores"][self.score_names[0]]

    def estimate(
        self,
        dataset: str,
        trials: pd.DataFrame,
        minus: pd.DataFrame | None = None,
        level: float = 0.95,
        on_table: bool = False,
    ) -> Estimate:
        """The mean score of a method's trials, or its lead over another's, with an interval that suits the splits.

        The interval is about new rows or, if `on_table`, about the mean over all splits and noise of this very table.
        Given the table, random splits are independent, so they need no correction. Other splits keep theirs.
        """
        data = self.data[dataset]
        trials = trials.set_index("split")
        values = trials["score"].to_numpy(float)
        if minus is not None:
            minus = minus.set_index("split").reindex(trials.index)
            values = values - minus["score"].to_numpy(float)
        if on_table and data["split"] == "random":
            return corrected_t(values, 0.0, level)
        if not self.shares_test_rows(dataset):
            overlap = data["n_test_units"] / data["n_train_units"]
            return corrected_t(values, overlap, level, n_units=data["n_units"])
        resampled = _resampled(trials) - (0.0 if minus is None else _resampled(minus))
        return bootstrap_t(values, resampled, data["n_test_units"], level)

    def splitting(self, dataset: str) -> str:
        """The splits in words."""
        data = self.data[dataset]
        by = " by group" if data["unit"] == "groups" else ""
        if data["split"] == "folds":
            repeats = self.config["splits"]["repeats"]
            return f"{self.config['splits']['folds']} folds{by}" + (
                f", repeated {repeats} times" if repeats > 1 else ""
            )
        if data["split"] == "random":
            return f"{self.n_splits} random split{'s' if self.n_splits > 1 else ''}{by}"
        rows = "rows of the test file" if data["split"] == "test file" else "latest rows"
        return f"{data['n_test']} {rows}" + (f" ({self.n_splits} fits)" if self.n_splits > 1 else "")

    def interval_kind(self, dataset: str) -> str:
        return "from resampling the test rows" if self.shares_test_rows(dataset) else "corrected for their overlap"


def _resampled(trials: pd.DataFrame) -> Array:
    lines = [
        np.array(line.split(), dtype=float) if isinstance(line, str) else np.full(1, np.nan)
        for line in trials["values"]
    ]
    return np.stack(np.broadcast_arrays(*lines))


def _from_format_1(manifest: dict[str, Any]) -> None:
    """It knew only random splits of rows, scored by their error."""
    manifest["scores"] = ["error"]
    manifest["n_splits"] = manifest["config"]["splits"]["repeats"]
    for data in manifest["data"]:
        data |= {
            "split": "random",
            "unit": "rows",
            "n_units": data["rows"],
            "n_train_units": data["n_train"],
            "n_test_units": data["n_test"],
            "constant_scores": {"error": data["majority_error"]},
            "layout": {},
            "warnings": [],
        }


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
