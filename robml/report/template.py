"""The template of every page: one file that works offline, in which every value is escaped."""

import base64
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from robml import __version__
from robml.text import for_terminal, plain_number

MAX_ROWS = 400
MAX_CLASSES = 20


class Listing(NamedTuple):
    """A table of the page."""

    caption: str
    heading: list[str]
    rows: list[list[Any]]
    left_out: int = 0
    file: str = ""  # in a results folder, the CSV that has all of it


class Amount(NamedTuple):
    """A cell that is shown in words, and sorted by its size."""

    words: str
    size: float

    def __str__(self) -> str:
        return self.words


class Picture(NamedTuple):
    description: str
    png: bytes

    @property
    def data(self) -> str:
        return base64.b64encode(self.png).decode()


class Part(NamedTuple):
    """A section of the page. One with no table and no figure is left out, unless it is there `always`."""

    title: str
    tables: Sequence[Listing | None] = ()
    figures: Sequence[Picture] = ()
    text: Sequence[str] = ()
    terms: dict[str, str] | None = None
    always: bool = False
    folded: bool = False
    code: str = ""


def listing(caption: str, table: pd.DataFrame, names: dict[str, str], file: str = "") -> Listing | None:
    """Those of the named columns that the table has."""
    shown = table[[name for name in names if name in table]]
    if shown.empty:
        return None
    rows = [list(row) for row in shown.head(MAX_ROWS).itertuples(index=False)]
    return Listing(caption, [names[name] for name in shown], rows, max(len(shown) - MAX_ROWS, 0), file)


def confusion(rows: pd.DataFrame, classes: list[str], what: str) -> Listing | None:
    """Counts by `label` and `prediction`; with many classes, only the commonest mistakes."""
    if len(classes) > MAX_CLASSES:
        wrong = rows[rows["label"] != rows["prediction"]].value_counts(["label", "prediction"])
        names = {"label": "true class", "prediction": "predicted", "count": "rows"}
        return listing(f"{what}: the commonest mistakes", wrong.head(MAX_CLASSES).reset_index(), names)
    counts = pd.crosstab(rows["label"], rows["prediction"]).reindex(index=classes, columns=classes, fill_value=0)
    lines = [[name, *line] for name, line in zip(classes, counts.to_numpy().tolist(), strict=True)]
    return Listing(f"{what}: the confusion matrix", ["true \\ predicted", *classes], lines)


def versions_line(versions: dict[str, Any]) -> str:
    return ", ".join(f"{package} {version}" for package, version in versions.items() if version) + "."


def _shown(value: Any) -> str:
    if isinstance(value, float):
        is_long = abs(value) >= 100 or 0 < abs(value) < 1e-3
        return "" if math.isnan(value) else plain_number(value) if is_long else f"{value:.3f}"
    return for_terminal(str(value))


def _size(value: Any) -> str:
    """What a cell is sorted by, if that is a number."""
    size = value.size if isinstance(value, Amount) else value
    return f"{min(max(size, -1e308), 1e308):.6g}" if isinstance(size, int | float) and not math.isnan(size) else ""


def render(name: str, kind: str, answers: list[list[str]], cautions: list[str], sections: list[Part]) -> str:
    """`kind` is "a run" or "a model". The answers and the cautions come first."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("robml.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = _shown
    environment.filters["size"] = _size
    filled = [part for part in sections if part.figures or any(part.tables) or part.always]
    return environment.get_template("page.html").render(
        name=name, kind=kind, version=__version__, answers=answers, cautions=cautions, sections=filled
    )
