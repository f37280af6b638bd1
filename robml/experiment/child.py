"""The program that a worker process runs: read a setup, then answer one task after another."""

import os
import pickle
import queue
import sys
import threading
import traceback
import warnings
from typing import Any, BinaryIO


def _listen(requests: BinaryIO, inbox: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(0)  # the parent is done or dead; even a trial under way has nobody to report to


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # An estimator that prints or reads must not touch the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()

    import robml.experiment.trial  # noqa: F401  (slow, so done while the setup is on its way)
    from robml.experiment.identity import code_version
    from robml.experiment.tasks import Failure
    from robml.numerics.threads import THREADS_VARIABLE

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
    while True:
        answer(lambda task: task.function(shared[0], *task.arguments))


if __name__ == "__main__":
    main()
