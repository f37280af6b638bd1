"""What `robml report` writes beside the page: summaries, comparisons, and tables for a paper."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from robml.errors import InputError
from robml.files.folder import REPORT_FILES, write_frame, write_text
from robml.files.ownership import is_ours, refuse_foreign, remove_if_ours
from robml.report.run.claims import claims
from robml.report.run.results import Results, comparisons, summary
from robml.text import for_latex, for_markdown


class Entry(NamedTuple):
    mean: str
    width: str = ""
    best: bool = False
    short: str = ""  # how many splits it stands on, if not all


class ScoreTable(NamedTuple):
    caption: str
    heading: list[str]
    rows: dict[str, list[Entry]]


def score_tables(results: Results, summary: pd.DataFrame) -> Iterator[ScoreTable]:
    """Methods across and noise down; or, without noise, methods down."""
    score = results.score
    for key, panel in summary.groupby(results.panel):
        rows = {str(dim): _entries(results, part) for dim, part in panel.groupby("noise_dim")}
        caption = (
            f"{', '.join(key)}: test {score.title}{' in percent' if score.is_share else ''} over "
            f"{results.splitting(key[0])}, with 95% intervals {results.interval_kind(key[0])}. "
            f"The {'highest' if score.higher_is_better else 'lowest'} mean"
        )
        if results.dims == [0]:
            by_method = {method: [entry] for method, entry in zip(results.methods, rows["0"], strict=True)}
            yield ScoreTable(f"{caption} is bold.", ["method", score.title], by_method)
        else:
            yield ScoreTable(f"{caption} in each row is bold.", ["noise columns", *results.methods], rows)


def _entries(results: Results, part: pd.DataFrame) -> list[Entry]:
    score = results.score
    part = part.set_index("method").reindex(results.methods)
    # An end of the interval may be cut at the score's range, so take the wider side.
    widths = pd.concat([part["ci_high"] - part["mean"], part["mean"] - part["ci_low"]], axis=1).max(axis=1)
    least = min(map(score.loss, part["mean"]))

    def shown(value: float, smallest: float = 0.0) -> str:
        if pd.isna(value):
            return ""
        return f"{max(100 * value, smallest):.1f}" if score.is_share else f"{value:.3g}"

    return [
        Entry("failed")
        if pd.isna(mean)
        else Entry(
            mean=shown(mean),
            width=shown(width, smallest=0.1),
            best=score.loss(mean) <= least + 1e-9,
            short="" if n == results.n_splits else f" (n={n:.0f})",
        )
        for mean, width, n in zip(part["mean"], widths, part["n"], strict=True)
    ]


def _text(entry: Entry, bold: Callable[[str], str], plus_minus: str) -> str:
    text = bold(entry.mean) if entry.best else entry.mean
    if entry.width:
        text += f" {plus_minus} {entry.width}"
    return text + entry.short


def markdown(tables: list[ScoreTable]) -> str:
    lines = []
    for table in tables:
        lines += [for_markdown(table.caption), "", "| " + " | ".join(map(for_markdown, table.heading)) + " |"]
        lines.append("|---:" * len(table.heading) + "|")
        for name, entries in table.rows.items():
            texts = [_text(entry, "**{}**".format, "±") for entry in entries]
            lines.append("| " + " | ".join([for_markdown(name), *texts]) + " |")
        lines.append("")
    return "\n".join(lines)


def latex(tables: list[ScoreTable]) -> str:
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"% Written by robml. A table wider than the page needs \usepackage{graphicx} and \resizebox.",
    ]
    for table in tables:
        lines += [r"\begin{table}", r"\centering\small", rf"\caption{{{for_latex(table.caption)}}}"]
        lines += [r"\begin{tabular}{" + "r" * len(table.heading) + "}", r"\toprule"]
        lines += [" & ".join(map(for_latex, table.heading)) + r" \\", r"\midrule"]
        for name, entries in table.rows.items():
            texts = [_text(entry, r"\textbf{{{}}}".format, r"$\pm$") for entry in entries]
            lines.append(" & ".join([for_latex(name), *texts]) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def write_report(results: Results) -> list[Path]:
    """A study has no methods to compare, so it gets no report."""
    if results.study:
        return []
    compared, claimed, md, tex = (results.folder / name for name in REPORT_FILES)
    tables = list(score_tables(results, summary(results)))
    verdicts = claims(results)
    for path in (compared, md, tex) if verdicts.empty else (compared, claimed, md, tex):
        refuse_foreign(path)
    write_frame(compared, comparisons(results))
    write_text(md, markdown(tables))
    write_text(tex, latex(tables))
    if verdicts.empty:
        remove_if_ours(claimed)
        return [compared, md, tex]
    write_frame(claimed, verdicts)
    return [compared, claimed, md, tex]


def write_pooled_claims(folders: list[Results], path: Path) -> None:
    verdicts = [table for results in folders if not results.study and not (table := claims(results)).empty]
    if not verdicts:
        raise InputError("--claims needs a folder with noise and the methods of the shipped noise configs")
    if path.suffix != ".csv":
        raise InputError(f"--claims must name a .csv file; got {path}")
    write_frame(path, pd.concat(verdicts).drop_duplicates())


def write_derived(results: Results) -> None:
    """The summary, and the report too where an old one would otherwise go stale."""
    if results.study:
        for name in REPORT_FILES:
            remove_if_ours(results.folder / name)
    else:
        write_frame(results.folder / "summary.csv", summary(results))
        if results.config["conventions"] or is_ours(results.folder / REPORT_FILES[0]):
            write_report(results)
