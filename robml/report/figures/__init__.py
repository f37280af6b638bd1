"""Every figure of a results folder, drawn from its tables alone."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from robml.report.claims import claims
from robml.report.figures import curves, heatmaps, studies
from robml.report.figures.style import paper_style, save
from robml.report.results import Results

MAX_SIDE_BY_SIDE = 6
_EXPERIMENT_FIGURES = re.compile(r"(errors|complexity|claims|(bounds|matrices)(_\d+)?)\.(png|pdf)")


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    if results.study:
        if len(results.table(results.study)):
            yield results.study, studies.DRAW[results.study](results)
        return
    if results.config["conventions"]:
        if len(verdicts := claims(results)):
            yield "claims", heatmaps.verdicts(verdicts)
        return
    yield "errors", curves.errors([results])
    if results.trials["complexity"].notna().any():
        yield "complexity", curves.complexity(results)
    for number, dataset in enumerate(results.data, 1):
        suffix = f"_{number}" if len(results.data) > 1 else ""
        if (results.bounds["dataset"] == dataset).any():
            yield f"bounds{suffix}", curves.bounds(results, dataset)
        if "matrices" in results.manifest["tables"] and (figure := heatmaps.matrices(results, dataset)):
            yield f"matrices{suffix}", figure


def draw_folder(results: Results) -> list[Path]:
    with paper_style():
        written = [path for name, figure in _figures(results) for path in save(figure, results.folder / name)]
    for path in results.folder.iterdir():
        if _EXPERIMENT_FIGURES.fullmatch(path.name) and path not in written:
            path.unlink()  # it shows an earlier config
    return written


def draw_side_by_side(folders: list[Results]) -> list[Path]:
    """`datasets.png` beside the folders, if they are experiments on different datasets."""
    names = [name for results in folders for name in results.data]
    plain = not any(results.study or results.config["conventions"] for results in folders)
    if not (plain and len(folders) > 1 and len(set(names)) == len(names) <= MAX_SIDE_BY_SIDE):
        return []
    parents = {results.folder.resolve().parent for results in folders}
    place = Path(os.path.relpath(parents.pop())) if len(parents) == 1 else folders[0].folder
    with paper_style():
        return save(curves.errors(folders), place / "datasets")
