"""What the runner executes, whatever the experiment, and the store of finished trials, one file each."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from robml.config.sections import BaseConfig
from robml.errors import InputError, RunError
from robml.files.folder import Row
from robml.files.ownership import DRAFT_SUFFIX
from robml.numerics.seeds import plain

TaskOutput = dict[str, Any]


@dataclass(frozen=True)
class Task:
    key: str  # a hash of all that determines the output
    labels: Row  # where it stands in the tables
    function: Callable[..., TaskOutput]  # called as function(shared, *arguments)
    arguments: tuple[Any, ...]
    fits: int = 1
    affinity: Any = None  # consecutive tasks that share it are cheaper on one worker


@dataclass(frozen=True)
class Failure:
    reason: str
    traceback: str = ""


@dataclass(frozen=True)
class Setup:
    """Sent once to each worker."""

    code_version: str
    shared: Any = None
    warm_up: Callable[[Any], None] | None = None  # so that compiling counts against no trial
    paths: list[str] = field(default_factory=list)
    threads: int = 1


Finished = tuple[Task, TaskOutput | Failure]


class Plan(Protocol):
    @property
    def config(self) -> BaseConfig: ...

    def setup(self) -> Setup: ...

    def tasks(self, table_order: bool = False) -> Iterator[Task]:
        """By default in an order that spreads slow tasks evenly, so that the time left can be estimated."""
        ...

    def columns(self) -> dict[str, list[str]]: ...

    def rows(self, finished: Iterable[Finished]) -> Iterator[tuple[str, Row]]:
        """Each table's rows, from the tasks in table order."""
        ...

    def manifest(self) -> dict[str, Any]: ...

    def remarks(self) -> list[str]:
        """What the user should know before the run."""
        ...


STORE = ".trials"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / STORE

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for one run. The system releases the lock if the process dies."""
        lock = FileLock(self.root / "lock")
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            # Some network file systems have no locks; a run must still be possible there.
            with suppress(NotImplementedError):
                lock.acquire(timeout=0)
            if not (self.root / ".gitignore").exists():
                (self.root / ".gitignore").write_text("*\n")
        except Timeout:
            raise InputError(f"{self.folder} is in use by another run; wait for it, or choose another --out") from None
        except OSError as error:
            lock.release()
            raise InputError(f"cannot write to {self.folder}: {error.strerror}") from None
        try:
            for draft in self.folder.glob(f".*{DRAFT_SUFFIX}"):
                draft.unlink(missing_ok=True)  # left by a run that was killed
            yield
        finally:
            lock.release()

    def discard(self, keys: Iterable[str]) -> None:
        for key in keys:
            Path(self._path(key)).unlink(missing_ok=True)

    def _path(self, key: str) -> str:
        return f"{self.root}/{key[:2]}/{key}.json"

    def load(self, key: str) -> TaskOutput | None:
        """None if it is absent or damaged."""
        try:
            with open(self._path(key), "rb") as file:
                content = file.read()
        except OSError:
            return None
        body = content[len(_wrapped(key, b"")) - 1 : -1]
        return json.loads(body) if content == _wrapped(key, body) else None

    def save(self, key: str, output: TaskOutput) -> None:
        path = self._path(key)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path + ".tmp", "wb") as file:
                file.write(_wrapped(key, json.dumps(output, default=plain).encode()))
            os.replace(path + ".tmp", path)
        except OSError as error:
            raise RunError(
                f"cannot store a trial in {self.root}: {error.strerror}. Finished trials are kept; run again to go on"
            ) from None


def _wrapped(key: str, body: bytes) -> bytes:
    """With a checksum, which finds a write that a power cut left incomplete, so no write waits for the disk."""
    return b'{"checksum": "%s", "record": %s}' % (hashlib.sha256(key.encode() + body).hexdigest().encode(), body)
