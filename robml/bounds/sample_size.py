"""A bound read backwards: the sample size at which its gap falls to ε."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from robml.bounds.holdout import MAX_ROWS
from robml.bounds.inputs import check_input
from robml.bounds.record import Bound, shown
from robml.errors import InputError

SIZES = ("rows", "pairs", "triples", "groups")
MAX_BITS = 1 << 26


def size_input(bound: Callable[..., Any]) -> str:
    """Empty for a bound that takes no sample."""
    return next((name for name in inspect.signature(bound).parameters if name in SIZES), "")


def sample_size(bound: Callable[..., Bound], epsilon: float, **inputs: Any) -> int:
    """Find the least number of rows, pairs, triples or groups with a gap of at most `epsilon`.

    Parameters
    ----------
    bound : callable
        A function of `robml.bounds`.
    epsilon : float
        ε, the gap to reach.
    **inputs
        Its other arguments. If they hold a size, `errors` and `fourth_powers` grow in proportion from it. Without
        one, `errors` stays a fixed count.

    Returns
    -------
    int
        Above 10¹⁵, it is rounded up to a power of two.

    Examples
    --------
    >>> from robml import bounds
    >>> bounds.sample_size(bounds.holdout_knn, epsilon=0.05, errors=0)
    59
    """
    check_input("epsilon", epsilon)
    name = size_input(bound)
    if not name:
        raise InputError(f"{bound.__name__} has no sample size")
    given = inputs.pop(name, None)
    if given is None and "fourth_powers" in inputs:
        raise InputError(f"fourth_powers is a sum over a sample, so give {name} too: the size of that sample")

    def at(size: int) -> Bound:
        sums: dict[str, Any] = {
            key: inputs[key] * size / given for key in ("errors", "fourth_powers") if given and key in inputs
        }
        if "errors" in sums:
            sums["errors"] = math.ceil(sums["errors"] - 1e-9)
        return bound(**{**inputs, **sums, name: size})

    def enough(size: int) -> bool:
        try:
            found = at(size)
        except InputError:
            return False
        # Where every row is a mistake the gap is 0, but only because no error rate exceeds 1.
        return -math.inf < found.log_gap <= math.log(epsilon)

    at(given or MAX_ROWS)  # bad inputs are reported here, as the search takes them for too small a size
    if enough(MAX_ROWS):
        return _first(enough, MAX_ROWS)
    if "errors" not in inputs and "fourth_powers" not in inputs and enough(1 << MAX_BITS):
        return 1 << _first(lambda bits: enough(1 << bits), MAX_BITS)
    has_cells = bool({"gamma", "cells"} & set(inspect.signature(bound).parameters))
    floor = at(1 << MAX_BITS if has_cells else MAX_ROWS)
    raise InputError(
        f"no sample size brings the gap of {floor.name} down to epsilon={epsilon:g}; it stays at "
        f"{shown(floor.log10_gap)}" + (". Smaller cells lower it" if has_cells else "")
    )


def _first(holds: Callable[[int], bool], high: int) -> int:
    low = 0
    while high - low > 1:
        middle = min((low + high) // 2, 2 * low + 1)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
