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
TIMID = 1.05
LOOSENING = 8
MAX_LOOSENESS = 16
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
    held = np.concatenate([np.arange(0), *(held for _, held in splits)])
    codes = np.unique(training.y, return_inverse=True)[1][held]
    weights = take(training.info.weights, held)
    refitted = []
    if overfits(process, training):
        refitted = [(_on_part(process, training, training.take(split[0]), seed), [split]) for split in splits]

    def solved(looseness: float) -> tuple[float, float, ProcessHead, Array]:
        """The held-out loss, the temperature's factor, the head and the held logits, with the prior so much wider."""

        def solve(own: Process, folds: Splits) -> tuple[ProcessHead, Array]:
            rng = np.random.default_rng(seed)
            return logistic_head(own, training.X, training.y, training.info, folds, rng, looseness)

        head, logits = solve(process, [] if refitted else splits)
        if refitted:
            logits = np.concatenate([solve(*fold)[1] for fold in refitted])
        return *best_temperature(logits, codes, weights), head, logits

    found = solved(1.0)
    # Answers that are too timid show that the prior holds the fit back.
    if found[1] > TIMID:
        found = min(found, solved(min(found[1] ** LOOSENING, MAX_LOOSENESS)), key=lambda fit: fit[0])
    _, factor, head, logits = found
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
