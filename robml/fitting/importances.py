"""Which columns the predictions rest on, as measured on held-out rows."""

import numpy as np

from robml.fitting.split import Parts
from robml.learners.core.sample import column_scales
from robml.model.assessment import Importance
from robml.model.reasons import outputs, players, shared_out
from robml.numerics import Array
from robml.numerics.column_scaling import column_importances
from robml.numerics.knn import NearestNeighbors
from robml.numerics.ordering import n_distinct, row_hashes
from robml.numerics.row_info import take
from robml.numerics.threads import map_in_order
from robml.predictors.predictor import Predictor, of_classes

# Two answers for each training row, so that the cost follows the fit's; within these limits, and those for a column.
ANSWERS = (10_000, 60_000)
LEAST_ANSWERS = 100
MOST_ANSWERS = 2000
MAX_ENTRIES = 100_000_000
MAX_PLAYERS = 600
SUSPECTS = 3
GIVEAWAY = 0.02  # one column's loss, over that of a constant answer
LEAST_JUDGED_ROWS = 40
KNOWN_ROWS = 3000


def _losses(answers: Array, y: Array, parts: Parts) -> Array:
    """Each row's Brier score; or its squared error, over the variance of the training rows' target."""
    if parts.dataset.classes:
        return np.sum(answers**2, axis=1) - 2 * of_classes(answers, y) + 1
    return ((answers[:, 0] - y) / column_scales((parts.train.y - parts.train.y.mean())[:, None])) ** 2


def _judged_rows(parts: Parts, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """About so many test rows, and weights that make them stand for all. Rare classes keep more of their rows."""
    y = parts.test.y
    weights = take(parts.dataset.info.weights, parts.split.test)
    chances = np.bincount(y)[y] ** -0.5 if parts.dataset.classes else np.ones(len(y))
    chances = np.minimum(count * chances / chances.sum(), 1.0) if count < len(y) else np.ones(len(y))
    rows = np.flatnonzero(rng.random(len(y)) < chances)
    return rows, (1.0 if weights is None else weights[rows] + 1e-300) / chances[rows]


def measure_importances(predictor: Predictor, parts: Parts, weights: dict[str, float], n_folds: int = 1) -> Array:
    """For each of the table's columns: the rise in the loss when it is shuffled, and that rise's standard error.

    Several folds share the work of one.
    """
    names, owners = parts.dataset.schema.owners
    width = parts.test.X.shape[1]
    most = max(20, min(MAX_PLAYERS, MAX_ENTRIES // (LEAST_ANSWERS * width)))
    player_of = players(_metric_weights(weights, names, predictor, parts), most)
    n_players = int(player_of.max()) + 1
    rng = np.random.default_rng(0)
    count = int(np.clip(np.clip(2 * len(parts.train.y), *ANSWERS) // n_players, LEAST_ANSWERS, MOST_ANSWERS)) // n_folds
    rows, shares = _judged_rows(parts, count, rng)
    shares /= shares.sum()
    repeats = int(np.clip(count // len(rows), 1, 10))
    X = np.tile(parts.test.X[rows], (repeats, 1))
    y = np.tile(parts.test.y[rows], repeats)
    donors = parts.test.X[rng.integers(len(parts.test.y), size=len(X))]
    rough = predictor.rough()
    before = _losses(outputs(rough, X), y, parts)
    groups = take(parts.dataset.info.groups, parts.split.test[rows])
    units = np.arange(len(rows)) if groups is None else np.unique(groups, return_inverse=True)[1]
    player_of_output = player_of[owners[parts.encoder.sources]]

    def of_player(player: int) -> tuple[float, float]:
        after = _losses(outputs(rough, np.where(player_of_output == player, donors, X)), y, parts)
        rises = (after - before).reshape(repeats, -1).mean(axis=0)
        mean = float(shares @ rises)
        return mean, float(np.linalg.norm(np.bincount(units, shares * (rises - mean))))

    return shared_out(np.array(list(map_in_order(of_player, range(n_players)))).T, player_of)


def ranked(measured: list[Array], names: list[str]) -> dict[str, Importance]:
    """The importances from one test set or several folds, largest first."""
    rises, errors = np.stack(measured, axis=1)
    found = np.stack([rises.mean(axis=0), np.linalg.norm(errors, axis=0) / len(measured)])
    return {names[j]: Importance(*found[:, j].tolist()) for j in np.argsort(-found[0], kind="stable")}


def _metric_weights(weights: dict[str, float], names: list[str], predictor: Predictor, parts: Parts) -> Array:
    """Each column's weight in the metric, which is not listed for the widest tables."""
    if weights or predictor.embed is None or predictor.embed.L.shape[1] != parts.train.X.shape[1]:
        return np.array([weights.get(name, 0.0) for name in names])
    owners = parts.dataset.schema.owners[1][parts.encoder.sources]
    return np.bincount(owners, column_importances(predictor.embed.L, parts.train.X), len(names))


def giveaways(importances: dict[str, Importance], parts: Parts) -> list[str]:
    """Those of the leading columns from which, alone, 5-NN predicts the held-out labels almost without fault."""
    names, owners = parts.dataset.schema.owners
    X, y = (values[: KNOWN_ROWS // 10] for values in parts.test)
    if len(names) < 2 or len(y) < LEAST_JUDGED_ROWS or np.ptp(y) == 0:
        return []
    n_classes = len(parts.dataset.classes)
    constant = np.bincount(y, minlength=n_classes) / len(y) if n_classes else y.mean(keepdims=True)
    limit = GIVEAWAY * _losses(np.tile(constant, (len(y), 1)), y, parts).mean()
    found = []
    for name in list(importances)[:SUSPECTS]:
        own = owners[parts.encoder.sources] == names.index(name)
        # Copies tie, and a few hundred of them tell as much as thousands.
        known = parts.train.X[:KNOWN_ROWS, own]
        kept = slice(None if n_distinct(row_hashes(known)) > 30 else KNOWN_ROWS // 10)
        neighbors = NearestNeighbors(known[kept], parts.train.y[:KNOWN_ROWS][kept], 5)
        answers = neighbors.vote_shares(X[:, own], n_classes) if n_classes else neighbors.means(X[:, own])[:, None]
        if _losses(answers, y, parts).mean() <= limit:
            found.append(name)
    return found
