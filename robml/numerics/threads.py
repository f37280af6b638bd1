"""Who gets the cores: blocks of rows do, and BLAS runs on one thread.

Blocks are fixed and are combined in order, so a result never depends on the number of threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller lists the libraries)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS_VARIABLE = "ROBML_NUM_THREADS"


class _Limit:
    """The process-wide BLAS limit, shared by fits that nest or run in several threads."""

    lock = threading.Lock()
    users = 0
    threads = 1
    limiter: Any = None


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it was allowed before."""
    with _Limit.lock:
        if _Limit.users == 0:
            allowed = min((lib.num_threads for lib in _blas().lib_controllers), default=0) or os.cpu_count() or 1
            _Limit.threads = int(os.environ.get(THREADS_VARIABLE) or allowed)
            _Limit.limiter = _blas().limit(limits=1)
        _Limit.users += 1
    try:
        yield _Limit.threads
    finally:
        with _Limit.lock:
            _Limit.users -= 1
            if _Limit.users == 0:
                _Limit.limiter.restore_original_limits()


def map_in_order(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, on all allowed cores, holding only a few results at a time."""
    if len(items) == 1:
        yield work(items[0])
        return
    with single_threaded_blas() as threads:
        if threads <= 1:
            yield from map(work, items)
            return
        with ThreadPoolExecutor(threads) as pool:
            running: deque[Future[Result]] = deque()
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
