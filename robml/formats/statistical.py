"""The files of Stata, SAS and SPSS, which pyreadstat reads."""

from pathlib import Path
from typing import Any

from robml.errors import InputError
from robml.formats.frames import from_pandas
from robml.formats.raw import RawTable
from robml.formats.source import check_size

READERS = {"Stata": "read_dta", "SAS": "read_sas7bdat", "SAS transport": "read_xport", "SPSS": "read_sav"}


def read_statistical(path: Path, kind: str, encoding: str | None) -> RawTable:
    import pyreadstat

    check_size(path.stat().st_size)
    read = getattr(pyreadstat, READERS[kind])
    try:
        try:
            frame, about = read(str(path), encoding=encoding)
        except UnicodeDecodeError:
            # A transport file does not state its encoding, and SAS's own default is Latin-1.
            frame, about = read(str(path), encoding=encoding or "latin1")
    except Exception as error:  # its errors share no base class, and not every version exports them
        raise InputError(f"it is not a readable {kind} file ({error}); set `encoding`, or save it as CSV") from None
    for name, labels in about.variable_value_labels.items():
        frame[name] = _labelled(frame[name], labels)
    return from_pandas(frame, kind)


def _labelled(column: Any, labels: dict[Any, str]) -> Any:
    """The column as categories if all its values have labels. A number with a few labelled values stays a number."""
    if not column.dropna().isin(list(labels)).all():
        return column
    return column.map(labels).astype("category")
