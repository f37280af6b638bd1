"""The template of every page: one file that works offline, in which every value is escaped."""

import base64
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from robml import __version__
from robml.report.run.answer import number
from robml.text import for_terminal

MAX_ROWS = 400
MAX_CLASSES = 20


class Listing(NamedTuple):
    """A table of the page."""

    caption: str
    heading: list[str]
    rows: list[list[Any]]
    left_out: int = 0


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


def listing(caption: str, table: pd.DataFrame, names: dict[str, str]) -> Listing | None:
    """Those of the named columns that the table has."""
    shown = table[[name for name in names if name in table]]
    if shown.empty:
        return None
    rows = [list(row) for row in shown.head(MAX_ROWS).itertuples(index=False)]
    return Listing(caption, [names[name] for name in shown], rows, max(len(shown) - MAX_ROWS, 0))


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
        return "" if math.isnan(value) else number(value)
    return for_terminal(str(value))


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
    filled = [part for part in sections if part.figures or any(part.tables) or part.always]
    return environment.get_template("page.html").render(
        name=name, kind=kind, version=__version__, answers=answers, cautions=cautions, sections=filled
    )
