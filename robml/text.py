"""Keeping a user's names as plain text, wherever they are shown."""

import re
from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Context

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Quotes in front count too, so that guarding can be undone exactly.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-][0-9]+(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]+)?")
_LATEX = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "²": r"\textsuperscript{2}",
}


def for_terminal(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return for_terminal(text).replace("\n", " ")


def for_spreadsheet(text: str) -> str:
    """A plain number, such as the class -1, is no formula."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_spreadsheet(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def for_figure(text: str) -> str:
    line = one_line(text)
    return (line if len(line) <= 50 else line[:49] + "…").replace("$", r"\$")


def for_markdown(text: str) -> str:
    line = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore between two letters is never emphasis.
    return re.sub(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])", lambda found: "\\" + found[0], line)


def for_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def plain_number(value: float, up: bool = False) -> str:
    """Three digits as people write them, such as 19,600 or 0.0000735. With `up`, it is rounded up."""
    if not 1e-9 < abs(value) < 1e15:
        return f"{value:.3g}"
    context = Context(prec=3, rounding=ROUND_CEILING if up else ROUND_HALF_EVEN)
    return f"{context.create_decimal(f'{value:.12g}').normalize():,f}"
