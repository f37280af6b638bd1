"""The look of all figures, and how they are saved."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from robml.folder import replacing

RED = "#d62728"
BLUE = "#1f4fc4"
GREEN = "#109448"
GREY = "#7a7a7a"
# As in Verma & Branson's Figure 1: unregularised dashed red, regularised solid blue, the identity solid grey.
_PAPER: dict[str, dict[str, Any]] = {
    "euclidean": {"color": GREY, "linestyle": "-", "marker": "x"},
    "lmnn": {"color": RED, "linestyle": "--", "marker": "o"},
    "itml": {"color": "#f2754e", "linestyle": "--", "marker": "s"},
    "lmnn_frobenius": {"color": BLUE, "linestyle": "-", "marker": "o"},
    "itml_rank_one": {"color": "#0b2a63", "linestyle": "-", "marker": "^"},
    "itml_frobenius": {"color": "#58a8e8", "linestyle": "-", "marker": "s"},
    "sparse": {"color": GREEN, "linestyle": "-", "marker": "D", "linewidth": 2.2},
}
COLORS = ["#7b3fb5", "#e69f00", "#0099b0", "#d6539b", "#8c564b", "#222222", "#9aa500", "#58a8e8"]
_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@contextmanager
def paper_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def line_styles(methods: list[str]) -> dict[str, dict[str, Any]]:
    others = [method for method in methods if method not in _PAPER]
    made = {
        method: {
            "color": COLORS[i % len(COLORS)],
            "linestyle": ("-", "-.", ":")[i // len(COLORS) % 3],
            "marker": "vP*hp<>"[i % 7],
        }
        for i, method in enumerate(others)
    }
    return {method: _PAPER.get(method) or made[method] for method in methods}


def panels(count: int, columns: int, width: float, height: float, extra: float = 0.9) -> tuple[Figure, list[Axes]]:
    """A grid of axes, with `extra` inches for a legend and a caption."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(width * columns, 6.4), height * rows + extra), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def log_y(axes: Axes) -> None:
    """A log scale, with plain numbers where it spans too little for powers of ten."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high / low < 150:
        axes.yaxis.set_major_locator(MaxNLocator(5) if high / low < 5 else LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")


def finish(figure: Figure, caption: str, legend: dict[str, Any] | None = None) -> Figure:
    if legend:
        rows = math.ceil(sum(0.62 + 0.072 * len(label) for label in legend) / (0.93 * figure.get_figwidth()))
        columns = math.ceil(len(legend) / rows)
        figure.legend(list(legend.values()), list(legend), loc="outside upper center", ncols=columns, handlelength=2.6)
    figure.supxlabel(caption, fontsize=8, color="#444444", wrap=True)
    return figure


def save(figure: Figure, stem: Path) -> list[Path]:
    paths = [stem.with_suffix(".png"), stem.with_suffix(".pdf")]
    # Without a date or a version, the same tables give the same bytes.
    for path, metadata in zip(paths, ({"Software": None}, {"CreationDate": None}), strict=True):
        with replacing(path) as draft:
            figure.savefig(draft, format=path.suffix[1:], dpi=150, metadata=metadata)
        figure.set_layout_engine("none")  # laying out is the slow part, and once is enough
    return paths
