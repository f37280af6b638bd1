"""Matching from end to end: the links of some records, or pairs to label, as the columns of a CSV."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robml.datasets.dataset import spelt_cell
from robml.datasets.keys import table_options
from robml.datasets.kinds import KINDS
from robml.datasets.kinds.base import Feature, Words
from robml.errors import InputError
from robml.formats.cells import spelling
from robml.formats.options import TableOptions
from robml.linkage.candidates import pair_keys
from robml.linkage.comparisons import whole_cosines
from robml.linkage.linker import Compared, Linker, id_hashes
from robml.linkage.links import ASKED_AMONG, Wanted, at_random, best_of_each, clusters, least_certain, within_components
from robml.linkage.records import Records, item_dataset, read_items, records_of
from robml.notices import Notices
from robml.numerics import Array
from robml.numerics.threads import single_threaded_blas
from robml.progress import log

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, Array]
GUESSES = (
    "no labels were used, so the probabilities are guesses. To improve them, label the pairs of --ask 50 and give "
    "them to robml fit --pairs; to certify the links, check those of --sample 100"
)
ESTIMATES = (
    "the scores and the probabilities are about pairs drawn like the labelled ones, not about all pairs; to certify "
    "these links, check those of --sample 100"
)


class Judged(NamedTuple):
    columns: Columns
    lines: list[str]


def match_records(
    records: Records, linker: Linker | None, wanted: Wanted, distances: Callable[[Array], Array] | None = None
) -> Judged:
    """Without a linker, one is learnt from the records themselves. `distances` measures pairs in a model's space."""
    compared = Compared.of(records)
    caution = GUESSES if linker is None else ESTIMATES
    if linker is None:
        from robml.linkage.classifier import fit_linker

        linker = fit_linker(compared)[0]
    threshold = wanted.min_probability or linker.threshold
    pairs = compared.candidates.pairs()
    log.info(f"scoring {len(pairs):,} candidates")
    chances = linker.probabilities(compared, pairs)
    if wanted.ask:
        places = least_certain(
            chances, float(np.clip(threshold, 0.01, 0.99)), ASKED_AMONG * wanted.ask + len(linker.labelled)
        )
        places = places[~np.isin(id_hashes(records, pairs[places]), linker.labelled)][: ASKED_AMONG * wanted.ask]
        asked = pairs[at_random(places, wanted.ask)]
        advice = "write 1 or 0 under `same`, add any pairs that you labelled before, and give all to robml fit --pairs"
        return Judged(_to_label(records, asked), [f"these {len(asked):,} pairs are the most worth labelling; {advice}"])
    is_one_table = len(records.ids) == 1
    if is_one_table:
        more = within_components(pairs[chances >= threshold], len(records))
        more = more[~np.isin(pair_keys(more), pair_keys(pairs))]
        # In one table no pair has rivals, so these can be scored by themselves.
        pairs = np.vstack([pairs, more])
        chances = np.concatenate([chances, linker.probabilities(compared, more)])
    links = np.flatnonzero(chances >= threshold)
    links = links[np.argsort(pair_keys(pairs[links]))]
    if wanted.one_to_one:
        links = links[best_of_each(pairs[links], chances[links])]
    numbers = clusters(pairs[links], chances[links]) if is_one_table else np.zeros(len(links), dtype=np.int64)
    n_crossing = np.sum(numbers < 0)
    links = links[numbers >= 0]
    found = pairs[links]
    if wanted.sample:
        drawn = found[at_random(len(found), wanted.sample)]
        return Judged(_to_label(records, drawn), [how_to_certify(len(drawn), len(found))])
    # Without a model, it is the distance between the records' TF-IDF vectors.
    lengths = distances(found) if distances else np.sqrt(np.maximum(2 - 2 * whole_cosines(compared.tokens, found), 0))
    columns = {
        "id_a": records.names[found[:, 0]],
        "id_b": records.names[found[:, 1]],
        "distance": lengths,
        "probability": chances[links],
    }
    lines = [f"{len(found):,} pairs match, with a probability of at least {threshold:.2g}"]
    if is_one_table:
        columns["cluster"] = numbers[numbers >= 0]
        lines[0] += f"; they join {len(np.unique(found)):,} records into {numbers.max(initial=-1) + 1:,} clusters"
    else:
        alone = [len(side) - len(np.unique(rows)) for side, rows in zip(records.sides, found.T, strict=True)]
        lines.append("{:,} records of the first table, and {:,} of the second, have no match".format(*alone))
    if n_crossing:
        lines.append(f"{n_crossing:,} more are left out, as they would chain clusters most of whose pairs do not match")
    return Judged(columns, [*lines, caution])


def how_to_certify(n_drawn: int, n_links: int) -> str:
    return (
        f"these {n_drawn:,} of the {n_links:,} links are drawn at random. Count the wrong ones; then this gives "
        "a limit on the share of all links that are wrong, with 95% confidence: "
        f"robml bound holdout_knn --rows {n_drawn} --errors COUNT"
    )


def _to_label(records: Records, pairs: Array) -> Columns:
    """The ids, an empty label, and each field of both records side by side."""
    columns = {"id_a": records.names[pairs[:, 0]], "id_b": records.names[pairs[:, 1]], "same": np.full(len(pairs), "")}
    for j, feature in enumerate(records.features):
        for side, rows in zip("ab", pairs.T, strict=True) if not feature.vector else []:
            cells = [_in_full(feature, value, records.words) for value in records.cells[rows, j].tolist()]
            name = f"{feature.name}_{side}"
            columns[f"field {name}" if name in columns else name] = np.array(cells, dtype=object)
    return columns


def _in_full(feature: Feature, value: float, words: Words) -> str:
    if np.isnan(value):
        return ""
    if feature.kind == "number":
        return spelling(value)
    return words[value] if feature.kind == "text" else spelt_cell(feature, value)


def match_tables(tables: list[TableOptions], wanted: Wanted) -> tuple[Judged, Notices]:
    """Link two tables, or find the duplicates in one, with no model."""
    wanted.check()
    table, ids = read_items(tables)
    dataset = item_dataset(table, tables[0], as_records=True)
    del table
    if not any(KINDS[feature.kind].spelling(feature, dataset.words) for feature in dataset.schema.features):
        raise InputError(
            "these records have no text to compare; for numbers, fit a model with --pairs and give it first"
        )
    with single_threaded_blas():
        return match_records(records_of(dataset, ids), None, wanted), dataset.notices


def match(
    items: Any,
    other: Any = None,
    *,
    one_to_one: bool = False,
    min_probability: float | None = None,
    ask: int | None = None,
    sample: int | None = None,
    **table_keys: Any,
) -> "pd.DataFrame":
    """Link the records of two tables, or find the duplicates in one, with no model and no labels.

    The probabilities are guesses. With labelled pairs, use `robml.fit(items, pairs=...)` and `Model.match`.

    Parameters
    ----------
    items : str, Path, DataFrame, dict or list of dicts
        The records. Without a column of ids, they are named by their rows, from 0.
    other : str, Path, DataFrame, dict or list of dicts, optional
        A second table, whose columns are matched by name. Each pair then has one record from each.
    one_to_one : bool, default=False
        Keep at most one link for each record.
    min_probability : float, optional
        The least probability of a link. The default is a half.
    ask : int, optional
        In place of the links, return so many pairs that are the most worth labelling.
    sample : int, optional
        In place of the links, return so many of them at random, to be checked.
    **table_keys
        The keys of a config's `dataset`, such as `drop`. `label` names the column of ids.

    Returns
    -------
    DataFrame
        `id_a`, `id_b`, `distance` and `probability`; within one table also `cluster`. With `ask` or `sample`: the ids,
        an empty `same`, and both records' fields.

    Examples
    --------
    >>> import robml
    >>> shops = {"id": ["a1", "a2"], "name": ["Blue Door Bakery", "Hill Street Garage"]}
    >>> others = {"id": ["b1", "b2"], "name": ["Green Lane Florist", "The Blue Door Bakery"]}
    >>> robml.match(shops, others)[["id_a", "id_b"]].values.tolist()
    [['a1', 'b2']]
    """
    import pandas as pd

    tables = [table_options({"path": table, **table_keys}) for table in (items, other) if table is not None]
    judged, notices = match_tables(tables, Wanted(one_to_one, min_probability, ask, sample))
    for text in notices.omissions + notices.warnings:
        warnings.warn(text, stacklevel=2)
    frame = pd.DataFrame(judged.columns)
    frame.attrs["notes"] = judged.lines
    return frame
