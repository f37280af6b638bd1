"""What a model keeps of its held-out rows, so that later guarantees need no refit."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from robml.evaluation.scores import SCORES, Answers
from robml.fitting.deciding import with_threshold
from robml.fitting.split import Parts
from robml.fitting.train import Fit
from robml.learners.heads.problem import Inner, at_most_rows
from robml.learners.heads.spread import MAX_ROWS, fit_spread
from robml.model.assessment import Decision, HeldOut
from robml.numerics import Array
from robml.numerics.row_info import take
from robml.numerics.threads import single_threaded_blas
from robml.predictors.predictor import answer_chunks, of_classes

MAX_STORED_CLASSES = 20


def inner_answers(fit: Fit, parts: Parts) -> Inner:
    """Answers for some training rows: from inner folds, or else the model's own, which are a little too good."""
    if fit.inner is not None and len(fit.inner.rows):
        kept = at_most_rows(np.arange(len(fit.inner.rows)), MAX_ROWS)
        return Inner(fit.inner.rows[kept], fit.inner.answers[kept])
    rows = np.arange(min(len(parts.train.y), MAX_ROWS // 5))
    predictions, probabilities = fit.predictor.answer(parts.train.X[rows])
    return Inner(rows, predictions if probabilities is None else probabilities)


def with_spread(fit: Fit, parts: Parts) -> Fit:
    if parts.dataset.classes:
        return fit
    rows, predictions = inner_answers(fit, parts)
    with single_threaded_blas():
        spread = fit_spread(parts.train.X[rows], predictions, parts.train.y[rows])
    return replace(fit, predictor=replace(fit.predictor, spread=spread))


def answer_held_out(
    fit: Fit, parts: Parts, scores: list[str], decision: Decision | None, delta: float
) -> tuple[HeldOut, Answers, Decision | None]:
    """The record of the test rows, their answers for the scores, and the decision with its threshold."""
    X, y = parts.test
    predictor = fit.predictor
    n_classes = len(parts.dataset.classes)
    needs = {SCORES[name].needs for name in scores}
    keeps_all = 0 < n_classes <= MAX_STORED_CLASSES
    found: dict[str, list[Array]] = defaultdict(list)
    for rows in answer_chunks(len(y), n_classes):
        predictions, probabilities = predictor.answer(X[rows])
        found["predictions"].append(predictions)
        if probabilities is None:
            found["scores"].append(np.abs(y[rows] - predictions) / predictor.spreads(X[rows], predictions))
            continue
        found["scores"].append(of_classes(predictor.nonconformity(X[rows], probabilities), y[rows]))
        found["confidences"].append(of_classes(probabilities, predictions))
        if keeps_all or "probabilities" in needs:
            found["probabilities"].append(probabilities)
    groups = take(parts.dataset.info.groups, parts.split.test)
    held = HeldOut(
        labels=y,
        groups=None if groups is None else np.unique(groups, return_inverse=True)[1],
        **{name: np.concatenate(values) for name, values in found.items()},
    )
    if n_classes:
        rows_known, chances = inner_answers(fit, parts)
        deciles = np.quantile(chances.max(axis=1), np.linspace(0.9, 0.1, 9), method="lower")
        held = replace(held, deciles=np.append(deciles, 0.0))
        if decision is not None:
            assert held.probabilities is not None
            decision = with_threshold(decision, held, (chances, parts.train.y[rows_known]), delta)
            decided = decision(held.predictions, held.probabilities)
            held = replace(held, predictions=decided, confidences=of_classes(held.probabilities, decided))
    answers = Answers(
        held.predictions,
        held.probabilities,
        predictor.answers(parts.test, needs).precisions if "precisions" in needs else None,
        take(parts.dataset.info.weights, parts.split.test),
    )
    return held if keeps_all else replace(held, probabilities=None), answers, decision
