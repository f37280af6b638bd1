"""How many cells of diameter γ it takes to cover the inputs and their labels, as ln K."""

import math
from collections.abc import Iterable

from robml.bounds.record import log_sum


def log_cells_ball(classes: int, features: int, radius: float, gamma: float) -> float:
    """For a ball, with γ in the same norm: a packing argument gives (1 + 4R/γ)^D cells for each class."""
    if gamma >= 2 * radius:
        return math.log(classes)
    return math.log(classes) + features * log_sum(0.0, math.log(4) + math.log(radius) - math.log(gamma))


def log_cells_box(classes: int, sides: Iterable[float], gamma: float, norm: str = "l2") -> float:
    """For a box with these sides, cut by a grid, with γ in the norm "l1", "l2" or "max"."""
    lengths = list(sides)
    diagonal = {"l1": len(lengths), "l2": math.sqrt(len(lengths)), "max": 1.0}[norm]
    return math.log(classes) + sum(log_steps(side * diagonal, gamma) for side in lengths)


def log_steps(length: float, step: float) -> float:
    ratio = length / step
    return math.log(max(1, math.ceil(ratio))) if ratio < 1e15 else math.log(length) - math.log(step)
