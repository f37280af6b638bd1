"""The one way in which robml writes a CSV file: UTF-8, with users' text guarded from spreadsheets."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robml.text import for_spreadsheet


@contextmanager
def csv_writer(path: Path, header: Iterable[str]) -> Iterator[Callable[[Iterable[Iterable[Any]]], None]]:
    """Write the header, and yield a function that writes rows. Their text must be guarded already."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(for_spreadsheet, header))
        yield writer.writerows
