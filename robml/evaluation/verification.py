"""Choosing the threshold below which a pair's distance means "same"."""

import numpy as np

from robml.errors import InputError
from robml.numerics import Array

STRATEGIES = ("accuracy", "f_beta", "max_tpr", "max_tnr")
# Distances that differ by less than this share of their range are never parted, so that units change nothing.
ROUNDING = 1e-9


def best_threshold(
    distances: Array,
    same: Array,
    strategy: str = "accuracy",
    min_rate: float | None = None,
    beta: float = 1.0,
    weights: Array | None = None,
) -> float:
    """Midway between two neighbouring distances, or beyond them all.

    "max_tpr" keeps the true negative rate at `min_rate` or more, and "max_tnr" the true positive rate.
    """
    order = np.argsort(distances)
    ordered = distances[order]
    weights = np.ones(len(order)) if weights is None else weights[order]
    spread = float(ordered[-1] - ordered[0]) or max(abs(float(ordered[0])), 1.0)
    cuts = np.concatenate([[0], np.flatnonzero(np.diff(ordered) > ROUNDING * spread) + 1, [len(ordered)]])
    true = np.append(0.0, np.cumsum(weights * same[order]))[cuts]  # accepted, and the same
    false = np.append(0.0, np.cumsum(weights * ~same[order]))[cuts]
    if strategy == "accuracy":
        merit = true - false
    elif strategy == "f_beta":
        merit = (1 + beta**2) * true / np.maximum(beta**2 * true[-1] + true + false, 1e-300)
    elif min_rate is None:
        raise InputError(f"strategy={strategy!r} needs min_rate, from 0 to 1")
    elif strategy == "max_tpr":
        merit = np.where(false <= (1 - min_rate + 1e-12) * false[-1], true, -np.inf)
    else:
        merit = np.where(true >= (min_rate - 1e-12) * true[-1], -false, -np.inf)
    cut = cuts[np.argmax(merit)]
    padded = np.concatenate([[ordered[0] - spread], ordered, [ordered[-1] + spread]])
    return float(padded[cut] / 2 + padded[cut + 1] / 2)


def best_slope(margins: Array, same: Array) -> float:
    """The slope at which sigmoid(slope·margin) has the least log loss. As in Platt's method, no label is certain."""
    from scipy.optimize import minimize_scalar

    unit = float(np.abs(margins).mean()) or 1.0
    signed = np.where(same, margins, -margins) / unit
    doubt = 1 / (len(same) + 2)

    def loss(logarithm: float) -> float:
        logits = np.exp(logarithm) * signed
        return float(np.mean(np.logaddexp(0.0, -logits) + doubt * logits))

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 5), method="bounded").x) / unit)
