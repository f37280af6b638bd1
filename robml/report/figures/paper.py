"""The main figure in the form of Verma & Branson's Figure 1, with the computed bounds on the same axis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robml.report.figures.curves import GUESSING, Legend, Styles, averages, draw_methods, noise_setting
from robml.report.figures.style import finish, line_styles, panels
from robml.report.names import PAPERS, bound_title, power_of_ten
from robml.report.run.answer import error_certificates
from robml.report.run.results import Results, summary
from robml.text import for_figure

# The methods that each panel can hold, by algorithm, and whether they are standardised.
PANELS = {
    "LMNN, raw columns": (("lmnn",), False),
    "LMNN, standardised columns": (("lmnn",), True),
    "ITML, raw columns": (("itml",), False),
    "ITML, standardised columns": (("itml",), True),
}
# In colours and marks that no method has.
THEOREMS = {
    "dimension": ("P", "#882255"),
    "srm": ("X", "#999933"),
    "srm_empirical": ("*", "#44aa99"),
    "robustness": ("h", "#663300"),
}
BOUNDED = ("lmnn_frobenius_standardized", "lmnn_frobenius", "lmnn")  # the first that is there has its bounds drawn


def has_papers_form(results: Results) -> bool:
    is_noisy = len(results.dims) > 1 and not results.config["conventions"]
    return is_noisy and results.score_names[0] == "error" and {"lmnn", "itml"} <= set(results.methods)


def _panel_methods(results: Results) -> dict[str, list[str]]:
    """Each panel's methods. The Euclidean metric is in all of its scaling, and any other method in the first."""
    fits = results.fits
    found = {
        title: [
            name
            for name in results.methods
            if fits[name]["algorithm"] in algorithms and fits[name]["standardized"] == scaled
        ]
        for title, (algorithms, scaled) in PANELS.items()
    }
    found = {title: names for title, names in found.items() if names}
    for name in results.methods:
        if not any(name in names for names in found.values()):
            alike = [title for title in found if PANELS[title][1] == fits[name]["standardized"]]
            for title in alike if fits[name]["algorithm"] == "identity" and alike else alike[:1] or ["Other methods"]:
                found.setdefault(title, []).append(name)
    return found


def _errors(grid: list[Axes], results: Results, dataset: str, styles: Styles, legend: Legend, prefix: str) -> None:
    table = summary(results)
    table = table[table["dataset"] == dataset]
    top = min(1.0, 1.05 * table[["mean", "ci_high"]].max().max())
    for axes, (title, methods) in zip(grid, _panel_methods(results).items(), strict=False):
        draw_methods(axes, table[table["method"].isin(methods)], results, styles, legend, "test error")
        legend["guessing"] = axes.axhline(results.data[dataset]["guessing_error"], **GUESSING)
        axes.set(title=prefix + title, ylim=(0, top))


def _bounded(results: Results, dataset: str) -> tuple[str, pd.DataFrame]:
    """The method whose bounds are drawn, and its rows of the papers' theorems."""
    method = next(name for name in BOUNDED if name in results.methods)
    table = results.bounds
    is_own = (table["dataset"] == dataset) & (table["method"] == method) & table["bound"].isin(list(THEOREMS))
    return method, table[is_own & (table["status"] != "assumption_unmet")]


def _theorems(axes: Axes, rows: pd.DataFrame, column: str, legend: Legend) -> None:
    """Medians of a column of logarithms. They span so much that the axis is logarithmic in them too."""
    for name, (marker, color) in THEOREMS.items():
        powers = rows[rows["bound"] == name].groupby("noise_dim")[column].median()
        style: dict[str, Any] = {"marker": marker, "color": color, "linestyle": ":", "markersize": 5}
        if np.isfinite(powers).any():
            (legend[bound_title(name)],) = axes.plot(powers.index, powers.where(np.isfinite(powers)), **style)
    axes.set_yscale("symlog", linthresh=4, linscale=1)
    high = max(axes.get_ylim()[1], 3)
    ticks = [tick for tick in (0, 1, 2, 3, 4, 6, 10, 30, 100, 300, 1000, 3000, 10_000) if tick <= 1.3 * high]
    ticks = ticks if high < 20 else [tick for tick in ticks if tick not in (1, 3, 6)]
    axes.set_yticks(ticks, [power_of_ten(tick) for tick in ticks])
    axes.set_yticks([], minor=True)
    axes.set(xlabel="noise columns", ylim=(min(axes.get_ylim()[0], -0.5), 1.2 * high))


def _bounds(grid: list[Axes], results: Results, dataset: str, styles: Styles, legend: Legend) -> None:
    """The papers' bounds, the rows that they would need, and the certificate from held-out rows."""
    method, rows = _bounded(results, dataset)
    _theorems(grid[0], rows, "log10_value", legend)
    grid[0].set(title="The papers' bounds", ylabel="bound on the pair loss")
    if len(grid) == 1:
        return
    _theorems(grid[1], rows, "log10_rows_needed", legend)
    legend["training rows"] = grid[1].axhline(np.log10(results.data[dataset]["n_train"]), color="black", linewidth=0.8)
    grid[1].set(title="Rows that would make them informative", ylabel="training rows")
    certificates = error_certificates(results, dataset)
    certificates = certificates[certificates["status"] != "assumption_unmet"]
    shown = certificates[certificates["method"].isin([method, method.replace("_frobenius", ""), "sparse"])]
    draw_methods(grid[2], averages(shown, "value", "mean"), results, styles, {}, "certified error")
    grid[2].axhline(results.data[dataset]["guessing_error"], **GUESSING)
    grid[2].set(title="The certificate from held-out rows", ylim=(0, None))


def main_figure(folders: list[Results]) -> Figure:
    """One table's bounds stand beneath its errors. Of several tables, each has a row, with its bounds at the end."""
    tables = [(results, name) for results in folders for name in results.data]
    first = folders[0]
    n_panels = max(len(_panel_methods(results)) for results in folders)
    has_bounds = all(len(_bounded(results, name)[1]) for results, name in tables)
    is_single = len(tables) == 1
    width = max(n_panels, 3 * has_bounds) if is_single else n_panels + has_bounds
    figure, grid = panels(width * (len(tables) + (is_single and has_bounds)), width, 3.3, 2.7, extra=1.5)
    styles = line_styles(list(dict.fromkeys(name for results in folders for name in results.methods)))
    legend = Legend()
    theorems = Legend()
    for place, (results, name) in enumerate(tables):
        row = grid[place * width :]
        _errors(row, results, name, styles, legend, f"{for_figure(name)}: ")
        if has_bounds:
            _bounds(row[width:][:3] if is_single else [row[width - 1]], results, name, styles, theorems)
    for axes in grid:
        axes.set_visible(bool(axes.get_title()))
    caption = (
        f"{first.config['k']}-NN, as means over {first.splitting(tables[0][1])}, with 95% intervals. Dashed lines are "
        f"unregularised, and grey is Euclidean.{noise_setting(first)}"
    )
    if has_bounds:
        caption += (
            f" The papers' bounds are medians for {_bounded(*tables[0])[0]}; a loss of 1 or 2 is trivial. {PAPERS}"
        )
        caption += " Where a point is missing, no number of rows would do." * is_single
    return finish(figure, caption, legend | theorems)
