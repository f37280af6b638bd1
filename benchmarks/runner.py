"""What the runner itself costs, through the real command."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.tools import verdict

TRIVIAL = ["iris_noise", "--set", "methods=[identity]", "--set", "noise.dims=[0]", "--set", "bounds=false"]


class Cost(NamedTuple):
    seconds: float
    total_megabytes: float
    worker_megabytes: float
    busy_cores: float
    manifest: dict[str, Any]


def _run(*arguments: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        total = 0
        worker = 0
        busy = dict[int, float]()
        process = psutil.Popen(
            [sys.executable, "-m", "robml", "run", *arguments, "--out", folder],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children()]
                sizes = [member.memory_info().rss for member in family]
                total = max(total, sum(sizes))
                worker = max([worker, *sizes[1:]])
                busy |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            time.sleep(0.2)
        seconds = time.perf_counter() - started
        return Cost(
            seconds,
            total / 1e6,
            worker / 1e6,
            sum(busy.values()) / seconds,
            json.loads(Path(folder, "run.json").read_text()),
        )


def two_workers() -> None:
    """the whole of iris_noise"""
    _run("iris_noise", "--set", "splits.repeats=1", "--set", "noise.dims=[0]")
    costs = [_run("iris_noise", "--jobs", jobs) for jobs in "12"]
    for jobs, cost in enumerate(costs, 1):
        share = cost.manifest["seconds"]["bounds"] / (jobs * cost.seconds)
        print(
            f"{jobs} workers: {cost.seconds:.0f} s, {cost.busy_cores:.2f} cores busy, "
            f"{cost.worker_megabytes:.0f} MB each, {share:.0%} on bounds"
        )
    verdict("two workers against one", costs[0].seconds / costs[1].seconds, 1.7)


def overhead() -> None:
    """trials of the identity on Iris, with one worker; all but the fit counts as overhead, k-NN included"""
    empty = _run(*TRIVIAL, "--jobs", "1", "--set", "splits.repeats=1")
    for trials in (10_000, 100_000):
        cost = _run(*TRIVIAL, "--jobs", "1", "--set", f"splits.repeats={trials}")
        each = 1000 * (cost.seconds - empty.seconds - cost.manifest["seconds"]["fits"]) / trials
        print(
            f"{trials:,} trials: {cost.seconds:.0f} s, {each:.2f} ms of overhead each, "
            f"{cost.total_megabytes:.0f} MB in all",
            flush=True,
        )
