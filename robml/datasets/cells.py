"""What one cell's text means: a number, a missing value or a word."""

import re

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
SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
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
