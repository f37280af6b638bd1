"""Adam on minibatches, stopped by a held-out loss, so that the cost levels off as the rows grow.

References
----------
D. P. Kingma and J. Ba. Adam: a method for stochastic optimization. ICLR, 2015.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robml.learners.solvers.solution import Outcome, Solution
from robml.numerics import Array
from robml.numerics.threads import map_in_order
from robml.progress import log

# A step sums this many batches, in order: they can take a core each, and the result is the same on one.
BATCHES_PER_STEP = 2
CHECK_EVERY = 10
FIRST_MOMENT = 0.8
SECOND_MOMENT = 0.99
# After a check with too little gain the rate is divided by RATE_DIVISOR, and after so many of those the descent ends.
RATE_DIVISOR = 2.5
SLOW_CHECKS = 3
DIVERGED = 100  # times the first loss


def minimize(
    objective: Callable[[Array, Any], tuple[float, Array]],
    start: Array,
    draw: Callable[[], Any],
    held_out: Sequence[Any],
    held_out_loss: Callable[[Array, Any], float],
    rate: float,
    max_iter: int,
    tol: float,
) -> Solution:
    """`objective(point, batch)` gives a value and a gradient. The answer is the point with the least held-out loss."""

    def check(point: Array) -> float:
        return sum(map_in_order(lambda batch: held_out_loss(point, batch), held_out)) / len(held_out)

    def slope(batch: Any) -> Array:
        return objective(point, batch)[1]

    point = start.copy()
    best = start
    first = check(start)
    least = first
    mean = np.zeros_like(start)
    square = np.zeros_like(start)
    n_slow = 0
    for step in range(1, max_iter + 1):
        batches = [draw() for _ in range(BATCHES_PER_STEP)]
        gradient, *others = map_in_order(slope, batches)
        for other in others:
            gradient += other
        mean += (1 - FIRST_MOMENT) * (gradient - mean)
        gradient *= gradient
        square += (1 - SECOND_MOMENT) * (gradient - square)
        root = np.sqrt(square, out=gradient)
        root += 1e-3 * root.mean() + 1e-30
        point -= rate * math.sqrt(1 - SECOND_MOMENT**step) / (1 - FIRST_MOMENT**step) * mean / root
        if step % CHECK_EVERY and step < max_iter:
            continue
        value = check(point)
        log.debug(f"step {step}: held-out loss {value:.4f}, from {first:.4f}")
        if not math.isfinite(value):
            return Solution(point=best, objective=least, n_iter=step, outcome=Outcome.NOT_FINITE)
        if value > DIVERGED * (first + 1):
            warnings.warn(
                f"the held-out loss rose from {first:.3g} to {value:.3g}, so the descent stops at its best point; "
                "are the classes real, and the columns free of codes such as 9999?",
                stacklevel=2,
            )
            return Solution(point=best, objective=least, n_iter=step, outcome=Outcome.CONVERGED)
        if not value < least - tol * (least + 0.1):
            n_slow += 1
            rate /= RATE_DIVISOR
        if value < least:
            best = point.copy()
            least = value
        if n_slow == SLOW_CHECKS:
            return Solution(point=best, objective=least, n_iter=step, outcome=Outcome.CONVERGED)
    return Solution(point=best, objective=least, n_iter=max_iter, outcome=Outcome.OUT_OF_ITERATIONS)
