"""Lines about a long fit. They go to the logger "robml": stages at the level INFO, and a solver's steps at DEBUG."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

log = logging.getLogger("robml")


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    level = log.level
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def printing_if(verbose: bool) -> AbstractContextManager[None]:
    """Print the lines to standard error for a while, unless they are shown already."""
    if verbose and not log.handlers:
        return logging_to(logging.StreamHandler())
    return nullcontext()
