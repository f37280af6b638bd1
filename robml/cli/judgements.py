"""`robml predict --pairs` and `--triplets`."""

from pathlib import Path

import numpy as np

from robml.cli.outputs import Columns, Written, write_csv
from robml.datasets.links import LinkFile, link, row_numbers
from robml.errors import InputError, naming
from robml.evaluation.scores import area_under_roc
from robml.formats.options import TableOptions
from robml.formats.raw import Text
from robml.model.model import Model
from robml.numerics import Array
from robml.predictors.heads import ThresholdHead

CHUNK = 20_000


def edge_lengths(points: Array, first: Array, second: Array, similarity: bool) -> Array:
    """The distance between each two points; for a bilinear form, minus their similarity."""
    parts = []
    for start in range(0, len(first), CHUNK):
        a, b = (points[rows[start : start + CHUNK]].astype(np.float64) for rows in (first, second))
        parts.append(-np.einsum("ij,ij->i", a, b) if similarity else np.linalg.norm(a - b, axis=1))
    return np.concatenate(parts)


def write_judgements(model: Model, options: TableOptions, file: LinkFile, out: Path, force: bool) -> Written:
    head = model.predictor.head
    if not isinstance(head, ThresholdHead):
        raise InputError(
            "this model predicts rows; for one that judges pairs or triplets, fit with --pairs or --triplets"
        )
    assert model.predictor.embed is not None and model.predictor.reference is not None
    similarity = model.predictor.reference.similarity
    written = Written()
    name = model.schema.item_id
    points = []
    ids: list[str] = []
    for chunk in model.chunks(options, written.findings):
        if name is not None and name not in chunk.ids:
            raise InputError(f"{options.path}: it lacks the column of ids, {name!r}")
        points.append(model.predictor.embed(chunk.X))
        ids.extend(chunk.ids[name].strings() if name is not None else [])
    Z = np.concatenate(points)
    with naming(file.options.path):
        links = link(file.read(), file.size, Text.of(ids) if ids else row_numbers(len(Z)), needs_labels=False)
    columns: Columns = {name: text.strings() for name, text in zip(links.names, links.ids, strict=True)}
    if len(columns) < file.size or {"prediction", "distance"} & set(columns):
        columns = {f"id{j}": text.strings() for j, text in enumerate(links.ids, 1)}
    near = edge_lengths(Z, links.rows[:, 0], links.rows[:, 1], similarity)
    if file.kind == "triplets":
        far = edge_lengths(Z, links.rows[:, 0], links.rows[:, 2], similarity)
        columns |= {"prediction": np.where(near < far, 1, -1), "distance_second": near, "distance_third": far}
        written.lines.append(
            f"the anchor is nearer its second id in {np.mean(near < far):.3f} of the {len(near)} triplets"
        )
    elif head.threshold is None:
        columns["distance"] = near
        written.lines.append("triplets give no threshold, so there are distances and no predictions")
    else:
        is_same = near <= head.threshold
        columns |= {
            "prediction": np.array(model.schema.verdicts, dtype=object)[is_same.astype(int)],
            "distance": near,
        }
        if links.same is not None:
            rarer = min(links.same.mean(), 1 - links.same.mean())
            written.lines.append(
                f"error on the {len(near)} labelled pairs: {np.mean(is_same != links.same):.4g}; a constant answer "
                f"scores {rarer:.4g}. AUC: {area_under_roc(links.same, -near):.4g}"
            )
    write_csv(out, iter([columns]), force)
    written.findings.n_rows = len(near)
    return written
