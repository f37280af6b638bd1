"""Error, complexity and bounds against the number of noise columns."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robml.report.figures.style import GREEN, finish, line_styles, log_y, panels
from robml.report.results import Results
from robml.report.tables import summary
from robml.text import for_figure

Legend = dict[str, Any]
Styles = dict[str, dict[str, Any]]


def _draw(axes: Axes, table: pd.DataFrame, results: Results, styles: Styles, legend: Legend) -> None:
    """A line for each method or, with a single noise dimension, a point. Bands if the table has intervals."""
    single = len(results.config["noise"]["dims"]) == 1
    repeats = results.config["splits"]["repeats"]
    for place, method in enumerate(results.methods):
        rows = table[table["method"] == method].sort_values("noise_dim")
        style = styles[method]
        if rows.empty:
            continue
        x = np.full(len(rows), place) if single else rows["noise_dim"].to_numpy()
        failed = " (all failed)" * bool(rows["mean"].isna().all())
        (legend[for_figure(method) + failed],) = axes.plot(x, rows["mean"], **style, markersize=7 if single else 3.5)
        if "ci_low" in rows and single:
            axes.vlines(x, rows["ci_low"], rows["ci_high"], color=style["color"])
        elif "ci_low" in rows:
            axes.fill_between(x, rows["ci_low"], rows["ci_high"], color=style["color"], alpha=0.09, linewidth=0)
        for at, value, n in zip(x, rows["mean"], rows["n"], strict=True):
            if 0 < n < repeats:
                axes.annotate(
                    f"n={n}", (at, value), xytext=(3, 4), textcoords="offset points", fontsize=7, color=style["color"]
                )
    if single:
        axes.set(xticks=[], xlim=(-0.7, len(results.methods) - 0.3), xlabel="method")
    else:
        axes.set_xlabel("noise columns")


def _error_panel(axes: Axes, results: Results, dataset: str, styles: Styles, legend: Legend) -> None:
    table = summary(results)
    _draw(axes, table[table["dataset"] == dataset], results, styles, legend)
    guessing = results.data[dataset]["guessing_error"]
    if guessing > 1.5 * axes.get_ylim()[1] > 0.1:  # its line would squash the curves
        axes.text(0.02, 0.98, f"guessing: {guessing:.2f}", va="top", fontsize=8, transform=axes.transAxes)
    else:
        legend["guessing"] = axes.axhline(guessing, color="black", linestyle=":", linewidth=1)
    own = (
        any(method["classifier"] == "own" for method in results.config["methods"])
        or results.trials["complexity"].isna().any()
    )
    axes.set(title=for_figure(dataset), ylabel="test error" if own else f"{results.config['k']}-NN test error")
    axes.set_ylim(bottom=0)


def _setting(results: Results) -> str:
    noise = results.config["noise"]
    if noise["dims"] == [0]:
        return ""
    single = f"{noise['dims'][0]} columns of " * (len(noise["dims"]) == 1)
    return f" Noise: {single}{noise['kind']}{', rotated' * noise['rotate']}."


def _certificate(axes: Axes, results: Results, dataset: str, legend: Legend) -> None:
    table = results.bounds
    rows = table[(table["dataset"] == dataset) & (table["bound"] == "compression")]
    means = (10.0 ** rows["log10_value"][rows["status"] != "assumption_unmet"]).groupby(rows["noise_dim"]).mean()
    if len(means) > 1:
        (legend["compression bound (on prototypes)"],) = axes.plot(means.index, means, color=GREEN, linestyle="-.")


def errors(folders: list[Results]) -> Figure:
    datasets = [(results, name) for results in folders for name in results.data]
    figure, grid = panels(len(datasets), 3, 3.7, 3.3 if len(datasets) > 1 else 3.9)
    styles = line_styles(list(dict.fromkeys(name for results in folders for name in results.methods)))
    legend = Legend()
    for axes, (results, name) in zip(grid, datasets, strict=True):
        _error_panel(axes, results, name, styles, legend)
        if len(folders) > 1:
            _certificate(axes, results, name, legend)
    repeats = " or ".join(dict.fromkeys(str(results.config["splits"]["repeats"]) for results in folders))
    settings = "".join(dict.fromkeys(map(_setting, folders)))
    caption = f"Means of n={repeats} splits unless marked, with 95% intervals corrected for their overlap.{settings}"
    return finish(figure, caption, legend)


def _medians(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return (
        table.dropna(subset=column).groupby(["method", "noise_dim"])[column].agg(mean="median", n="size").reset_index()
    )


def complexity(results: Results) -> Figure:
    figure, grid = panels(len(results.data), 3, 3.7, 3.4)
    styles = line_styles(results.methods)
    legend = Legend()
    for axes, name in zip(grid, results.data, strict=True):
        trials = results.trials[(results.trials["dataset"] == name) & (results.trials["complexity"] > 0)]
        _draw(axes, _medians(trials, "complexity"), results, styles, legend)
        axes.set(title=for_figure(name), ylabel=r"complexity $d = \|M\|_F^2$ at $\sigma_{\max} = 1$")
        if len(trials):
            log_y(axes)
    return finish(
        figure,
        f"Medians of n={results.config['splits']['repeats']} splits unless marked, in raw units.{_setting(results)}",
        legend,
    )


def bounds(results: Results, dataset: str) -> Figure:
    table = results.bounds[results.bounds["dataset"] == dataset]
    # The most informative first, beside the errors that they limit.
    slack = (table["log10_value"] - np.log10(table["trivial"])).groupby(table["bound"]).median().sort_values()
    figure, grid = panels(len(slack) + 1, 4, 3.0, 2.4)
    styles = line_styles(results.methods)
    legend = Legend()
    _error_panel(grid[0], results, dataset, styles, legend)
    for axes, name in zip(grid[1:], slack.index, strict=True):
        rows = table[(table["bound"] == name) & (table["status"] != "assumption_unmet")]
        if rows.empty:
            axes.set(title=name, xticks=[], yticks=[])
            axes.text(0.5, 0.5, "assumption unmet:\nno guarantee", ha="center", va="center", transform=axes.transAxes)
            continue
        relative = rows["trivial"].nunique() > 1
        values = 10.0 ** (rows["log10_value"] - relative * np.log10(rows["trivial"])).clip(upper=200)
        _draw(axes, _medians(rows.assign(value=values), "value"), results, styles, legend)
        limit = 1.0 if relative else float(rows["trivial"].iloc[0])
        legend["trivial limit"] = axes.axhline(limit, color="black", linestyle="-.", linewidth=1)
        axes.set_ylabel("bound ÷ trivial limit" if relative else "bound")
        log_y(axes)
        axes.set_ylim(*axes.get_ylim())
        axes.axhspan(limit, axes.get_ylim()[1], color="black", alpha=0.06, linewidth=0)
        axes.set_title(f"{name}\n{(rows['status'] == 'informative').mean():.0%} informative", fontsize=9)
    repeats = results.config["splits"]["repeats"]
    delta = results.config["bounds"]["delta"]
    caption = (
        f"Bounds at δ = {delta:g}: medians of n={repeats} splits unless marked. In the shaded part a bound is vacuous."
    )
    return finish(figure, caption + _setting(results), legend)
