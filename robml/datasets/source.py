"""A file's bytes, unpacked and decoded, within the size limits."""

import codecs
import gzip
import io
import zlib
from pathlib import Path

from robml.errors import InputError

MAX_BYTES = 500_000_000
MAX_CELLS = 50_000_000
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_OTHER_FORMATS = {b"\xd0\xcf\x11\xe0": "an old .xls workbook", b"PAR1": "a Parquet file", b"%PDF": "a PDF"}


def check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(f"the table is larger than the limit of {MAX_BYTES // 10**6} MB, unpacked")


def check_cells(n_cells: int) -> None:
    if n_cells > MAX_CELLS:
        raise InputError(f"the table has more than the limit of {MAX_CELLS:,} cells")


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise InputError("it is not a file" if path.exists() else "no such file")
        check_size(path.stat().st_size)
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(content)) as packed:
                content = packed.read(MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip file is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    check_size(len(content))
    return content


def decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, with every line ending as \\n, and the encoding that gave it."""
    for start, kind in _OTHER_FORMATS.items():
        if content.startswith(start) and b"\0" in content:
            raise InputError(f"it is {kind}; save it as CSV or xlsx")
    problem = ""
    for name in [encoding] if encoding else _likely_encodings(content):
        try:
            text = content.decode(name)
        except LookupError:
            raise InputError(f"encoding {name!r} is unknown; try utf-8, utf-16 or latin-1") from None
        except UnicodeError as error:
            problem = str(error)
            continue
        if "\0" in text:
            raise InputError("it holds binary data, not a table of text; if it is text, set `encoding`")
        return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n"), name
    raise InputError(f"cannot decode it ({problem}); set `encoding`")


def _likely_encodings(content: bytes) -> list[str]:
    for mark, name in _MARKS:
        if content.startswith(mark):
            return [name]
    head = content[:4000]
    for half, name in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if half.count(0) > 0.6 * len(half):
            return [name]
    return ["utf-8", "cp1252", "latin-1"]
