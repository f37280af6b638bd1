"""The scores: each has a name, a direction and a range, and equals scikit-learn's of that name."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robml.numerics import Array
from robml.numerics.row_info import take
from robml.numerics.search import Index, Neighborhoods


class Answers(NamedTuple):
    """What a model says about some rows."""

    predictions: Array
    probabilities: Array | None = None  # (rows, classes)
    precisions: Array | None = None  # each row's average precision at R

    def take(self, rows: Array) -> "Answers":
        return Answers(self.predictions[rows], take(self.probabilities, rows), take(self.precisions, rows))

    @classmethod
    def joined(cls, parts: list["Answers"]) -> "Answers":
        fields = zip(*parts, strict=True)
        return cls._make(None if values[0] is None else np.concatenate(values) for values in fields)


@dataclass(frozen=True, kw_only=True)
class Score:
    title: str
    function: Callable[[Array, Answers], float]
    higher_is_better: bool
    low: float = 0.0
    high: float = 1.0
    task: str = "classification"
    needs: str = "predictions"  # the field of Answers that it reads

    @property
    def is_share(self) -> bool:
        return (self.low, self.high) == (0.0, 1.0)

    def loss(self, value: float) -> float:
        """Lower is better, and NaN is the worst."""
        if math.isnan(value):
            return math.inf
        return -value if self.higher_is_better else value


def _error(y: Array, answers: Answers) -> float:
    return float(np.mean(answers.predictions != y))


def _balanced_accuracy(y: Array, answers: Answers) -> float:
    """The mean recall of the classes that occur."""
    sizes = np.bincount(y)
    return float(np.mean(np.bincount(y, answers.predictions == y)[sizes > 0] / sizes[sizes > 0]))


def _f1_macro(y: Array, answers: Answers) -> float:
    """The mean of 2·hits/(true + predicted), over the classes that occur or are predicted."""
    totals = np.bincount(np.concatenate([y, answers.predictions]))
    hits = np.bincount(y, answers.predictions == y, len(totals))
    return float(np.mean(2 * hits[totals > 0] / totals[totals > 0]))


def area_under_roc(is_positive: Array, values: Array) -> float:
    """The chance that a positive outranks a negative, with ties counting half (Mann and Whitney)."""
    negatives = np.sort(values[~is_positive])
    positives = values[is_positive]
    if not (negatives.size and positives.size):
        return math.nan
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / (2 * len(negatives)))


def _auc(y: Array, answers: Answers) -> float:
    """With several classes, the mean over those that occur of one against the rest."""
    assert answers.probabilities is not None
    classes = [1] if answers.probabilities.shape[1] == 2 else np.unique(y).tolist()
    return float(np.mean([area_under_roc(y == code, answers.probabilities[:, code]) for code in classes]))


def _log_loss(y: Array, answers: Answers) -> float:
    assert answers.probabilities is not None
    eps = np.finfo(np.float64).eps
    return float(-np.log(np.clip(answers.probabilities[np.arange(len(y)), y], eps, 1 - eps)).mean())


def _map_at_r(y: Array, answers: Answers) -> float:
    assert answers.precisions is not None
    scored = answers.precisions[~np.isnan(answers.precisions)]
    return float(scored.mean()) if scored.size else math.nan


def precisions_at_r(points: Array, y: Array, similarity: bool = False) -> Array:
    """Each row as a query among the others: (1/R)·Σ precision(i) over the first R results that share its class.

    R is the number of other rows in its class. A row with none gets NaN.

    References
    ----------
    K. Musgrave, S. Belongie and S.-N. Lim. A metric learning reality check. ECCV, 2020.
    """
    relevant = np.bincount(y)[y] - 1
    if not relevant.any():
        return np.full(len(y), np.nan)
    depth = np.arange(relevant.max())

    def precisions(found: Neighborhoods) -> Array:
        queries = found.first_query + np.arange(len(found.starts))
        hits = (y[found.row[found.starts[:, None] + depth]] == y[queries, None]) & (depth < relevant[queries, None])
        return np.sum(hits * hits.cumsum(axis=1) / (depth + 1), axis=1)

    return Index(points, similarity).map(precisions, None, len(depth)) / np.where(relevant > 0, relevant, np.nan)


def _r2(y: Array, answers: Answers) -> float:
    return float(1 - np.mean((y - answers.predictions) ** 2) / y.var()) if np.ptp(y) > 0 else math.nan


def _rmse(y: Array, answers: Answers) -> float:
    return float(np.sqrt(np.mean((y - answers.predictions) ** 2)))


def _mae(y: Array, answers: Answers) -> float:
    return float(np.mean(np.abs(y - answers.predictions)))


SCORES = {
    "error": Score(title="error", function=_error, higher_is_better=False),
    "balanced_accuracy": Score(title="balanced accuracy", function=_balanced_accuracy, higher_is_better=True),
    "f1_macro": Score(title="macro F1", function=_f1_macro, higher_is_better=True),
    "auc": Score(title="AUC", function=_auc, higher_is_better=True, needs="probabilities"),
    "log_loss": Score(
        title="log loss", function=_log_loss, higher_is_better=False, high=math.inf, needs="probabilities"
    ),
    "map_at_r": Score(title="MAP@R", function=_map_at_r, higher_is_better=True, needs="precisions"),
    "r2": Score(title="R²", function=_r2, higher_is_better=True, low=-math.inf, task="regression"),
    "rmse": Score(title="RMSE", function=_rmse, higher_is_better=False, high=math.inf, task="regression"),
    "mae": Score(title="MAE", function=_mae, higher_is_better=False, high=math.inf, task="regression"),
}
DEFAULT_SCORES = {"classification": "error", "regression": "r2"}


def constant_score(name: str, y: Array, n_classes: int) -> float:
    """The score on these rows of the best answer that ignores the features. A ranking has no such answer."""
    score = SCORES[name]
    if score.needs == "precisions":
        return math.nan
    if score.task == "regression":
        return score.function(y, Answers(np.full(len(y), np.median(y) if name == "mae" else y.mean())))
    shares = np.bincount(y, minlength=n_classes) / len(y)
    return score.function(y, Answers(np.full(len(y), shares.argmax()), np.broadcast_to(shares, (len(y), n_classes))))
