"""What `robml predict` writes for rows: each prediction, with its set or interval, its sureness and its reasons."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robml.cli.outputs import Written, note_recall, with_ids, write_csv
from robml.datasets.describe import spelt_cell
from robml.formats.options import TableOptions
from robml.model.answers import Answered
from robml.model.applying import Chunk
from robml.model.guarantees import Promise, interval_promise, set_promise, sure_promise
from robml.model.model import Model
from robml.model.pairs import Columns
from robml.model.scorecard import Scorecard
from robml.numerics import Array
from robml.numerics.copies import row_hashes

CHECKED_ROWS = 200
EXTRA_COLUMNS = r"set|lower|upper|sure|reason_\d+"


class Extras(NamedTuple):
    coverage: float | None = None
    by_class: bool = False
    certified: bool = True
    max_error: float | None = None
    reasons: int = 0


def _promises(model: Model, extras: Extras) -> dict[str, Promise]:
    """By the name of what each is about."""
    assessment = model.assessment
    promises = {}
    coverage = 0.9 if extras.coverage is None else extras.coverage
    if extras.coverage is not None or extras.by_class or not extras.certified:
        if assessment.task == "regression" and not extras.by_class:
            promises["interval"] = interval_promise(assessment, coverage, extras.certified)
        else:
            promises["set"] = set_promise(assessment, coverage, extras.by_class, extras.certified)
    if extras.max_error is not None:
        promises["sure"] = sure_promise(assessment, extras.max_error)
    return promises


def write_predictions(model: Model, options: TableOptions, extras: Extras, path: Path, force: bool) -> Written:
    written = Written()
    classes = np.array(model.schema.label.levels or [], dtype=object)
    promises = _promises(model, extras)
    card = Scorecard(model.assessment, model.schema)
    totals: dict[str, float] = dict.fromkeys(promises, 0.0)
    were_seen: list[bool] = []

    def parts() -> Iterator[Columns]:
        for chunk in model.chunks(options, written.findings):
            answered = Answered.of(model.predictor, model.assessment, chunk.X)
            columns = {"prediction": classes[answered.predictions] if classes.size else answered.predictions}
            if answered.probabilities is not None:
                columns |= {
                    f"p_{classes[code]}": answered.probabilities[:, code].round(10) for code in model.class_order
                }
            if "set" in promises:
                sets = answered.sets(promises["set"].limit, extras.certified)
                columns["set"] = _spelt_sets(sets[:, model.class_order], classes[model.class_order])
                totals["set"] += sets.sum()
            if "interval" in promises:
                columns["lower"], columns["upper"] = answered.intervals(promises["interval"].limit).T
                totals["interval"] += np.sum(columns["upper"] - columns["lower"])
            if "sure" in promises:
                columns["sure"] = answered.confidences >= promises["sure"].limit
                totals["sure"] += columns["sure"].sum()
            if extras.reasons:
                columns |= _spelt_reasons(model, chunk, model._reasons(answered), extras.reasons)
            yield with_ids(chunk, columns)
            card.add(chunk, answered.predictions, answered.probabilities)
            if card and not were_seen:
                were_seen.append(_are_training_rows(model, chunk))
            if (head := model.predictor.head.searched()) is not None:
                note_recall(model, head, chunk.X, head.k, written)

    write_csv(path, parts(), force, model, EXTRA_COLUMNS)
    means = {"set": "a set holds {:.2f} classes on average", "interval": "the mean width is {:.4g}"}
    for name, promise in promises.items():
        size = means.get(name, "{:.1%} of these rows are sure").format(totals[name] / written.findings.n_rows)
        written.lines += [f"{name}: {promise.sentence}", f"  {size}"]
        written.warnings += [text for text in promise.warnings if text not in written.warnings]
    if extras.reasons:
        what = "the predicted class's probability" if classes.size else "the prediction"
        written.lines.append(f"reasons: each is a column, its value, and how far it moves {what} from its mean")
    if card and not written.findings.label_error:
        written.lines += card.lines()
        if were_seen[0]:
            written.lines.append("  most of these rows equal training rows; if the model saw them, that is too good")
    return written


def _spelt_sets(sets: Array, classes: Array) -> Array:
    """The classes with | between them; or as JSON, if a name holds that mark."""
    packed = np.ascontiguousarray(np.packbits(sets, axis=1))
    _, firsts, places = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    spell = partial(json.dumps, ensure_ascii=False) if any("|" in name for name in classes) else "|".join
    return np.array([spell(classes[row].tolist()) for row in sets[firsts]], dtype=object)[places]


def _spelt_reasons(model: Model, chunk: Chunk, effects: Array, count: int) -> Columns:
    assert chunk.cells is not None
    names, owners = model.schema.owners
    firsts = np.unique(owners, return_index=True)[1]
    columns = {}
    for rank, places in enumerate(np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :count].T, 1):
        texts = []
        for cells, row, place in zip(chunk.cells, effects, places, strict=True):
            feature = model.schema.features[firsts[place]]
            value = "" if feature.vector else f" = {spelt_cell(feature, cells[firsts[place]], chunk.words)}"
            texts.append(f"{names[place]}{value} ({float(f'{row[place]:.3g}'):+g})")
        columns[f"reason_{rank}"] = np.array(texts, dtype=object)
    return columns


def _are_training_rows(model: Model, chunk: Chunk) -> bool:
    """Whether most of the first rows are. Without the training cells, only a metric on all columns can tell."""
    if model.training_cells is not None and chunk.cells is not None:
        with np.errstate(over="ignore"):
            cells = chunk.cells[:CHECKED_ROWS].astype(model.training_cells.dtype)
        return bool(np.isin(row_hashes(cells), row_hashes(model.training_cells)).mean() > 0.5)
    reference = model.predictor.reference
    embed = model.predictor.embed
    if reference is None or reference.similarity or embed is None or not len(reference.y):
        return False
    if not embed.L.any(axis=0).all():
        return False
    points = embed(chunk.X[:CHECKED_ROWS])
    distances = reference.neighbors.index.nearest(points, 1)[1].ravel()
    return bool(np.mean(distances <= 1e-9 * np.linalg.norm(points, axis=1)) > 0.5)
