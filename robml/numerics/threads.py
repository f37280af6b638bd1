"""Who gets the cores: blocks of rows do, and BLAS runs on one thread.

Blocks are fixed and are combined in order, so a result never depends on the number of threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller lists the libraries)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS_VARIABLE = "ROBML_NUM_THREADS"
POOL_NAME = "robml-blocks"


class _Limit:
    """The BLAS limit, shared by fits that nest or run in several threads."""

    lock = threading.Lock()
    users = 0
    threads = 1
    before: tuple[int, ...] = ()


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: Sequence[int]) -> None:
    """threadpoolctl lets only the thread that lowered a limit raise it again, so one thread makes every change."""

    def change() -> None:
        for library, count in zip(_libraries(), counts, strict=True):
            library.set_num_threads(count)

    _keeper(os.getpid()).submit(change).result()


@cache
def _keeper(process: int) -> ThreadPoolExecutor:
    """One for each process, as a fork leaves its parent's threads behind."""
    return ThreadPoolExecutor(1, "robml-blas")


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it was allowed before."""
    with _Limit.lock:
        if _Limit.users == 0:
            _Limit.before = tuple(library.num_threads or 1 for library in _libraries())
            allowed = min(_Limit.before, default=0) or os.cpu_count() or 1
            _Limit.threads = int(os.environ.get(THREADS_VARIABLE) or allowed)
            if max(_Limit.before, default=1) > 1:
                _set_threads([1] * len(_Limit.before))
        _Limit.users += 1
    try:
        yield _Limit.threads
    finally:
        with _Limit.lock:
            _Limit.users -= 1
            if _Limit.users == 0 and max(_Limit.before, default=1) > 1:
                _set_threads(_Limit.before)


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Kept between calls, as starting its threads would be a tenth of a minibatch step."""
    return ThreadPoolExecutor(threads, POOL_NAME)


def map_in_order(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, on all allowed cores, holding only a few results at a time."""
    # The pool's own threads must not wait for it, and the cores are taken anyway.
    if len(items) == 1 or threading.current_thread().name.startswith(POOL_NAME):
        yield from map(work, items)
        return
    with single_threaded_blas() as threads:
        if threads <= 1:
            yield from map(work, items)
            return
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(_pool(os.getpid(), threads).submit(work, item))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            wait([future for future in running if not future.cancel()])
