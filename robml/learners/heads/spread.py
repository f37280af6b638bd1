"""Fitting σ(x) to the absolute errors of answers for rows that their fit did not see."""

import math

import numpy as np

from robml.learners.inputs.binning import fit_bins
from robml.numerics import Array
from robml.predictors.spread import Spread

LEAST_ROWS = 30
MAX_ROWS = 5000
MAX_COLUMNS = 100
N_BINS = 4
FLOOR = 0.1  # of the mean error, which is added to each
RIDGES = 10.0 ** np.arange(0.5, 4.1, 0.5)
ROUNDS = 6
# The shortest intervals at a given coverage follow the errors less than in proportion.
POWER = 0.8


def fit_spread(X: Array, predictions: Array, y: Array) -> Spread | None:
    """A gamma regression with a log link, whose ridge has the least leave-one-out error. None means σ = 1."""
    errors = np.abs(y - predictions)
    unit = float(np.sum(errors / len(errors)))
    if len(y) < LEAST_ROWS or not unit > 0 or np.ptp(predictions) == 0:
        return None
    sizes = (np.minimum(errors / unit, 20) + FLOOR) / (1 + FLOOR)
    columns = np.arange(X.shape[1] if X.shape[1] <= MAX_COLUMNS else 0)
    inputs = np.column_stack([X[:, columns], predictions])
    bins = fit_bins(inputs, None, N_BINS)[0]
    if not len(bins.sources):
        return None
    # The prediction sums up all the columns, so it is shrunk less than any one of them.
    bins = bins.weighted(np.where(bins.sources == len(columns), 3.0, 1.0))
    code = bins(inputs)
    values, axes = np.linalg.eigh(code.T @ code)
    turned = code @ axes

    def left_out_error(ridge: float) -> float:
        fitted = turned @ (turned.T @ logarithms / (values + ridge))
        leverages = turned**2 @ (1 / (values + ridge))
        return float(np.mean(((logarithms - fitted) / (1 - leverages)) ** 2))

    logarithms = np.log(sizes) - np.log(sizes).mean()
    ridge = min(RIDGES, key=left_out_error)
    slopes = np.zeros(len(values))
    for _ in range(ROUNDS):
        # Fisher's scoring, whose weights are all 1 for this link.
        ratios = sizes * np.exp(-turned @ slopes)
        slopes += (turned.T @ np.minimum(ratios / ratios.mean() - 1, 5) - ridge * slopes) / (values + ridge)
    fitted = POWER * turned @ slopes
    return Spread(
        bins=bins,
        columns=columns,
        slopes=POWER * axes @ slopes,
        unit=unit,
        least=max(float(fitted.min()), math.log(FLOOR)),
        most=float(fitted.max()) + 1,
    )
