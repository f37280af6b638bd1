"""Running tasks on this machine's cores."""

import queue
import threading
from collections.abc import Generator, Iterator
from dataclasses import replace

from joblib import cpu_count

from robml.experiment.tasks import Finished, Setup, Task
from robml.experiment.worker import Worker


def run_locally(
    tasks: Iterator[Task], count: int, setup: Setup, time_limit: float | None, jobs: int | None
) -> Generator[Finished, None, None]:
    """Yield each task as it finishes. Cores that no worker takes go to the blocks of large fits."""
    cores = cpu_count(only_physical_cores=False)
    n_workers = min(jobs or cores, count)
    setup = replace(setup, threads=max(1, cores // n_workers))
    workers: list[Worker] = []
    outbox: queue.SimpleQueue[Finished | BaseException] = queue.SimpleQueue()
    turn, stopping = threading.Lock(), threading.Event()

    def serve(worker: Worker) -> None:
        try:
            while not stopping.is_set():
                with turn:
                    task = next(tasks, None)
                if task is None:
                    return
                outbox.put((task, worker.run(task)))
        except BaseException as error:
            outbox.put(error)

    try:
        workers.extend(Worker(setup, time_limit) for _ in range(n_workers))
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
