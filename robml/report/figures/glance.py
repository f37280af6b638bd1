"""The papers' experiment at a glance: for each table, does the penalty help, and what do the bounds say?"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robml.report.figures.paper import THEOREMS
from robml.report.figures.style import BLUE, GREY, RED, finish, panels
from robml.report.names import rows_in_words
from robml.report.run.answer import error_certificates
from robml.report.run.results import Results
from robml.text import for_figure

PENALISED = "lmnn_frobenius_standardized"
LINES = {
    "euclidean_standardized": ("no learning", GREY),
    "lmnn_standardized": ("LMNN", RED),
    PENALISED: ("LMNN + penalty", BLUE),
    "sparse": ("sparse metric", "#009e73"),
}
LABEL_GAP = 4.0  # in points of error


def can_glance(results: Results) -> bool:
    is_whole = set(LINES) <= set(results.methods) and (results.bounds["method"] == PENALISED).any()
    return is_whole and len(results.dims) > 1 and results.score_names[0] == "error"


def _errors(axes: Axes, results: Results, dataset: str) -> None:
    """Each method is named at the end of its line."""
    trials = results.trials[results.trials["dataset"] == dataset]
    ends = []
    for method, (name, color) in LINES.items():
        cases = trials[trials["method"] == method].groupby("noise_dim")
        found = [results.estimate(dataset, case, on_table=True) for _, case in cases]
        mean, low, high = 100 * np.array([estimate[:3] for estimate in found]).T
        axes.plot(results.dims, mean, color=color)
        axes.fill_between(results.dims, low, high, color=color, alpha=0.15, linewidth=0)
        ends.append((mean[-1], name, color))
    height = -np.inf
    for end, name, color in sorted(ends):
        height = max(end, height + LABEL_GAP)
        axes.text(1.03 * results.dims[-1], height, name, color=color, va="center")
    axes.set(title=for_figure(dataset).capitalize(), xlim=(0, results.dims[-1]))


def _bounds(results: Results, dataset: str) -> str:
    """What the bounds say of penalised LMNN among the most noise."""
    own = f"method == '{PENALISED}' and noise_dim == {results.dims[-1]} and status != 'assumption_unmet'"
    rows = results.bounds[results.bounds["dataset"] == dataset].query(own)
    powers = rows[rows["bound"].isin(list(THEOREMS))].groupby("bound")["log10_rows_needed"].median()
    limit = error_certificates(results, dataset).query(own)["value"].mean()
    return f"The papers' best bound needs {rows_in_words(powers.min())}.\nHeld-out rows limit the error to {limit:.0%}."


def at_a_glance(folders: list[Results]) -> Figure:
    tables = [(results, name) for results in folders for name in results.data]
    figure, grid = panels(len(tables), 3, 3.9, 3.3, extra=0.5)
    for axes, (results, name) in zip(grid, tables, strict=True):
        _errors(axes, results, name)
        axes.set_xlabel(f"useless columns added\n\n{_bounds(results, name)}")
    top = max(axes.get_ylim()[1] for axes in grid)
    for axes in grid:
        axes.set_ylim(0, top)
    grid[0].set_ylabel("test error, in percent")
    first = folders[0]
    return finish(
        figure,
        f"{first.config['k']}-NN on standardised columns: means over {first.splitting(tables[0][1])}, with 95% "
        f"intervals for this table. The bounds are for LMNN with the penalty, at {first.dims[-1]} useless columns.",
    )
