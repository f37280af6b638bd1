"""The figures of a model's page. Each is one narrow panel, which a phone can show, and none marks a training row."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from robml.numerics import Array
from robml.ownership import MARK
from robml.report.figures.space import principal_plane
from robml.report.figures.style import BLUE, COLORS, RED, SKY
from robml.text import for_figure

MAX_CURVES = 5
MAX_POINTS = 2000
LEAST_CELL_ROWS = 5


def _panel(height: float = 3.3) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, height), layout="constrained")
    return figure, figure.add_subplot()


def as_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=120, metadata={"Software": MARK})
    return content.getvalue()


def residuals(labels: Array, predictions: Array, name: str) -> Figure:
    figure, axes = _panel()
    errors = (labels - predictions)[:MAX_POINTS]
    axes.scatter(predictions[:MAX_POINTS], errors, s=8, color=BLUE, alpha=0.4, linewidths=0)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel=f"predicted {for_figure(name)}", ylabel="true minus predicted")
    axes.locator_params(nbins=5)
    return figure


def calibration(stated: Array, observed: Array, labels: tuple[str, str]) -> Figure:
    """The means of what happened against what was predicted, in up to ten bins of equal counts."""
    figure, axes = _panel()
    edges = np.unique(np.quantile(stated, np.linspace(0, 1, np.clip(len(stated) // 25, 2, 10) + 1)[1:-1]))
    bins = np.unique(np.searchsorted(edges, stated), return_inverse=True)[1]
    counts = np.bincount(bins)
    x, y = (np.bincount(bins, values) / counts for values in (stated, observed))
    errors = np.sqrt(np.bincount(bins, (observed - y[bins]) ** 2)) / counts
    axes.errorbar(x, y, 2 * errors, color=BLUE, marker="o", linewidth=1, label="held-out rows, ± 2 standard errors")
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    axes.plot(ends, ends, color="black", linestyle=":", label="perfect")
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.locator_params(nbins=5)
    axes.legend()
    return figure


def _from_the_top(values: Array, events: Array) -> tuple[Array, Array, Array]:
    """Each distinct value, falling; and the rows and the events at or above it."""
    distinct, places = np.unique(-values, return_inverse=True)
    return -distinct, np.bincount(places).cumsum(), np.bincount(places, events).cumsum()


def thresholds(chances: Array, is_positive: Array, name: str, chosen: float) -> Figure:
    figure, axes = _panel()
    values, flagged, hits = _from_the_top(chances, is_positive)
    axes.step(values, hits / hits[-1], where="post", color=BLUE, label="recall: the share that is found")
    axes.step(
        values,
        hits / flagged,
        where="post",
        color=RED,
        linestyle="--",
        label="precision: the share of flags that are right",
    )
    if 0 <= chosen <= 1:
        axes.axvline(chosen, color="black", linestyle=":", label="this model's threshold")
    axes.set(xlabel=f"threshold on the probability of {for_figure(name)}", xlim=(0, 1), ylim=(0, 1.03))
    figure.legend(loc="outside upper center")
    return figure


def sure_errors(confidences: Array, wrong: Array) -> Figure:
    figure, axes = _panel(2.8)
    _, answered, errors = _from_the_top(confidences, wrong)
    shown = answered >= min(10, len(wrong))
    axes.plot(
        answered[shown] / len(wrong), (errors / answered)[shown], color=BLUE, marker="o" if shown.sum() < 20 else ""
    )
    axes.set(
        xlabel="share of rows answered, the surest first", ylabel="error among them", xlim=(0, 1.02), ylim=(0, None)
    )
    return figure


def bars(values: dict[str, float], errors: list[float] | None, label: str) -> Figure:
    figure, axes = _panel(0.9 + 0.26 * len(values))
    axes.barh(range(len(values)), list(values.values()), xerr=errors, color=SKY, error_kw={"linewidth": 0.8})
    axes.set_yticks(range(len(values)), [for_figure(name if len(name) < 25 else name[:23] + "…") for name in values])
    axes.set(xlabel=label, ylim=(len(values) - 0.4, -0.6))
    axes.locator_params("x", nbins=5)
    axes.grid(False, axis="y")
    return figure


def effect(name: str, values: Any, curves: dict[str, Array], label: str) -> Figure:
    """`values` are numbers, dates, or the names of categories."""
    is_named = isinstance(values[0], str)
    figure, axes = _panel(1.3 + 0.22 * len(values) if is_named else 2.5)
    for color, (title, curve) in zip(COLORS, curves.items(), strict=False):
        if is_named:
            axes.plot(curve, range(len(values)), "o", color=color, label=for_figure(title))
        else:
            axes.plot(values, curve, marker="o", color=color, label=for_figure(title))
    if is_named:
        axes.set_yticks(range(len(values)), [for_figure(value[:24]) for value in values])
        axes.set(xlabel=label, ylim=(len(values) - 0.4, -0.6))
        axes.locator_params("x", nbins=5)
    else:
        axes.set_ylabel(label)
        axes.tick_params("x", labelrotation=0 if np.asarray(values).dtype.kind == "f" else 30)
    axes.set_title(for_figure(name))
    if len(curves) > 1:
        figure.legend(loc="outside right center", fontsize=8)
    return figure


def regions(points: Array, y: Array, classes: list[str], name: str) -> Figure:
    """Where each class lies, as an ellipse; or the mean of a number, in cells of several rows."""
    figure, axes = _panel(4.0)
    flat, shares = principal_plane(points)
    if classes:
        sizes = np.bincount(y)
        common = [code for code in np.argsort(-sizes, kind="stable") if sizes[code] >= LEAST_CELL_ROWS]
        for color, code in zip(COLORS, common, strict=False):
            own = flat[y == code]
            values, directions = np.linalg.eigh(np.cov(own, rowvar=False))
            height, width = 4 * np.sqrt(np.maximum(values, 1e-6 * flat.var()))
            angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
            outline = Ellipse(own.mean(axis=0), width, height, angle=angle, facecolor=(color, 0.2), edgecolor=color)
            axes.add_patch(outline).set_label(for_figure(classes[code]))
        axes.autoscale()
        if common:
            figure.legend(loc="outside upper center", ncols=min(len(common), 3), fontsize=8)
    else:
        side = int(np.clip(np.sqrt(len(y) / 12), 2, 20))
        cells = axes.hexbin(flat[:, 0], flat[:, 1], C=y, gridsize=side, mincnt=LEAST_CELL_ROWS, cmap="viridis")
        figure.colorbar(cells, label=f"mean {for_figure(name)}")
    axes.set(xlabel=f"first axis ({shares[0]:.0%} of the variance)", ylabel=f"second axis ({shares[1]:.0%})")
    return figure
