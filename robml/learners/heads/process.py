"""The head of a Gaussian process, calibrated on inner folds, with its answers there."""

from dataclasses import replace

import numpy as np

from robml.learners.heads.problem import Inner, Training
from robml.learners.heads.process_logistic import best_temperature, logistic_head
from robml.learners.heads.process_regression import regression_head
from robml.learners.inputs.sample import varying_columns
from robml.learners.solvers.process import Process, learn_process
from robml.numerics import Array
from robml.numerics.row_info import take
from robml.predictors.process import ProcessHead, softmax

# With fewer rows than this for each block of the code, the evidence can overfit, and each fold learns its own.
ROWS_PER_BLOCK = 5
Splits = list[tuple[Array, Array]]


def learn(training: Training, seed: int) -> Process:
    rng = np.random.default_rng(seed)
    return learn_process(training.X, training.y, bool(training.n_classes), training.info, training.blocks, rng)


def overfits(process: Process, training: Training) -> bool:
    return ROWS_PER_BLOCK * process.n_blocks > len(training.y)


def process_head(process: Process, training: Training, splits: Splits, seed: int) -> tuple[ProcessHead, Inner]:
    """The head, and its answers for the held rows of the splits. With no splits, numbers are left out one by one."""
    if training.n_classes:
        return _for_classes(process, training, splits, seed)
    rng = np.random.default_rng(seed)
    head, rows, left_out = regression_head(process, training.X, training.y, training.info, rng)
    if not splits:
        return head, Inner(rows, left_out)
    answers = []
    for train, held in splits:
        part = training.take(train)
        own = _on_part(process, training, part, seed)
        answers.append(regression_head(own, part.X, part.y, part.info, rng)[0].predict(training.X[held]))
    return head, Inner(np.concatenate([held for _, held in splits]), np.concatenate(answers))


def _on_part(process: Process, training: Training, part: Training, seed: int) -> Process:
    """A process that has not seen the other rows, where that matters and the part allows it."""
    if overfits(process, training) and np.ptp(part.y) > 0 and varying_columns(part.X).any():
        return learn(part, seed)
    return process


def _for_classes(process: Process, training: Training, splits: Splits, seed: int) -> tuple[ProcessHead, Inner]:
    def solve(own: Process, folds: Splits) -> tuple[ProcessHead, Array]:
        return logistic_head(own, training.X, training.y, training.info, folds, np.random.default_rng(seed))

    if splits and overfits(process, training):
        head = solve(process, [])[0]
        folds = [(_on_part(process, training, training.take(split[0]), seed), [split]) for split in splits]
        logits = np.concatenate([solve(*fold)[1] for fold in folds])
    else:
        head, logits = solve(process, splits)
    assert head.classes is not None
    held = np.concatenate([np.arange(0), *(held for _, held in splits)])
    factor = best_temperature(
        logits, np.searchsorted(head.classes, training.y[held]), take(training.info.weights, held)
    )
    probabilities = np.zeros((len(held), training.n_classes))
    probabilities[:, head.classes] = softmax(factor * logits)
    head = replace(
        head,
        slopes=factor * head.slopes,
        offset=factor * head.offset,
        coefficients=[factor * head.coefficients[0]],
        n_classes=training.n_classes,
    )
    return head, Inner(held, probabilities)
