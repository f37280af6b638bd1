"""Printing, and turning errors into one message and an exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from robml.errors import InputError, RunError
from robml.text import for_terminal


def say(*lines: str, error: bool = False) -> None:
    encoding = getattr(sys.stderr if error else sys.stdout, "encoding", None) or "utf-8"
    typer.echo(for_terminal("\n".join(lines)).encode(encoding, "replace").decode(encoding), err=error)


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, RunError) as error:
        say(f"error: {error}", error=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except BrokenPipeError:
        raise
    except (OSError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}", error=True)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        say("interrupted; finished trials are kept, and the same command goes on from there", error=True)
        raise typer.Exit(130) from None
