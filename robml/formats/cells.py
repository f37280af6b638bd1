"""What one cell's text means: a number, a missing value or a word."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL"])
# Among words these can be a category's name.
MISSING_AMONG_NUMBERS = frozenset(["-", "--", ".", "na", "None", "none", "\\N"])

_GROUPS = " \u00a0\u202f'"
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPS}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
        r"|[+-]?(?i:inf|infinity)",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {mark: str.maketrans({mark: ".", **dict.fromkeys(other + _GROUPS)}) for mark, other in (".,", ",.")}
_ACCOUNTING = re.compile(r"^(?:\((.+)\)|(.+)-)$")  # (1.5) and 1.5- are negative
# What a spreadsheet shows for a formula that failed, or for a cell too narrow for its number.
SPREADSHEET_ERROR = re.compile(
    r"#(?:N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|FIELD!|BLOCKED!|CONNECT!|BUSY!|UNKNOWN!|ERROR!"
    r"|GETTING_DATA|WERT!|BEZUG!|ZAHL!|VALEUR!|NOM\?|¡[A-Z/0]+!|#{3,})|Err:5\d\d"
)
# 1.234 and 1,234 are a fraction or a whole number, depending on who wrote them.
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
UNIT = re.compile(r"[$€£¥%]")


def number(cell: str, decimal: str) -> float | None:
    """The cell's value with this decimal mark, allowing grouped thousands; None if it is not a number."""
    cell = cell.replace("\u2212", "-")
    if cell.endswith((")", "-")):
        cell = _ACCOUNTING.sub(r"-\1\2", cell)
    return float(cell.translate(_PLAIN[decimal])) if _NUMBERS[decimal].fullmatch(cell) else None


def is_number(cell: str) -> bool:
    cell = UNIT.sub("", cell).strip()
    return number(cell, ".") is not None or number(cell, ",") is not None


def is_word(cell: str) -> bool:
    return cell not in MISSING and cell not in MISSING_AMONG_NUMBERS and not is_number(cell)


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark under which more of the cells are numbers."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    lead = sum((number(cell, ".") is not None) - (number(cell, ",") is not None) for cell in marked)
    if lead == 0:
        return None
    return "." if lead > 0 else ","


def spelling(value: float) -> str:
    """A number as a cell; NaN is the empty one."""
    if math.isnan(value):
        return ""
    return str(int(value)) if abs(value) < 1e16 and value == int(value) else str(value)


def same_name(cell: str) -> str:
    """One key for the spellings of a class, group or category: 7, +7 and 7.0 share it, but 07 and 7.10 do not."""
    whole = re.fullmatch(r"\+?(-?\d+)(?:,0{1,2}|\.0*)?(?:e\+00)?", cell, re.ASCII)
    return whole[1] if whole else unicodedata.normalize("NFC", cell)
