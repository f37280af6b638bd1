"""Finished trials on disk, one file each, named by the hash of what determines them."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from robml.errors import InputError, RunError
from robml.experiment.execution.tasks import TaskOutput
from robml.numerics.seeds import plain
from robml.ownership import DRAFT_SUFFIX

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
