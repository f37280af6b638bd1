"""The CSV files of the commands, and what `transform` and `neighbors` write. Each streams, so memory stays flat."""

import csv
import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robml.csvfile import csv_writer
from robml.errors import InputError
from robml.formats.options import TableOptions
from robml.model.applying import Chunk, Oddities
from robml.model.model import Model
from robml.model.pairs import Columns
from robml.numerics import Array
from robml.numerics.search import FaissIndex
from robml.ownership import MARK, refuse_foreign, replacing
from robml.predictors.heads import KnnHead
from robml.text import for_figure, for_spreadsheet

NPY_HEADER = 128
OTHER_FORMATS = (".parquet", ".feather", ".arrow", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npz", ".gz", ".zip")
FORCE = "choose another --out, or replace it with --force"


@dataclass
class Written:
    findings: Oddities = field(default_factory=Oddities)
    lines: list[str] = field(default_factory=list)  # what else to tell the user
    warnings: list[str] = field(default_factory=list)


def write_csv(path: Path, parts: Iterator[Columns], force: bool, model: Model, optional: str = "") -> None:
    """Write the parts in turn. Only an earlier output of such a model is replaced, as its header shows.

    `optional` is a pattern for the names of the columns that only some options add.
    """
    if path.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"this command writes CSV, and --out is named {path.suffix}; end it in .csv")
    first = next(parts)
    passed = {for_spreadsheet(prefix + feature.name) for feature in model.schema.ids for prefix in ("", "input_")}

    def essential(header: list[str]) -> list[str]:
        return [name for name in header if name not in passed and not (optional and re.fullmatch(optional, name))]

    is_taken = os.path.lexists(path) and not (path.is_file() and path.stat().st_size == 0)
    if is_taken and not force and essential(_header_of(path)) != essential(list(map(for_spreadsheet, first))):
        raise InputError(f"{path} would be overwritten, and is not robml's output for this model; {FORCE}")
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
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            return next(csv.reader(file), [])
        except csv.Error:
            return []


def with_ids(chunk: Chunk, columns: Columns, repeats: int = 1) -> Columns:
    ids = {
        f"input_{name}" if name in columns else name: np.repeat(text.strings(), repeats)
        for name, text in chunk.ids.items()
    }
    return ids | columns


def note_recall(model: Model, head: KnnHead | None, X: Array, k: int, written: Written) -> None:
    if head is not None and head.search == "faiss" and not written.lines and model.predictor.embed:
        index = head.neighbors.index
        assert isinstance(index, FaissIndex)
        recall = index.recall(model.predictor.embed(X), k)
        written.lines.append(f"faiss's recall of the {k} nearest is {recall:.3f}, on a sample of these rows")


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
        parts = (with_ids(chunk, {f"z{j}": values for j, values in enumerate(Z.T)}) for chunk, Z in embedded())
        write_csv(path, parts, force, model)
        return written
    if not force:
        refuse_foreign(path, advice=FORCE, start=b"\x93NUMPY")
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
            columns = model.explain(chunk.X, k, written.findings.n_rows - len(chunk.X), spelt=True, chunk=chunk)
            note_recall(model, model.predictor.reference, chunk.X, k, written)
            yield columns | with_ids(chunk, columns, k)

    write_csv(path, parts(), force, model, optional="differs")
    return written
