"""The text of `robml list`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from robml.bounds import BOUNDS, STATEMENTS
from robml.bundled import bundled_configs, bundled_tables
from robml.datasets.noise import NOISES
from robml.evaluation.scores import SCORES
from robml.learners.registry import ALGORITHMS


def _section(title: str, entries: Mapping[str, str]) -> list[str]:
    return [title, *(f"  {name:<27}{text}" for name, text in entries.items()), ""]


def _first_lines(functions: Mapping[str, Callable[..., Any]]) -> dict[str, str]:
    return {name: (inspect.getdoc(function) or "").split("\n")[0] for name, function in functions.items()}


def catalogue() -> list[str]:
    configs = {name: path.read_text("utf-8").split("\n")[0].lstrip("# ") for name, path in bundled_configs().items()}
    tables = {name: path.read_text("utf-8").splitlines() for name, path in bundled_tables().items()}
    sizes = {name: f"{len(lines) - 1} rows, {lines[0].count(',')} columns" for name, lines in tables.items()}
    learners = {
        name: f"{entry.path.rpartition('.')[2]} ({entry.source})\n{'':29}{entry.objective}"
        for name, entry in ALGORITHMS.items()
    }
    return [
        "To start: robml fit my.csv --label NAME --out model.robml, or robml run iris_noise",
        "",
        *_section("Configs (robml run NAME)", configs),
        *_section("Datasets", sizes),
        *_section("Algorithms, and what each minimises (an import path works too)", learners),
        *_section("Scores", {name: score.title for name, score in SCORES.items()}),
        *_section("Noise kinds", _first_lines(NOISES)),
        *_section("Bounds (robml bound NAME --help)", _first_lines({**BOUNDS, **STATEMENTS})),
    ][:-1]
