"""Lines about a long fit, for whoever listens: the command line, or `verbose`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def tell(text: str) -> None:
    if listener := _listener.get():
        listener(text)


@contextmanager
def listening(listener: Callable[[str], None] | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def telling(verbose: bool) -> AbstractContextManager[None]:
    return listening((lambda text: print(text, file=sys.stderr, flush=True)) if verbose else _listener.get())
