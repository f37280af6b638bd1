"""Child processes that run tasks, so that a crash or an overrun costs one trial and no more."""

import contextlib
import gc
import io
import itertools
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Generator, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from joblib import cpu_count

import robml
from robml.errors import RunError
from robml.experiment.tasks import Failure, Finished, Setup, Task, TaskOutput
from robml.numerics.threads import THREADS_VARIABLE
from robml.versions import code_version

MAPPED_BYTES = 8_000_000
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
# Otherwise glibc hands a solver's temporary arrays back to the system after a step, and faults them in for the next.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 26)}
# Appended, so that the child finds this robml without its neighbours hiding installed packages.
_START = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import serve_parent; serve_parent()"


class Worker:
    def __init__(self, setup: bytes, time_limit: float | None) -> None:
        """`setup` is a pickled Setup."""
        self._setup = setup
        self._time_limit = time_limit
        self._closed = False
        self._launch()

    def _launch(self) -> None:
        self._ready = False
        self._overran = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(robml.__file__).parent.parent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_KEEP_MEMORY | dict(os.environ) | dict.fromkeys(_THREAD_VARIABLES, "1"),
            start_new_session=True,  # Ctrl-C reaches only the parent, which then ends its children
        )

    def prepare(self) -> None:
        """Wait until the child has the setup, and has compiled what it needs."""
        for _ in range(2):
            if self._ready:
                return
            if self._process.poll() is not None and not self._closed:
                self._launch()
            reply = self._ask(self._setup)
            self._ready = reply is None
        if not self._ready:
            raise RunError(f"a worker could not start: {reply.reason}")

    def run(self, task: Task) -> TaskOutput | Failure:
        self._ready = self._ready and self._process.poll() is None
        self.prepare()
        if self._time_limit is None:
            return self._ask(task)
        alarm = threading.Timer(self._time_limit, self._stop_overrun)
        alarm.start()
        reply = self._ask(task)
        alarm.cancel()
        alarm.join()
        if self._overran:
            self._end()
        return reply

    def _ask(self, request: Any) -> Any:
        process = self._process
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps(request if isinstance(request, bytes) else pickle.dumps(request)))
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            code = self._end()
            if self._overran:
                return Failure(f"timed out: it passed the time limit of {self._time_limit:g} seconds")
            cause = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
            return Failure(f"the worker crashed ({cause})")
        if isinstance(request, bytes) and reply is not None:
            self._end()
        return reply

    def _stop_overrun(self) -> None:
        self._overran = True
        self._kill()

    def _kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                # The whole group, as the estimator may have started processes of its own.
                os.killpg(self._process.pid, signal.SIGKILL) if hasattr(os, "killpg") else self._process.kill()

    def _end(self) -> int:
        self._kill()
        code = self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                pipe.close() if pipe else None
        return code

    def close(self) -> None:
        self._closed = True
        self._end()


def _pickled_with_maps(setup: Setup, folder: Path) -> bytes:
    """A large array goes to a file that every worker maps, so that they share one copy."""

    class Mapping(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, np.ndarray) or value.nbytes < MAPPED_BYTES or value.dtype.hasobject:
                return NotImplemented
            path = folder / f"{id(value)}.npy"
            np.save(path, value)
            return np.load, (str(path), "r")

    content = io.BytesIO()
    Mapping(content).dump(setup)
    return content.getvalue()


def _batches(tasks: Iterator[Task], count: int, n_workers: int) -> Iterator[list[Task]]:
    """Tasks with one affinity go together, until so few are left that workers would wait for each other."""
    for affinity, group in itertools.groupby(tasks, key=lambda task: task.affinity):
        related = list(group) if affinity is not None else []
        if related and count >= 2 * n_workers * len(related):
            yield related
        else:
            yield from ([task] for task in related or group)
        count -= len(related)


def run_locally(
    tasks: Iterator[Task], count: int, setup: Setup, time_limit: float | None, jobs: int | None
) -> Generator[Finished, None, None]:
    """Yield each task as it finishes. Cores that no worker takes go to the blocks of large fits."""
    cores = cpu_count(only_physical_cores=False)
    n_workers = min(jobs or cores, count)
    scratch = tempfile.TemporaryDirectory(prefix="robml-")
    workers: list[Worker] = []
    outbox: queue.SimpleQueue[Finished | BaseException] = queue.SimpleQueue()
    batches = _batches(tasks, count, n_workers)
    turn = threading.Lock()
    stopping = threading.Event()

    def serve(worker: Worker) -> None:
        try:
            while not stopping.is_set():
                with turn:
                    batch = next(batches, [])
                if not batch:
                    return
                for task in batch:
                    if not stopping.is_set():
                        outbox.put((task, worker.run(task)))
        except BaseException as error:
            outbox.put(error)

    try:
        pickled = _pickled_with_maps(replace(setup, threads=max(1, cores // n_workers)), Path(scratch.name))
        workers.extend(Worker(pickled, time_limit) for _ in range(n_workers))
        workers[0].prepare()  # it fills numba's disk cache, which the others then load
        for worker in workers:
            threading.Thread(target=serve, args=(worker,), daemon=True).start()
        for _ in range(count):
            finished = outbox.get()
            if isinstance(finished, BaseException):
                raise finished
            yield finished
    finally:
        stopping.set()
        for worker in workers:
            worker.close()
        scratch.cleanup()


def _listen(requests: BinaryIO, inbox: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        # The parent is done or dead, so a trial under way, and any process that it started, has nobody to report to.
        if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(0)


def serve_parent() -> None:
    """The program of a child: read a setup, then answer one task after another."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    # An estimator that prints or reads must not touch the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()

    import_module("robml.experiment.trial")  # slow, so done while the setup is on its way

    def answer(work: Any) -> None:
        try:
            reply = pickle.dumps(work(pickle.loads(inbox.get())))
        except BaseException as error:
            reply = pickle.dumps(Failure(f"{type(error).__name__}: {error}".strip()[:1000], traceback.format_exc()))
        replies.write(reply)
        replies.flush()

    shared = []

    def start(setup: Any) -> None:
        if setup.code_version != code_version():
            raise RuntimeError("its robml, NumPy, SciPy, scikit-learn or numba differs from the run's")
        sys.path += [path for path in setup.paths if path not in sys.path]
        os.environ.setdefault(THREADS_VARIABLE, str(setup.threads))
        shared.append(setup.shared)
        if setup.warm_up:
            setup.warm_up(setup.shared)

    warnings.simplefilter("ignore")  # a trial records its own
    answer(start)
    gc.freeze()  # so that no collection walks the imported modules again
    while True:
        answer(lambda task: task.function(shared[0], *task.arguments))
