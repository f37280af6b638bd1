"""Stata, SAS and JSON Lines, which pandas reads."""

import io
import warnings
from pathlib import Path
from typing import Any

from robml.errors import InputError
from robml.formats.frames import from_pandas
from robml.formats.raw import RawTable
from robml.formats.source import check_size

# Version 8 of SAS's transport format lays out short names as version 5 does, which is the one that pandas reads.
_XPORT_RECORDS = {
    b"LIBV8   ": b"LIBRARY ",
    b"MEMBV8  ": b"MEMBER  ",
    b"DSCPTV8 ": b"DSCRPTR ",
    b"NAMSTV8 ": b"NAMESTR ",
    b"OBSV8   ": b"OBS     ",
}
_RECORD = b"HEADER RECORD*******"


def read_through_pandas(path: Path, kind: str) -> RawTable:
    check_size(path.stat().st_size)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            frame = _frame(path, kind)
    except MemoryError:
        raise
    except Exception as error:
        # The readers raise almost anything on a damaged file.
        raise InputError(f"it is not a readable {kind} file ({error}); save it as CSV") from None
    return from_pandas(frame.reset_index(drop=True), kind)


def _frame(path: Path, kind: str) -> Any:
    import pandas as pd

    if kind == "Stata":
        return pd.read_stata(path, compression=None)
    if kind == "SAS":
        return pd.read_sas(path, format="sas7bdat", compression=None)
    if kind == "SAS transport":
        frame = pd.read_sas(io.BytesIO(_as_version_5(path.read_bytes())), format="xport")
        return frame.replace(2.0**-260, 0.0)  # as which pandas reads IBM's zero
    return pd.read_json(
        path, lines=True, dtype=False, convert_dates=False, precise_float=True, compression=None, encoding="utf-8-sig"
    )


def _as_version_5(content: bytes) -> bytes:
    for new, old in _XPORT_RECORDS.items():
        content = content.replace(_RECORD + new, _RECORD + old, 1)
    # Version 8 counts the rows in this record, where version 5 has zeros.
    start = content.index(_RECORD + b"OBS     ") + 48
    return content[:start] + b"0" * 30 + b"  " + content[start + 32 :]
