"""The first score, and the metric's complexity: against the number of noise columns, or else by method."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robml.report.figures.style import as_points, finish, line_styles, log_y, panels
from robml.report.run.results import Results, summary
from robml.text import for_figure

Legend = dict[str, Any]
Styles = dict[str, dict[str, Any]]
MAJORITY: dict[str, Any] = {"color": "black", "linestyle": (0, (6, 3)), "linewidth": 0.8}
GUESSING: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 0.9}


def draw_methods(axes: Axes, table: pd.DataFrame, results: Results, styles: Styles, legend: Legend, label: str) -> None:
    """A line for each method or, with a single noise dimension, a point beside its name; with any intervals."""
    by_name = len(results.dims) == 1
    for place, method in enumerate(results.methods):
        rows = table[table["method"] == method].sort_values("noise_dim")
        style = styles[method]
        if rows.empty:
            continue
        if by_name:
            points = [(value, place) for value in rows["mean"]]
            axes.plot(rows["mean"], [place], **as_points(style, markersize=6), zorder=3)
            if "ci_low" in rows:
                axes.hlines(place, rows["ci_low"], rows["ci_high"], color=style["color"])
        else:
            x = rows["noise_dim"]
            points = list(zip(x, rows["mean"], strict=True))
            name = for_figure(method) + (" (all failed)" if rows["mean"].isna().all() else "")
            (legend[name],) = axes.plot(x, rows["mean"], **style, zorder=3)
            if "ci_low" in rows:
                axes.fill_between(x, rows["ci_low"], rows["ci_high"], color=style["color"], linewidth=0, alpha=0.1)
        for point, n in zip(points, rows["n"], strict=True):
            if 0 < n < results.n_splits:
                axes.annotate(
                    f"n={n}", point, xytext=(3, 4), textcoords="offset points", fontsize=7, color=style["color"]
                )
    if by_name:
        failed = set(table.loc[table["mean"].isna(), "method"])
        names = [for_figure(method) + (" (all failed)" if method in failed else "") for method in results.methods]
        axes.set_yticks(range(len(names)), names)
        axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    else:
        axes.set(xlabel="noise columns", ylabel=label)


def draw_constants(axes: Axes, results: Results, dataset: str, legend: Legend, of_error: bool) -> None:
    data = results.data[dataset]
    levels = {"constant answer": (results.constant_score(dataset), MAJORITY)}
    if of_error:
        levels = {"majority class": (data["majority_error"], MAJORITY), "guessing": (data["guessing_error"], GUESSING)}
    for name, (level, style) in levels.items():
        if level is not None:
            legend[name] = (axes.axvline if len(results.dims) == 1 else axes.axhline)(level, **style)
    if of_error:
        (axes.set_xlim if len(results.dims) == 1 else axes.set_ylim)(0, None)


def panel_size(results: Results, n_panels: int = 1) -> tuple[float, float]:
    if len(results.dims) == 1:
        return 4.4, 0.75 + 0.3 * len(results.methods)
    return 3.7, 3.3 if n_panels > 1 else 3.9


def noise_setting(results: Results) -> str:
    noise = results.config["noise"]
    if results.dims == [0]:
        return ""
    count = f"{results.dims[0]} columns of " if len(results.dims) == 1 else ""
    return f" Noise: {count}{noise['kind']}{', rotated' if noise['rotate'] else ''}."


def errors(folders: list[Results]) -> Figure:
    datasets = [(results, name) for results in folders for name in results.data]
    figure, grid = panels(len(datasets), 3, *panel_size(folders[0], len(datasets)))
    styles = line_styles(list(dict.fromkeys(name for results in folders for name in results.methods)))
    legend = Legend()
    constants = Legend()
    for axes, (results, name) in zip(grid, datasets, strict=True):
        table = summary(results)
        methods = results.config["methods"]
        is_knn = results.trials["complexity"].notna().all() and not any(
            method["classifier"] not in (None, "knn") or "k" in method or "k" in method["tune"] for method in methods
        )
        label = f"test {results.score.title}"
        label = f"{results.config['k']}-NN {label}" if is_knn and results.score.needs != "precisions" else label
        draw_methods(axes, table[table["dataset"] == name], results, styles, legend, label)
        draw_constants(axes, results, name, constants, of_error=results.score_names[0] == "error")
        axes.set_title(for_figure(name))
    splits = " or ".join(dict.fromkeys(results.splitting(name) for results, name in datasets))
    intervals = " or ".join(dict.fromkeys(results.interval_kind(name) for results, name in datasets))
    settings = "".join(dict.fromkeys(map(noise_setting, folders)))
    direction = "Higher" if folders[0].score.higher_is_better else "Lower"
    return finish(
        figure,
        f"Means over {splits}, with 95% intervals {intervals}. {direction} is better.{settings}",
        legend | constants,
    )


def averages(table: pd.DataFrame, column: str, kind: str) -> pd.DataFrame:
    return table.dropna(subset=column).groupby(["method", "noise_dim"])[column].agg(mean=kind, n="size").reset_index()


def complexity(results: Results) -> Figure:
    figure, grid = panels(len(results.data), 3, *panel_size(results, 2))
    styles = line_styles(results.methods)
    legend = Legend()
    for axes, name in zip(grid, results.data, strict=True):
        trials = results.trials[(results.trials["dataset"] == name) & (results.trials["complexity"] > 0)]
        label = "complexity d"
        draw_methods(axes, averages(trials, "complexity", "median"), results, styles, legend, label)
        axes.set_title(for_figure(name))
        if len(trials) and len(results.dims) > 1:
            log_y(axes)
    caption = (
        "d is the squared Frobenius norm of M, scaled to a largest eigenvalue of 1. "
        "It counts how many directions the metric uses, not whether they are the right ones: a few directions of noise "
        "have a small d and a large error. It is in the raw columns' units, as the bounds are, so a standardised fit's "
        f"d is mostly that of its narrowest columns. Medians over the splits.{noise_setting(results)}"
    )
    return finish(figure, caption, legend)
