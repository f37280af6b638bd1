"""Running tasks on a Dask cluster. Data goes out through the scheduler, and rows come back the same way."""

import asyncio
import contextlib
import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator
from typing import Any

from robml.errors import InputError, RunError
from robml.experiment.tasks import Failure, Finished, Setup, Task, TaskOutput
from robml.experiment.workers import Worker

CONNECT_SECONDS = 5
MAX_ATTEMPTS = 3
_children: dict[tuple[str, int], Worker] = {}  # on a Dask worker: one for each run and thread


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; install it with: pip install 'robml[dask]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address}: {error}. Start one with `dask scheduler`"
        ) from None
    # Dask logs a traceback for each attempt to reach a scheduler that is lost; the run reports that once.
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado", "asyncio")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield client
    finally:
        with contextlib.suppress(Exception):
            client.close(timeout=CONNECT_SECONDS)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _run_on_worker(run: str, setup: bytes, time_limit: float | None, task: bytes) -> TaskOutput | Failure:
    place = (run, threading.get_ident())
    if place not in _children:
        _children[place] = Worker(setup, time_limit)
    return _children[place].run(pickle.loads(task))


def _end_children(run: str) -> None:
    for place in [place for place in _children if place[0] == run]:
        _children.pop(place).close()


def run_on_cluster(
    tasks: Iterator[Task], client: Any, setup: Setup, time_limit: float | None, tell: Callable[[str], None]
) -> Generator[Finished, None, None]:
    from distributed import KilledWorker

    run = uuid.uuid4().hex
    # As a task, not scattered data, so that the scheduler can make it again when a worker dies.
    sent = client.submit(bytes, pickle.dumps(setup), key=f"robml-setup-{run}")
    running: dict[Any, tuple[Task, int]] = {}

    def submit(task: Task, attempt: int) -> None:
        key = f"robml-trial-{uuid.uuid4().hex}"
        running[client.submit(_run_on_worker, run, sent, time_limit, pickle.dumps(task), key=key)] = (task, attempt)

    try:
        threads = None
        counted = 0.0
        while True:
            if time.monotonic() > counted + 2:
                before = threads
                threads = sum(client.nthreads().values())
                counted = time.monotonic()
                if threads == 0 and before != 0:
                    tell("the cluster has no workers; waiting for `dask worker`")
            while len(running) < 4 * (threads or 1) and (task := next(tasks, None)):
                submit(task, 1)
            if not running:
                return
            _wait_for_one(running)
            for future in [future for future in running if future.done()]:
                task, attempt = running.pop(future)
                try:
                    output = future.result()
                except KilledWorker:
                    if attempt < MAX_ATTEMPTS:
                        submit(task, attempt + 1)
                        continue
                    output = Failure("the worker crashed each time that it held this trial")
                yield task, output
    except RunError:
        raise
    except (Exception, asyncio.CancelledError) as error:
        raise RunError(
            f"the cluster failed ({type(error).__name__}: {error}). Finished trials are kept; run again to go on"
        ) from None
    finally:
        with contextlib.suppress(Exception):
            if client.status == "running":
                client.cancel(list(running))
                client.run(_end_children, run)


def _wait_for_one(running: dict[Any, Any]) -> None:
    deadline = time.monotonic() + 2
    while time.monotonic() < deadline and not any(future.done() for future in running):
        time.sleep(0.005)
