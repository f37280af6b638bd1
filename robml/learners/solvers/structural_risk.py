"""Structural risk minimisation over caps on the complexity d, as in Verma & Branson's Theorem 7."""

from collections.abc import Callable
from dataclasses import replace

from robml.learners.solvers.solution import Solution


def least_structural_risk(
    solve: Callable[[int], tuple[Solution, float, bool]], penalty: Callable[[float], float], most: float
) -> tuple[Solution, Solution]:
    """Try rising caps up to `most`, until the penalty alone exceeds the best sum. Returns the best fit, and the last.

    `solve(cap)` gives a fit, the d that it reached, and whether a higher cap would be of no use.
    """
    fits: list[Solution] = []
    cap = 1
    while not fits or (cap <= most and penalty(cap) < min(fit.objective for fit in fits)):
        fit, reached, is_last = solve(cap)
        fits.append(replace(fit, objective=fit.objective + penalty(reached * (1.0 - 1e-9))))
        if is_last:
            break
        cap = max(cap + 1, int(1.5 * cap))
    best = min(fits, key=lambda fit: fit.objective)
    return replace(best, n_iter=sum(fit.n_iter for fit in fits)), fits[-1]
