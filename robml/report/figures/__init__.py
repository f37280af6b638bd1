"""Every figure of a results folder, drawn from its tables alone."""

from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from robml.files.folder import FIGURE_NAME, relative
from robml.files.ownership import is_ours
from robml.report.figures import certificates, curves, heatmaps, studies
from robml.report.figures.glance import at_a_glance, can_glance
from robml.report.figures.paper import has_papers_form, main_figure
from robml.report.figures.style import paper_style, save
from robml.report.run.claims import claims
from robml.report.run.results import Results

MAX_SIDE_BY_SIDE = 6


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    if results.study:
        if len(results.table(results.study)):
            yield results.study, studies.DRAW[results.study](results)
        return
    if results.config["conventions"]:
        if len(verdicts := claims(results)):
            yield "claims", heatmaps.verdicts(verdicts)
        return
    yield "errors", _errors([results])
    if results.trials["complexity"].notna().any():
        yield "complexity", curves.complexity(results)
    for number, dataset in enumerate(results.data, 1):
        suffix = f"_{number}" if len(results.data) > 1 else ""
        if (results.bounds["dataset"] == dataset).any():
            yield f"bounds{suffix}", certificates.bounds(results, dataset)
        if "columns" in results.tables and (figure := heatmaps.columns(results, dataset)):
            yield f"columns{suffix}", figure
        if "matrices" in results.tables and (figure := heatmaps.matrices(results, dataset)):
            yield f"matrices{suffix}", figure


def _errors(folders: list[Results]) -> Figure:
    return main_figure(folders) if all(map(has_papers_form, folders)) else curves.errors(folders)


def draw_folder(results: Results) -> list[Path]:
    own = [name for data in results.data.values() for name in (data["name"], *data["columns"][:1000])]
    with paper_style([*results.methods, *own]):
        written = [path for name, figure in _figures(results) for path in save(figure, results.folder / name)]
    stale = [path for path in results.folder.iterdir() if FIGURE_NAME.fullmatch(path.name) and path not in written]
    for path in list(filter(is_ours, stale)):
        path.unlink()  # it shows an earlier config
    return written


def draw_side_by_side(folders: list[Results]) -> list[Path]:
    """`datasets.png` beside the folders, if they are experiments on different datasets.

    The papers' experiments also get `glance.png`.
    """
    names = [name for results in folders for name in results.data]
    plain = not any(results.study or results.config["conventions"] for results in folders)
    plain = plain and len({results.score_names[0] for results in folders}) == 1
    if not (plain and len(folders) > 1 and len(set(names)) == len(names) <= MAX_SIDE_BY_SIDE):
        return []
    parents = {results.folder.resolve().parent for results in folders}
    place = Path(relative(parents.pop(), Path.cwd())) if len(parents) == 1 else folders[0].folder
    with paper_style([*names, *(method for results in folders for method in results.methods)]):
        written = save(_errors(folders), place / "datasets")
        return written + (save(at_a_glance(folders), place / "glance") if all(map(can_glance, folders)) else [])
