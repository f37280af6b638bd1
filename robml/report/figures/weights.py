"""How often each column is kept, and with what weight."""

import numpy as np
from matplotlib.figure import Figure

from robml.report.figures.style import as_points, finish, line_styles, panels
from robml.report.results import Results
from robml.text import for_figure

MAX_COLUMNS = 15
MAX_METHODS = 4


def columns(results: Results, dataset: str) -> Figure | None:
    table = results.table("columns")
    dim = results.dims[-1]
    table = table[(table["dataset"] == dataset) & (table["noise_dim"] == dim)]
    if table.empty:
        return None
    # The methods that leave columns out come first, then those whose weights differ most.
    telling = table.groupby("method").agg(frequency=("frequency", "mean"), spread=("weight", "std"))
    methods = list(telling.sort_values(["frequency", "spread"], ascending=[True, False]).index[:MAX_METHODS])
    table = table[table["method"].isin(methods)]
    names = list((table["frequency"] * table["weight"]).groupby(table["column"]).max().nlargest(MAX_COLUMNS).index)
    figure, grid = panels(2, 2, 3.8, 0.7 + len(names) * (0.16 + 0.05 * len(methods)))
    styles = line_styles(results.methods)
    legend = {}
    for place, method in enumerate(methods):
        rows = table[table["method"] == method].drop_duplicates("column").set_index("column").reindex(names)
        y = np.arange(len(names)) + 0.7 * (place - (len(methods) - 1) / 2) / len(methods)
        for axes, values in zip(grid, (rows["frequency"], rows["weight"].where(rows["frequency"] > 0)), strict=True):
            axes.hlines(y, 0, values, color=styles[method]["color"], linewidth=0.8)
            (legend[for_figure(method)],) = axes.plot(values, y, **as_points(styles[method]))
    for axes, label in zip(grid, ("share of splits that keep it", "its share of the metric, where kept"), strict=True):
        axes.set_yticks(range(len(names)), [for_figure(name) if axes is grid[0] else "" for name in names])
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5), xlim=(0, 1.04 if axes is grid[0] else None))
        axes.grid(False, axis="y")
    where = f"{for_figure(dataset)} with {dim} noise columns" if dim else for_figure(dataset)
    return finish(
        figure, f"{where}: the heaviest columns, over {results.splitting(dataset)}. All are in columns.csv.", legend
    )
