"""`robml fit --pairs` and `--triplets`: a model from a table of items and a file of their ids."""

import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from robml.certificate.tuples import holdout_tuples
from robml.datasets.dataset import Dataset
from robml.datasets.formats import read_raw
from robml.datasets.keys import table_options
from robml.datasets.links import Links, id_column, link, read_link_table, row_numbers
from robml.datasets.raw import Request
from robml.datasets.reading import naming, read_dataset
from robml.errors import InputError
from robml.evaluation.scores import area_under_roc
from robml.evaluation.splitters import Split
from robml.experiment.config.keys import Method
from robml.experiment.identity import versions
from robml.experiment.methods import prepare_method
from robml.experiment.shipping import HOLDOUT, assemble
from robml.experiment.trial import Draw, draw_parts
from robml.learners.importance import column_importances
from robml.learners.progress import tell
from robml.learners.tuple_input import KINDS
from robml.learners.tuples import FromPairs, FromTriplets
from robml.model.model import Model
from robml.model.predictor import Predictor
from robml.numerics import Array
from robml.numerics.seeds import rng_for
from robml.predictors.heads import KnnHead, ThresholdHead
from robml.rows import as_columns
from robml.validation import validated

DELTA = 0.05
ESTIMATE_SHARE = 0.2
# Tuples that fall into clusters no larger than this share are held out by whole clusters, which loses none.
SMALL_CLUSTER = 0.05
ABLE = {2: ("pair", "itml", "clipped"), 3: ("triplet", "clipped")}


def split_by_item(units: Array, holdout: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Which tuples train and which test, so that no item (or group) is on both sides. `units` is (tuples, size)."""
    m, size = units.shape
    count = units.max() + 1
    edges = scipy.sparse.coo_array(
        (np.ones(m * (size - 1)), (np.repeat(units[:, 0], size - 1), units[:, 1:].ravel())), (count, count)
    )
    clusters = connected_components(edges, directed=False)[1][units[:, 0]]
    if np.bincount(clusters).max() <= SMALL_CLUSTER * m:
        present = rng.permutation(np.unique(clusters))
        is_test = np.isin(clusters, present[: max(1, round(holdout * len(present)))])
        return ~is_test, is_test
    # A tuple is kept only if all its items are on one side, so a share q of the items tests about q^size of them.
    odds = (holdout / (1 - holdout)) ** (1 / size)
    present = rng.permutation(np.unique(units))
    n_held = np.isin(units, present[: round(odds / (1 + odds) * len(present))]).sum(axis=1)
    return n_held == 0, n_held == size


def fit_from_tuples(
    keys: dict[str, Any], path: Any, size: int, method: Any, holdout: float | None, say: Callable[[str], None]
) -> Model:
    holdout = HOLDOUT if holdout is None else holdout
    if not 0 <= holdout < 1:
        raise InputError(f"holdout must be at least 0 and below 1; got {holdout!r}")
    learner = _learner(method, size)
    dataset, name, links = _read(keys, Path(path), size)
    for remark in dataset.remarks():
        say(remark)
    kind = KINDS[size]
    units = links.rows if dataset.groups is None else dataset.groups[links.rows]
    rng = rng_for("tuples", len(units))
    train, test = split_by_item(units, holdout or ESTIMATE_SHARE, rng)
    if not test.any() or train.sum() < 2:
        raise InputError(
            f"holding out by item leaves {train.sum()} {kind} to fit and {test.sum()} to test; give more, or change "
            "--holdout"
        )
    tell(f"fitting on {train.sum():,} {kind}, with {test.sum():,} held out")
    estimator, parts = _fit(dataset, links, train, learner, say)
    tested = links.rows[test]
    same = None if links.same is None else links.same[test]
    wrong = (estimator.predict(tested) == 1) != (True if same is None else same)
    scores = {
        "error": {
            "value": float(wrong.mean()),
            "constant": 0.5 if same is None else float(min(same.mean(), 1 - same.mean())),
        }
    }
    if same is not None and not math.isnan(auc := area_under_roc(same, estimator.decision_function(tested))):
        scores["auc"] = {"value": auc, "constant": 0.5}
    bounds = [as_columns(holdout_tuples(units[test], units[:0, 0], wrong, same, DELTA, rng))]
    lost = (
        f"; {np.sum(~train & ~test):,} with items on both sides are not used"
        if holdout and not (train | test).all()
        else ""
    )
    if not holdout:
        train[:] = True
        bounds = []
        estimator, parts = _fit(dataset, links, train, learner, say)
    offer = estimator.offer()
    embed = offer.embedding()
    reference = KnnHead(points=embed(parts.train.X), y=parts.train.y, k=1, n_classes=0, similarity=offer.similarity)
    predictor = Predictor(
        head=ThresholdHead(threshold=getattr(estimator, "threshold_", None)), embed=embed, reference=reference
    )
    is_kernel = offer.feature_map is not None and offer.feature_map.kernel is not None
    shares = (
        [] if is_kernel else np.bincount(parts.encoder.sources, column_importances(offer.L, parts.train.X)).tolist()
    )
    about = {
        "method": f"{type(estimator).__name__} with {type(estimator.learner_).__name__}",
        "trained_on": f"{train.sum():,} {kind} of {len(parts.train.y):,} items{lost}",
        "scores": scores,
        "score_kind": "held-out" if holdout else "estimate of the",
        "scored_on": f"on {test.sum():,} {kind} of items that {'the' if holdout else 'another'} fit never saw",
        "constant_answer": "always the commoner label" if size == 2 else "a coin",
        "bounds": bounds,
        "uncertified": "the model saw every item; an estimate from another fit guarantees nothing about it",
        "importances": dict(sorted(zip(dataset.columns, shares, strict=False), key=lambda item: -item[1])),
        "delta": DELTA,
        "id_column": name,
        "spellings": links.spellings,
        "versions": versions(),
    }
    return assemble(dataset, parts.split.train, parts, predictor, about)


def _learner(method: Any, size: int) -> Any:
    if method in (None, "auto"):
        return None
    stated = validated(Method, method)
    if stated.algorithm not in ABLE[size] or stated.tune:
        raise InputError(
            f"for {KINDS[size]}, --method is one of auto, {', '.join(ABLE[size])}, with no `tune`; got "
            f"{stated.algorithm}"
        )
    return prepare_method(stated, standardize=True).build({}, 0)


def _read(keys: dict[str, Any], path: Path, size: int) -> tuple[Dataset, str | None, Links]:
    options = table_options(keys)
    for key in ("time", "test", "labels"):
        if getattr(options, key) is not None:
            raise InputError(f"`{key}` has no meaning with --{KINDS[size]}")
    with naming(str(path)):
        table = read_link_table(path, size)
    with naming(options.path):
        items = read_raw(Request(options=options, as_text=[0]))
        position = id_column(items, table) if options.label is None else items.position("label", options.label)
    name = None if position is None else items.names[position]
    dataset = read_dataset(options.model_copy(update={"label": name}), labelled=False)
    with naming(str(path)):
        return (
            dataset,
            name,
            link(table, size, row_numbers(len(items)) if name is None else dataset.ids[name], needs_labels=True),
        )


def _fit(dataset: Dataset, links: Links, chosen: Array, learner: Any, say: Callable[[str], None]) -> tuple[Any, Any]:
    """Cells are filled and encoded from the training items alone."""
    items = np.unique(links.rows[chosen])
    parts = draw_parts(dataset, Draw(), Split(items, items[:0], items[:0]))
    X = parts.encoder.transform(dataset.X)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            if links.same is None:
                estimator: Any = FromTriplets(learner, X).fit(links.rows[chosen])
            else:
                estimator = FromPairs(learner, X).fit(links.rows[chosen], links.same[chosen])
        except ValueError as error:
            raise InputError(
                f"the {chosen.sum()} training {KINDS[links.rows.shape[1]]} cannot be fitted: {error}"
            ) from None
    for warning in caught:
        say(f"warning: {warning.message}")
    return estimator, parts
