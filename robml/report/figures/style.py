"""The look of all figures, and how they are saved."""

import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from robml.errors import FontWarning
from robml.files.ownership import MARK, refuse_foreign, replacing
from robml.report.names import power_of_ten
from robml.text import for_figure

# Okabe and Ito's colours, which stay apart under colour blindness. Markers and dashes keep lines apart in grey.
RED = "#d55e00"
ORANGE = "#e69f00"
BLUE = "#0072b2"
SKY = "#56b4e9"
GREEN = "#009e73"
PINK = "#cc79a7"
GREY = "#8a8a8a"
# As in Verma & Branson's Figure 1: unregularised dashed and warm, regularised solid and blue, the identity grey.
_PAPER: dict[str, dict[str, Any]] = {
    "euclidean": {"color": GREY, "linestyle": "-", "marker": "x"},
    "lmnn": {"color": RED, "linestyle": "--", "marker": "o", "markerfacecolor": "white"},
    "itml": {"color": ORANGE, "linestyle": "--", "marker": "s", "markerfacecolor": "white"},
    "lmnn_frobenius": {"color": BLUE, "linestyle": "-", "marker": "o"},
    "itml_rank_one": {"color": "#222222", "linestyle": "-", "marker": "^"},
    "itml_frobenius": {"color": SKY, "linestyle": "-", "marker": "s"},
    "euclidean_standardized": {"color": GREY, "linestyle": "-", "marker": "+"},
    "lmnn_standardized": {"color": PINK, "linestyle": "--", "marker": "v", "markerfacecolor": "white"},
    "lmnn_frobenius_standardized": {"color": "#332288", "linestyle": "-", "marker": "v"},
    "sparse": {"color": GREEN, "linestyle": "-", "marker": "D"},
}
COLORS = [BLUE, RED, PINK, "#222222", ORANGE, SKY, GREEN, GREY]
CAPTION_LETTERS = 16  # in an inch
MARKERS = "vP*hp<>"
DASHES = ("-", "-.", "--", (0, (4, 1, 1, 1, 1, 1)))
_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@contextmanager
def paper_style(names: Iterable[str] = ()) -> Iterator[None]:
    """`names` are the user's own texts, for whose letters a font must be found."""
    with (
        matplotlib.style.context(["default", _SETTINGS, {"font.family": _fonts_for(names)}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _fonts_for(names: Iterable[str]) -> list[str]:
    families = ["DejaVu Sans"]
    lacking = {letter for name in names for letter in for_figure(name) if not letter.isascii()}
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != families[0], font.name))
    for font in fonts:
        if not lacking:
            break
        if font.style == "normal" and font.weight == 400 and not font.name.startswith(("Last Resort", "STIX", "cm")):
            with suppress(OSError, RuntimeError):
                face = font_manager.get_font(font.fname)
                if found := {letter for letter in lacking if face.get_char_index(ord(letter))}:
                    lacking -= found
                    families.append(font.name)
    if lacking:
        warnings.warn(
            f"no installed font has the characters {''.join(sorted(lacking))[:20]!r}, so the figures show boxes for "
            "them; install one, such as Noto Sans CJK, or change the names. The tables and report.html show them",
            FontWarning,
            stacklevel=2,
        )
    return families


def line_styles(methods: list[str]) -> dict[str, dict[str, Any]]:
    others = [method for method in methods if method not in _PAPER]
    taken = {_PAPER[method]["color"] for method in methods if method in _PAPER}
    colors = sorted(COLORS, key=lambda color: color in taken)
    made = {
        method: {
            "color": colors[i % len(colors)],
            "linestyle": DASHES[(i + bool(taken)) % len(DASHES)],
            "marker": MARKERS[i % len(MARKERS)],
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
    else:
        axes.yaxis.set_major_formatter(lambda value, _: power_of_ten(round(math.log10(value))))
    axes.yaxis.set_minor_formatter("")


def _add_legend(figure: Figure, legend: dict[str, Any]) -> None:
    """In as few rows as fit the figure's width."""
    for columns in sorted({math.ceil(len(legend) / rows) for rows in range(1, len(legend) + 1)}, reverse=True):
        drawn = figure.legend(
            list(legend.values()),
            list(legend),
            loc="outside upper center",
            ncols=columns,
            handlelength=2.6,
            columnspacing=1.2,
        )
        if columns == 1 or drawn.get_window_extent().width <= 0.98 * figure.bbox.width:
            return
        drawn.remove()


def finish(figure: Figure, caption: str, legend: dict[str, Any] | None = None) -> Figure:
    if legend:
        _add_legend(figure, legend)
    # matplotlib's own wrapping measures every word at every draw.
    lines = textwrap.fill(caption, int(CAPTION_LETTERS * figure.get_figwidth()))
    figure.supxlabel(lines, fontsize=8, color="#444444")
    return figure


def save(figure: Figure, stem: Path) -> list[Path]:
    paths = [stem.with_suffix(".png"), stem.with_suffix(".pdf")]
    for path in paths:
        refuse_foreign(path)
    # Without a date or a version, the same tables give the same bytes.
    for path, metadata in zip(paths, ({"Software": MARK}, {"Creator": MARK, "CreationDate": None}), strict=True):
        with replacing(path, force=True) as draft:
            figure.savefig(draft, format=path.suffix[1:], dpi=150, metadata=metadata)
        figure.set_layout_engine("none")  # laying out is the slow part, and once is enough
    return paths


def as_points(style: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return style | {"linestyle": "none"} | changes
