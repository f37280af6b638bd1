"""Refusing work that cannot fit in memory, before it starts."""

from functools import cache
from pathlib import Path

import psutil

from robml.errors import InputError


@cache
def total_memory() -> int:
    """The machine's memory in bytes, or the container's limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            limits.append(int(Path(path).read_text()))
        except (OSError, ValueError):
            continue
    return min(limits)


def require_memory(n_floats: float, what: str, advice: str) -> None:
    if 8 * n_floats > total_memory():
        raise InputError(
            f"{what} needs about {8 * n_floats / 1e9:,.0f} GB of memory, "
            f"and this machine has {total_memory() / 1e9:,.0f} GB; {advice}"
        )
