"""A model's learnt space in two dimensions."""

from pathlib import Path

import numpy as np

from robml.numerics import Array
from robml.ownership import MARK, replacing
from robml.report.figures.style import COLORS, finish, panels, paper_style
from robml.text import for_figure

FORMATS = {
    ".png": {"Software": MARK},
    ".pdf": {"Creator": MARK, "CreationDate": None},
    ".svg": {"Creator": MARK, "Date": None},
}
MAX_CLASSES = 24


def principal_plane(points: Array) -> tuple[Array, Array]:
    """The points on their two leading axes, and each axis's share of the variance."""
    axes_of_points, singular, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    flat = np.pad(axes_of_points[:, :2] * singular[:2], ((0, 0), (0, max(2 - len(singular), 0))))
    return flat, np.append(singular**2 / max(float(singular @ singular), 1e-300), 0.0)


def draw_space(points: Array, y: Array, classes: list[str], caption: str, path: Path, force: bool) -> None:
    """`y` holds places in `classes`, or a numeric target if there are none."""
    flat, shares = principal_plane(points)
    is_line = shares[1] < 1e-12
    if is_line:
        flat[:, 1] = np.random.default_rng(0).uniform(-1, 1, len(flat))
    with paper_style(classes[:MAX_CLASSES]):
        figure, (axes,) = panels(1, 1, 6.4, 4.8)
        size = float(np.clip(4000 / len(flat), 3, 22))
        legend = {}
        if classes:
            common = [code for code in np.argsort(-np.bincount(y), kind="stable") if code in y]
            for place, code in enumerate(common):
                marks = axes.scatter(
                    flat[y == code, 0],
                    flat[y == code, 1],
                    s=size,
                    color=COLORS[place % len(COLORS)],
                    marker="os^DvP*X<>h"[place % 11],
                    linewidths=0,
                )
                if len(common) <= MAX_CLASSES:
                    legend[for_figure(classes[code])] = marks
        else:
            figure.colorbar(
                axes.scatter(flat[:, 0], flat[:, 1], s=size, c=y, cmap="viridis", linewidths=0), label="target"
            )
        axes.set_xlabel(f"first principal axis of the learnt space ({shares[0]:.0%} of the variance)")
        axes.set_ylabel("random spread: the space has one dimension" if is_line else f"second axis ({shares[1]:.0%})")
        if not is_line:
            axes.set_aspect("equal", "datalim")
        finish(figure, caption, dict(sorted(legend.items())))
        with replacing(path, force=force) as draft:
            figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150, metadata=FORMATS[path.suffix.lower()])
