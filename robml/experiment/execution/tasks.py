"""What the runner executes, whatever the experiment."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from robml.config.sections import BaseConfig
from robml.folder import Row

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
