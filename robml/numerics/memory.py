"""Refusing work that cannot fit in memory, before it starts."""

import contextlib
from functools import cache
from pathlib import Path

import psutil

from robml.errors import InputError

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


@cache
def total_memory() -> int:
    """The bytes that this process may use: the least of the machine's, its cgroups' and its address space."""
    limits = [psutil.virtual_memory().total]
    for path in _cgroup_limits():
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    with contextlib.suppress(ImportError):
        import resource

        space = resource.getrlimit(resource.RLIMIT_AS)[0]
        if space > 0:
            limits.append(max(space - psutil.Process().memory_info().vms, space // 10))
    return min(limits)


def _cgroup_limits() -> list[Path]:
    """A container limits the root cgroup; SLURM and systemd limit one between it and the process's own."""
    paths = [CGROUPS / "memory.max", CGROUPS / "memory/memory.limit_in_bytes"]
    with contextlib.suppress(OSError, ValueError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, place = line.split(":", 2)
            own = Path(place.lstrip("/"))
            for folder in (own, *own.parents):
                if not controllers:
                    paths.append(CGROUPS / folder / "memory.max")
                elif "memory" in controllers.split(","):
                    paths.append(CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    return paths


def require_memory(n_floats: float, what: str, advice: str) -> None:
    if 8 * n_floats > total_memory():
        raise InputError(
            f"{what} needs about {_gigabytes(8 * n_floats)} of memory, "
            f"and the limit here is {_gigabytes(total_memory())}; {advice}"
        )


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{int(size < 1e11)}f} GB"
