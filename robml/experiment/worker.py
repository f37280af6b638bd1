"""A child process that runs tasks, so that a crash or an overrun costs one trial and no more."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import robml
from robml.errors import RunError
from robml.experiment.tasks import Failure, Record, Setup, Task

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
# Appended, so that the child finds this robml without its neighbours hiding installed packages.
_START = "import sys; sys.path.append(sys.argv[1]); from robml.experiment.child import main; main()"


class Worker:
    def __init__(self, setup: Setup, time_limit: float | None) -> None:
        self._setup, self._time_limit = setup, time_limit
        self._closed = False
        self._launch()

    def _launch(self) -> None:
        self._ready = self._overran = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(robml.__file__).parent.parent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(_THREAD_VARIABLES, "1"),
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

    def run(self, task: Task) -> Record | Failure:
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
            process.stdin.write(pickle.dumps(pickle.dumps(request)))
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            code = self._end()
            if self._overran:
                return Failure(f"timed out: it passed the time limit of {self._time_limit:g} seconds")
            cause = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
            return Failure(f"the worker crashed ({cause})")
        if isinstance(request, Setup) and reply is not None:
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
