"""What a model of pairs or triplets does: judge given tuples of items, and find all pairs that are the same."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from robml.datasets.links import LinkFile, link, row_numbers
from robml.errors import InputError, naming
from robml.evaluation.scores import area_under_roc
from robml.formats.raw import Text
from robml.model.applying import Chunk
from robml.numerics import Array
from robml.numerics.search import pairs_within
from robml.predictors.heads import ThresholdHead
from robml.predictors.predictor import Predictor

CHUNK = 20_000
MAX_MATCHES = 20_000_000
Columns = dict[str, Array]


class Items(NamedTuple):
    points: Array
    ids: Text


class Judged(NamedTuple):
    columns: Columns
    lines: list[str]


def threshold_head(predictor: Predictor) -> ThresholdHead:
    if not isinstance(predictor.head, ThresholdHead):
        raise InputError(
            "this model predicts rows; for one that judges pairs or triplets, fit with --pairs or --triplets"
        )
    return predictor.head


def embed_items(chunks: Iterable[Chunk], predictor: Predictor, name: str | None, path: str) -> Items:
    """The items' points, in single precision if they are many, and their ids."""
    assert predictor.embed is not None
    points: list[Array] = []
    ids: list[str] = []
    for chunk in chunks:
        if name is not None and name not in chunk.ids:
            raise InputError(f"{path}: it lacks the column of ids, {name!r}")
        points.append(predictor.embed(chunk.X))
        if len(points) > 1:
            points[-2:] = [part.astype(np.float32, copy=False) for part in points[-2:]]
        ids.extend(chunk.ids[name].strings() if name is not None else [])
    Z = np.concatenate(points)
    return Items(Z, Text.of(ids) if ids else row_numbers(len(Z)))


def edge_lengths(points: Array, first: Array, second: Array, similarity: bool) -> Array:
    """The distance between each two points; for a bilinear form, minus their similarity."""
    parts = []
    for start in range(0, len(first), CHUNK):
        a, b = (points[rows[start : start + CHUNK]].astype(np.float64) for rows in (first, second))
        parts.append(-np.einsum("ij,ij->i", a, b) if similarity else np.linalg.norm(a - b, axis=1))
    return np.concatenate(parts)


def judge_tuples(predictor: Predictor, items: Items, file: LinkFile, verdicts: Array) -> Judged:
    """`verdicts` are the predictions for a pair that is different, and for one that is the same."""
    head = threshold_head(predictor)
    assert predictor.embed is not None
    similarity = predictor.embed.similarity
    with naming(file.options.path):
        links = link(file.read(), file.size, items.ids, needs_labels=False)
    columns = {name: text.strings() for name, text in zip(links.names, links.ids, strict=True)}
    if len(columns) < file.size or {"prediction", "distance", "probability"} & set(columns):
        columns = {f"id{j}": text.strings() for j, text in enumerate(links.ids, 1)}
    near = edge_lengths(items.points, links.rows[:, 0], links.rows[:, 1], similarity)
    if file.kind == "triplets":
        far = edge_lengths(items.points, links.rows[:, 0], links.rows[:, 2], similarity)
        columns |= {"prediction": np.where(near < far, 1, -1), "distance_second": near, "distance_third": far}
        line = f"the anchor is nearer its second id in {np.mean(near < far):.3f} of the {len(near)} triplets"
        return Judged(columns, [line])
    if head.threshold is None:
        line = "triplets give no threshold, so there are distances and no predictions"
        return Judged(columns | {"distance": near}, [line])
    is_same = near <= head.threshold
    columns |= {"prediction": verdicts[is_same.astype(int)], "distance": near}
    if head.slope is not None:
        columns["probability"] = head.chances(near)
    if links.same is None:
        return Judged(columns, [])
    rarer = min(links.same.mean(), 1 - links.same.mean())
    line = (
        f"error on the {len(near)} labelled pairs: {np.mean(is_same != links.same):.4g}; a constant answer "
        f"scores {rarer:.4g}. AUC: {area_under_roc(links.same, -near):.4g}"
    )
    return Judged(columns, [line])


def matching_head(predictor: Predictor) -> ThresholdHead:
    head = threshold_head(predictor)
    if head.threshold is None:
        raise InputError("this model was learnt from triplets, which give no threshold; to match, fit with --pairs")
    if predictor.embed is not None and predictor.embed.similarity:
        raise InputError("this model compares items by a similarity, and matching needs a distance; fit another")
    return head


def find_matches(head: ThresholdHead, items: Items, other: Items | None) -> Judged:
    """Every pair within the threshold: of one table's items, or of one item from each of two tables."""
    assert head.threshold is not None
    found = [(np.arange(0), np.arange(0), np.empty(0))]
    count = 0
    for part in pairs_within(items.points, None if other is None else other.points, head.threshold):
        found.append(part)
        if (count := count + len(part[0])) > MAX_MATCHES:
            raise InputError(
                f"over {MAX_MATCHES:,} pairs match, so the model cannot tell these items apart; remove exact copies, "
                "or label more pairs that are different"
            )
    first, second, lengths = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((second, first))
    columns = {
        "id_a": items.ids.strings()[first[order]],
        "id_b": (other or items).ids.strings()[second[order]],
        "distance": lengths[order],
        "probability": head.chances(lengths[order]),
    }
    line = f"{count:,} pairs match, by an exact search"
    if other is None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        edges = coo_array((np.ones(count, dtype=np.int8), (first, second)), (len(items.points),) * 2)
        components = connected_components(edges, directed=False)[1]
        distinct, columns["cluster"] = np.unique(components[first[order]], return_inverse=True)
        line += f"; they join {np.isin(components, distinct).sum():,} items into {len(distinct):,} clusters"
    caution = (
        "the certificate and the probabilities are about pairs drawn like the labelled ones, not about all pairs: "
        "among those, true matches are far rarer, so check a sample of these"
    )
    return Judged(columns, [line, caution])
