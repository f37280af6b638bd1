"""What `robml predict`, `transform` and `neighbors` write. Each streams its table, so memory stays flat."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robml.csvfile import csv_writer
from robml.evaluation.scores import SCORES, Answers, constant_score
from robml.formats.options import TableOptions
from robml.model.applying import Chunk, Oddities
from robml.model.model import Model
from robml.numerics import Array
from robml.numerics.search import FaissIndex
from robml.ownership import MARK, refuse_foreign, replacing
from robml.predictors.heads import KnnHead
from robml.text import for_figure, for_spreadsheet

Columns = dict[str, Array]
NPY_HEADER = 128
CHECKED_ROWS = 200
FORCE = "choose another --out, or replace it with --force"


@dataclass
class Written:
    findings: Oddities = field(default_factory=Oddities)
    lines: list[str] = field(default_factory=list)  # what else to tell the user


def write_csv(
    path: Path, parts: Iterator[Columns], force: bool, is_ours: Callable[[list[str]], bool] | None = None
) -> None:
    """Write the parts in turn, over a table with the same header, or one that `is_ours` accepts."""
    first = next(parts)
    header = [for_spreadsheet(name) for name in first]
    if not force and not (is_ours and is_ours(_header_of(path))):
        refuse_foreign(path, header, FORCE)
    with replacing(path, force=True) as draft, csv_writer(draft, first) as write_rows:
        for part in itertools.chain([first], parts):
            cells = [
                map(for_spreadsheet, values) if values.dtype.kind in "OU" else values.tolist()
                for values in part.values()
            ]
            write_rows(zip(*cells, strict=True))


def _header_of(path: Path) -> list[str]:
    if not path.is_file() or path.is_symlink():
        return []
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.readline(1 << 20).strip().split(",")


def _with_ids(chunk: Chunk, columns: Columns, repeats: int = 1) -> Columns:
    ids = {
        f"input_{name}" if name in columns else name: np.repeat(text.strings(), repeats)
        for name, text in chunk.ids.items()
    }
    return ids | columns


def _note_recall(model: Model, head: KnnHead | None, X: Array, k: int, written: Written) -> None:
    if head is not None and head.search == "faiss" and not written.lines and model.predictor.embed:
        index = head.neighbors.index
        assert isinstance(index, FaissIndex)
        recall = index.recall(model.predictor.embed(X), k)
        written.lines.append(f"faiss's recall of the {k} nearest is {recall:.3f}, on a sample of these rows")


def write_predictions(model: Model, options: TableOptions, path: Path, force: bool) -> Written:
    written = Written()
    classes = np.array(model.schema.label.levels or [], dtype=object)
    scored: list[tuple[Array, Array]] = []
    head = model.predictor.head.searched()
    first_rows: list[Array] = []

    def parts() -> Iterator[Columns]:
        for chunk in model.chunks(options, written.findings):
            step = max(1, 2_000_000 // max(len(classes), 1))
            answers = []
            for start in range(0, len(chunk.X), step):
                rows = slice(start, start + step)
                predictions, probabilities = model.answer(chunk.X[rows])
                answers.append(predictions)
                columns = {"prediction": classes[predictions] if classes.size else predictions}
                if probabilities is not None:
                    columns |= {
                        f"p_{name}": p
                        for name, p in zip(classes[model.class_order], probabilities.round(10).T, strict=True)
                    }
                yield _with_ids(
                    chunk._replace(ids={name: text.take(rows) for name, text in chunk.ids.items()}), columns
                )
            if chunk.y is not None:
                known = ~np.isnan(chunk.y)
                if not first_rows and known.any():
                    first_rows.append(chunk.X[known][:CHECKED_ROWS])
                kind = np.int32 if classes.size else np.float64
                scored.append((chunk.y[known].astype(kind), np.concatenate(answers)[known].astype(kind)))
            if head is not None:
                _note_recall(model, head, chunk.X, head.k, written)

    def is_ours(header: list[str]) -> bool:
        rest = header[header.index("prediction") + 1 :] if "prediction" in header else []
        return bool(rest) and all(name.startswith(("p_", '"p_')) for name in rest)

    write_csv(path, parts(), force, is_ours)
    if any(len(y) for y, _ in scored):
        written.lines += _score_lines(model, *map(np.concatenate, zip(*scored, strict=True)))
        if _are_training_rows(model, first_rows[0]):
            written.lines.append("  most of these rows equal training rows; if the model saw them, that is too good")
    return written


def _are_training_rows(model: Model, X: Array) -> bool:
    reference = model.predictor.reference
    if reference is None or reference.similarity or model.predictor.embed is None:
        return False
    points = model.predictor.embed(X)
    distances = reference.neighbors.index.nearest(points, 1)[1].ravel()
    return bool(np.mean(distances <= 1e-9 * np.linalg.norm(points, axis=1)) > 0.5)


def _score_lines(model: Model, y: Array, predictions: Array) -> list[str]:
    n_classes = len(model.schema.label.levels or [])
    y = np.where(y < 0, n_classes, y) if n_classes else y
    names = [name for name in model.scores if SCORES[name].needs == "predictions"] or ["error"]
    return [
        f"{SCORES[name].title} on the {len(y)} labelled rows: {SCORES[name].function(y, Answers(predictions)):.4g}; "
        f"a constant answer scores {constant_score(name, y, n_classes + 1):.4g}"
        for name in names
    ]


class PlotSample:
    """At most `size` points, spread evenly over a table of any length, with their labels or else their predictions."""

    def __init__(self, model: Model, size: int) -> None:
        self.model = model
        self.size = size
        self.step = 1
        self.parts: list[tuple[Array, Array]] = []
        self.is_predicted = False

    def add(self, chunk: Chunk, points: Array) -> None:
        if not self.size:
            return
        rows = slice(None, None, self.step)
        y = None if chunk.y is None else chunk.y[rows]
        if not self.model.schema.label.name:
            y = np.zeros(len(points[rows]))
        elif y is None or np.isnan(y).all():
            y = self.model.answer(chunk.X[rows])[0]
            self.is_predicted = True
        self.parts.append((points[rows], y))
        while sum(len(y) for _, y in self.parts) > self.size:
            self.parts = [(points[::2], y[::2]) for points, y in self.parts]
            self.step *= 2

    def drawn(self) -> tuple[Array, Array, list[str], str]:
        """The points, their colours' numbers, the names of those, and a caption."""
        points, y = map(np.concatenate, zip(*self.parts, strict=True))
        label = self.model.schema.label
        caption = f"{len(points):,} rows" + (f", one in {self.step}" if self.step > 1 else "")
        if not label.name:
            return points, y.astype(int), ["items"], caption + "."
        caption += f", coloured by {'the predicted' if self.is_predicted else 'their own'} {for_figure(label.name)}. "
        caption += "Training rows look better separated than new ones."
        if label.levels is None:
            return points, y, [], caption
        return points, np.where(y >= 0, y, len(label.levels)).astype(int), [*label.levels, "(no known class)"], caption


def write_points(
    model: Model, options: TableOptions, path: Path | None, force: bool, keep: Callable[[Chunk, Array], None]
) -> Written:
    """Write the points as CSV, or as npy if the name says so. `keep` sees each chunk and its points."""
    written = Written()

    def embedded() -> Iterator[tuple[Chunk, Array]]:
        assert model.predictor.embed is not None
        for chunk in model.chunks(options, written.findings):
            points = model.predictor.embed(chunk.X)
            keep(chunk, points)
            yield chunk, points

    if path is None:
        deque(embedded(), maxlen=0)
        return written
    if path.suffix.lower() != ".npy":
        parts = (_with_ids(chunk, {f"z{j}": values for j, values in enumerate(Z.T)}) for chunk, Z in embedded())
        write_csv(
            path,
            parts,
            force,
            lambda header: "z0" in header and header[-1] == f"z{len(header) - header.index('z0') - 1}",
        )
        return written
    if not force:
        refuse_foreign(path, advice=FORCE)
    with replacing(path, force=True) as draft, draft.open("wb") as file:
        # The number of rows is known only at the end, and NumPy pads any such header to the same length.
        file.seek(NPY_HEADER)
        dtype = None
        for _, points in embedded():
            dtype = dtype or points.dtype
            file.write(points.astype(dtype, copy=False).tobytes())
        file.write(MARK.encode())
        file.seek(0)
        shape = (written.findings.n_rows, points.shape[1])
        np.lib.format.write_array_header_1_0(
            file, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        )
        assert file.tell() == NPY_HEADER
    return written


def write_neighbors(model: Model, options: TableOptions, k: int, path: Path, force: bool) -> Written:
    written = Written()

    def parts() -> Iterator[Columns]:
        for chunk in model.chunks(options, written.findings):
            columns = model.explain(chunk.X, k, written.findings.n_rows - len(chunk.X), spelt=True)
            _note_recall(model, model.predictor.reference, chunk.X, k, written)
            yield columns | _with_ids(chunk, columns, k)

    write_csv(path, parts(), force)
    return written
