"""Markdown and LaTeX tables of test error, ready for a paper."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from robml.report.results import Results
from robml.text import for_latex, for_markdown


class Cell(NamedTuple):
    mean: str
    width: str = ""
    best: bool = False
    short: str = ""  # how many splits it stands on, if not all


class ErrorTable(NamedTuple):
    caption: str
    methods: list[str]
    rows: dict[int, list[Cell]]


def error_tables(results: Results, summary: pd.DataFrame) -> Iterator[ErrorTable]:
    repeats = results.config["splits"]["repeats"]
    for key, panel in summary.groupby(results.panel):
        rows = {}
        for dim, part in panel.groupby("noise_dim"):
            part = part.set_index("method").reindex(results.methods)
            # An end of the interval may be cut at 0 or 1, so take the wider side.
            widths = pd.concat([part["ci_high"] - part["mean"], part["mean"] - part["ci_low"]], axis=1).max(axis=1)
            rows[int(dim)] = [
                Cell("failed")
                if pd.isna(mean)
                else Cell(
                    f"{100 * mean:.1f}",
                    "" if pd.isna(width) else f"{100 * width:.1f}",
                    mean <= part["mean"].min() + 1e-9,
                    "" if n == repeats else f" (n={n:.0f})",
                )
                for mean, width, n in zip(part["mean"], widths, part["n"], strict=True)
            ]
        caption = (
            f"{', '.join(key)}: test error in percent over {repeats} random splits, with 95% intervals "
            "corrected for their overlap. The lowest mean in each row is bold."
        )
        yield ErrorTable(caption, results.methods, rows)


def markdown(tables: list[ErrorTable]) -> str:
    lines = []
    for table in tables:
        lines += [
            for_markdown(table.caption),
            "",
            "| noise columns | " + " | ".join(map(for_markdown, table.methods)) + " |",
        ]
        lines.append("|---:" * (len(table.methods) + 1) + "|")
        for dim, cells in table.rows.items():
            texts = [(f"**{c.mean}**" if c.best else c.mean) + (c.width and f" ± {c.width}") + c.short for c in cells]
            lines.append(f"| {dim} | " + " | ".join(texts) + " |")
        lines.append("")
    return "\n".join(lines)


def latex(tables: list[ErrorTable]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        lines += [r"\begin{table}", r"\centering\small", rf"\caption{{{for_latex(table.caption)}}}"]
        lines += [r"\begin{tabular}{" + "r" * (len(table.methods) + 1) + "}", r"\toprule"]
        lines += ["noise columns & " + " & ".join(map(for_latex, table.methods)) + r" \\", r"\midrule"]
        for dim, cells in table.rows.items():
            texts = [
                (rf"\textbf{{{c.mean}}}" if c.best else c.mean) + (c.width and rf" $\pm$ {c.width}") + c.short
                for c in cells
            ]
            lines.append(f"{dim} & " + " & ".join(texts) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)
