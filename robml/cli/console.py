"""Printing, and turning errors into one message and an exit status."""

import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from robml.errors import FontWarning, InputError, RunError
from robml.notices import FitWarning, TableWarning
from robml.text import for_terminal


def say(*lines: str, error: bool = False) -> None:
    encoding = getattr(sys.stderr if error else sys.stdout, "encoding", None) or "utf-8"
    typer.echo(for_terminal("\n".join(lines)).encode(encoding, "replace").decode(encoding), err=error)


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(*_: object) -> None:
    raise _Terminated


@contextmanager
def reporting_errors(interrupted: str = "interrupted; nothing was written") -> Iterator[None]:
    # SIGTERM unwinds like Ctrl-C, so that workers, here and on a cluster, and drafts of files are cleared away.
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, _terminate) if is_main else None
    show = warnings.showwarning

    def in_one_line(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, TableWarning):
            say(str(message))
        elif issubclass(category, FontWarning | FitWarning):
            say(f"warning: {message}", error=True)
        else:
            show(message, category, *where, **more)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", TableWarning)
            warnings.simplefilter("always", FitWarning)
            warnings.showwarning = in_one_line
            yield
    except (InputError, RunError) as error:
        say(f"error: {error}", error=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except BrokenPipeError:
        raise
    except (OSError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}", error=True)
        raise typer.Exit(1) from None
    except KeyboardInterrupt as stop:
        say(interrupted, error=True)
        raise typer.Exit(143 if isinstance(stop, _Terminated) else 130) from None
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
