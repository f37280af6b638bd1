"""The errors that reach a user as one message, and helpers to word them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave cannot be used. The command line exits with status 2.

    Examples
    --------
    >>> import robml
    >>> robml.read_table("absent.csv")
    Traceback (most recent call last):
    robml.errors.InputError: absent.csv: no such file
    """


class RunError(RuntimeError):
    """A run stopped early; finished trials are kept. The command line exits with status 1."""


class FontWarning(UserWarning):
    """A name has letters that no installed font can draw."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else all of them."""
    names = list(choices)
    nearest = get_close_matches(str(word)[:100], names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {listed(names, 20)}"


def listed(items: Iterable[object], most: int = 8) -> str:
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def brief(value: object, most: int = 60) -> str:
    text = repr(value)
    return text if len(text) <= most else text[: most - 3] + "..."


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put the file's name in front of an error's message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
