"""A Gaussian process's posterior as a head, with its out-of-fold answers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robml.evaluation.calibration import platt_scaling
from robml.learners.core.sample import varying_columns
from robml.learners.core.training import Fitted, InnerSplits, OutOfFold, Training, held_rows
from robml.learners.gp.classification import logistic_head
from robml.learners.gp.process import Process, learn_process
from robml.learners.gp.regression import regression_head
from robml.numerics import Array
from robml.numerics.row_info import take
from robml.predictors.gaussian_process import ProcessHead, class_logits, softmax

# With fewer rows than this for each block of features, the evidence can overfit, so each fold learns its own kernel.
ROWS_PER_BLOCK = 5
# If the folds want logits larger by a factor t above the first, the prior is tried t⁸ times wider, up to the second.
UNDERCONFIDENT = 1.05
MAX_WIDENING = 16


def fit_posterior(process: Process, training: Training, splits: InnerSplits, seed: int) -> Fitted:
    """The head, and its answers for the rows that the splits hold out."""
    fold_processes = []
    if ROWS_PER_BLOCK * process.n_blocks > len(training.y):
        fold_processes = [_relearnt(process, training.take(train), seed) for train, _ in splits]
    fit = _for_classes if training.n_classes else _for_numbers
    head, answers = fit(process, fold_processes, training, splits, seed)
    return Fitted(head, process.embedding, OutOfFold(held_rows(splits), answers))


def _relearnt(process: Process, part: Training, seed: int) -> Process:
    """A process that has seen these rows alone, unless they have nothing to learn from."""
    if np.ptp(part.y) > 0 and varying_columns(part.X).any():
        return learn_process(part, np.random.default_rng(seed))
    return process


def _for_numbers(
    process: Process, fold_processes: list[Process], training: Training, splits: InnerSplits, seed: int
) -> tuple[ProcessHead, Array]:
    rng = np.random.default_rng(seed)
    head, used, left_out = regression_head(process, training.X, training.y, training.info, rng)
    if fold_processes or training.info.is_structured:
        answers = [np.empty(0)]
        for (train, held), own in zip(splits, fold_processes or [process] * len(splits), strict=True):
            part = training.take(train)
            answers.append(regression_head(own, part.X, part.y, part.info, rng)[0].predict(training.X[held]))
        return head, np.concatenate(answers)
    # Independent rows can be left out one at a time, which the solve gives for nothing.
    predictions = np.full(len(training.y), np.nan)
    predictions[used] = left_out
    held = held_rows(splits)
    unused = held[np.isnan(predictions[held])]
    predictions[unused] = head.predict(training.X[unused])
    return head, predictions[held]


class _Calibrated(NamedTuple):
    head: ProcessHead
    logits: Array  # of the held rows
    factor: float  # by which the folds scale the logits: the inverse of a temperature
    loss: float


def _for_classes(
    process: Process, fold_processes: list[Process], training: Training, splits: InnerSplits, seed: int
) -> tuple[ProcessHead, Array]:
    held = held_rows(splits)
    codes = np.unique(training.y, return_inverse=True)[1][held]

    def solved(widening: float) -> _Calibrated:
        def solve(own: Process, folds: InnerSplits) -> tuple[ProcessHead, Array]:
            rng = np.random.default_rng(seed)
            return logistic_head(own, training.X, training.y, training.info, folds, rng, widening)

        if fold_processes:
            head = solve(process, [])[0]
            logits = np.vstack([solve(own, [split])[1] for own, split in zip(fold_processes, splits, strict=True)])
        else:
            head, logits = solve(process, splits)
        if not len(held):
            return _Calibrated(head, logits, 1.0, 0.0)
        terms = class_logits(logits)[:, :, None]
        factors, loss = platt_scaling(terms, codes, [(0.02, 4.0)], take(training.info.weights, held))
        return _Calibrated(head, logits, float(factors[0]), loss)

    best = solved(1.0)
    if best.factor > UNDERCONFIDENT:
        wider = solved(min(best.factor**8, MAX_WIDENING))
        if wider.loss < best.loss:
            best = wider
    head = replace(
        best.head,
        slopes=best.factor * best.head.slopes,
        offset=best.factor * best.head.offset,
        coefficients=[best.factor * part for part in best.head.coefficients],
        n_classes=training.n_classes,
    )
    probabilities = np.zeros((len(held), training.n_classes))
    probabilities[:, head.classes] = softmax(best.factor * best.logits)
    return head, probabilities
