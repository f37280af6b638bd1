"""The few lines that end a run."""

from collections import Counter

import pandas as pd

from robml.report.results import Results
from robml.text import one_line

MAX_DIMS = 5
MAX_WARNINGS = 5


def overview(results: Results) -> list[str]:
    if results.study:
        table = results.table("slopes" if results.study == "sample_size" else results.study)
        return table.iloc[:, :9].to_string(index=False, max_rows=24, float_format="{:.3g}".format).splitlines()
    if results.config["conventions"]:
        return _verdict_counts(results) + _warnings(results)
    summary = results.table("summary")
    lines = []
    for name, part in summary.groupby("dataset"):
        lines += _error_lines(results, name, part) + _bound_lines(results, name)
    return lines + _warnings(results)


def _error_lines(results: Results, name: str, summary: pd.DataFrame) -> list[str]:
    repeats = results.config["splits"]["repeats"]
    dims = sorted(set(summary["noise_dim"]))
    if len(dims) > MAX_DIMS:
        dims = [dims[round(place * (len(dims) - 1) / (MAX_DIMS - 1))] for place in range(MAX_DIMS)]
    cells = {
        (row.method, row.noise_dim): (
            "failed" if row.n == 0 else f"{row.mean:.3f}" + f" (n={row.n})" * (row.n < repeats)
        )
        for row in summary.itertuples()
    }
    first = max(len("noise columns"), *(len(one_line(method)) for method in results.methods))
    width = 2 + max(map(len, cells.values()))
    lines = [f"{one_line(name)}: mean test error over {repeats} splits"]
    lines.append(f"  {'noise columns':<{first}}" + "".join(f"{dim:>{width}}" for dim in dims))
    for method in results.methods:
        lines.append(f"  {one_line(method):<{first}}" + "".join(f"{cells[method, dim]:>{width}}" for dim in dims))
    data = results.data[name]
    return [
        *lines,
        f"  majority class: {data['majority_error']:.3f}; guessing by class shares: {data['guessing_error']:.3f}",
        "",
    ]


def _bound_lines(results: Results, name: str) -> list[str]:
    bounds = results.bounds[results.bounds["dataset"] == name]
    if bounds.empty:
        return []
    lines = ["bounds, by number of trials (they take the table for an i.i.d. sample)"]
    for bound, statuses in bounds.groupby("bound")["status"]:
        lines.append(
            f"  {bound:<22}" + ", ".join(f"{count} {status}" for status, count in statuses.value_counts().items())
        )
    return [*lines, ""]


def _verdict_counts(results: Results) -> list[str]:
    if not (results.folder / "claims.csv").exists():
        return []
    claims = results.table("claims")
    return [
        *pd.crosstab(claims["claim"], claims["verdict"]).rename_axis(index=None, columns=None).to_string().splitlines(),
        "",
    ]


def _warnings(results: Results) -> list[str]:
    trials = results.trials[results.trials["warnings"] != ""]
    counts = Counter((row.method, text) for row in trials.itertuples() for text in row.warnings.split(" | "))
    lines = [
        one_line(f"warning: {method}, in {n} trials: {text}") for (method, text), n in counts.most_common(MAX_WARNINGS)
    ]
    return lines + ["more warnings are in results.csv"] * (len(counts) > MAX_WARNINGS)
