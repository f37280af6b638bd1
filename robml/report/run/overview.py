"""The few lines that end a run."""

from collections import Counter

import pandas as pd

from robml.report.run.answer import number, sentences, standings
from robml.report.run.claims import claims as find_claims
from robml.report.run.results import Results, comparisons, summary
from robml.text import one_line

MAX_DIMS = 5
MAX_WARNINGS = 5


def overview(results: Results) -> list[str]:
    if results.study:
        table = results.table(results.tables[-1])
        return table.iloc[:, :9].to_string(index=False, max_rows=24, float_format="{:.3g}".format).splitlines()
    if results.config["conventions"]:
        return _verdict_counts(results) + warning_lines(results)
    means = summary(results)
    compared = comparisons(results)
    lines = []
    for name in sorted(results.data):
        lines += _dataset_lines(results, name, means, compared) + _bound_lines(results, name)
    return lines + warning_lines(results)


def _aligned(rows: list[list[str]], to_right: bool = False) -> list[str]:
    rows = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  "
        + "  ".join(
            cell.rjust(width) if to_right and place else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def _against_noise(results: Results, summary: pd.DataFrame) -> list[str]:
    dims = results.dims
    if len(dims) > MAX_DIMS:
        dims = [dims[round(place * (len(dims) - 1) / (MAX_DIMS - 1))] for place in range(MAX_DIMS)]
    texts = {}
    for row in summary.itertuples():
        fewer = f" (n={row.n})" if row.n < results.n_splits else ""
        texts[row.method, row.noise_dim] = number(row.mean) + fewer if row.n else "failed"
    rows = [[method, *(texts[method, dim] for dim in dims)] for method in results.methods]
    return _aligned([["noise columns", *map(str, dims)], *rows], to_right=True)


def _dataset_lines(results: Results, name: str, summary: pd.DataFrame, compared: pd.DataFrame) -> list[str]:
    lines = [one_line(f"{name}: mean test {results.score.title} over {results.splitting(name)}")]
    dim = results.dims[-1]
    if len(results.dims) > 1:
        lines += [*_against_noise(results, summary[summary["dataset"] == name]), ""]
    found = standings(results, summary, name, dim)
    constant = number(results.constant_score(name))
    rows = [
        [
            f"at {dim} noise columns" if dim else "method",
            f"{results.score.title} (95% interval)",
            "certificate",
            "constant answer",
            "predicts by",
        ]
    ]
    for standing in found:
        fewer = f" (n={standing.n})" if 0 < standing.n < results.n_splits else ""
        rows.append(
            [
                standing.method,
                standing.score + fewer,
                standing.certificate,
                constant,
                results.fits[standing.method]["head"],
            ]
        )
    lines += _aligned(rows)
    data = results.data[name]
    if data["majority_error"] is not None:
        lines.append(
            f"  error of the majority class: {data['majority_error']:.3f}; of guessing by class shares: "
            f"{data['guessing_error']:.3f}"
        )
    lines += ["", *(one_line(line) for line in sentences(results, found, compared, name, dim))]
    return [*lines, *(one_line(f"warning: {text}") for text in data["cautions"]), ""]


def _bound_lines(results: Results, name: str) -> list[str]:
    bounds = results.bounds[results.bounds["dataset"] == name]
    if bounds.empty:
        return []
    shares = (bounds["status"] == "informative").groupby(bounds["bound"]).mean().sort_values(ascending=False)
    informative = ", ".join(f"{bound} ({share:.0%} of trials)" for bound, share in shares[shares > 0].items())
    others = bounds[bounds["bound"].isin(shares.index[shares == 0])].groupby("bound")["status"].max().value_counts()
    rest = "".join(f"; {count} {status}" for status, count in others.items())
    return [f"informative bounds: {informative or 'none'}{rest}", ""]


def _verdict_counts(results: Results) -> list[str]:
    claims = find_claims(results)
    if claims.empty:
        return []
    return [
        "verdicts on these tables; claims.csv also has those on new rows:",
        *pd.crosstab(claims["claim"], claims["table_verdict"])
        .rename_axis(index=None, columns=None)
        .to_string()
        .splitlines(),
        "",
    ]


def warning_lines(results: Results) -> list[str]:
    trials = results.trials[results.trials["warnings"] != ""]
    counts = Counter((row.method, text) for row in trials.itertuples() for text in row.warnings.split(" | "))
    lines = [
        one_line(f"warning: {method}, in {n} trials: {text}") for (method, text), n in counts.most_common(MAX_WARNINGS)
    ]
    return [*lines, "more warnings are in results.csv"] if len(counts) > MAX_WARNINGS else lines
