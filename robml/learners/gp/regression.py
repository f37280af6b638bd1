"""A Gaussian process's mean for a numeric target, fitted plain and, if it is skewed, as a logarithm too.

References
----------
N. Duan. Smearing estimate: a nonparametric retransformation method. JASA 78(383), 1983.
"""

from dataclasses import replace

import numpy as np

from robml.learners.core.training import Training
from robml.learners.gp.process import Process, target_columns
from robml.learners.gp.solver import Solved, solve, solved_rows
from robml.numerics import Array
from robml.numerics.row_info import take
from robml.predictors.gaussian_process import Target


def regression_head(process: Process, training: Training, rng: np.random.Generator) -> Solved:
    """The head, with its left-out predictions."""
    rows = solved_rows(process, len(training.y), rng)
    Y, target = target_columns(training.y[rows])
    info = training.info.take(rows).with_unit_weights()
    head, order, left_out = solve(process, training.X, rows, Y, info, rng)
    target = _mixed(target, left_out, training.y[rows[order]], take(info.weights, order))
    return Solved(replace(head, target=target), rows[order], target(left_out))


def _mixed(target: Target, left_out: Array, y: Array, weights: Array | None) -> Target:
    """Mix the plain and the transformed fit in the shares that have the least left-out squared error."""
    if left_out.shape[1] == 1:
        return target
    y = y / target.unit
    weights = np.ones(len(y)) if weights is None else weights
    plain, logarithms = (left_out * target.scale + target.mean).T
    highest = float(np.log(1.5 * (y.max() + target.shift)))
    typical = np.exp(np.minimum(logarithms, highest))
    smearing = weights @ (y + target.shift) / (weights @ typical)
    gaps = smearing * typical - target.shift - plain
    share = np.clip((weights * gaps) @ (y - plain) / ((weights * gaps) @ gaps + 1e-300), 0, 1)
    return replace(target, smearing=float(smearing), share=float(share), highest=highest)
