"""Weka's ARFF, dense and sparse, and KEEL's dialect of it, which adds ranges, @inputs and @outputs.

SciPy's reader refuses string attributes and sparse rows, and names no line in its errors.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from robml.errors import InputError, brief, suggest
from robml.formats.cells import matched_names
from robml.formats.grid import Grid, Line
from robml.formats.raw import Layout
from robml.formats.source import NumberedLine, TextFile, check_cells

_QUOTED = r"'(?:[^'\\]|\\.)*+'" + r'|"(?:[^"\\]|\\.)*+"'
_ATTRIBUTE = re.compile(rf"@attribute\s*({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_TOKEN = re.compile(rf"""{_QUOTED}|[,{{}}]|%.*|[^\s,{{}}%'"][^\s,{{}}%]*|\S""")
_SPECIAL = re.compile(r"""['"%{]""")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}
_UNKNOWN = ("?", "<null>")


class _Attribute(NamedTuple):
    name: str
    is_numeric: bool
    values: list[str] | None  # of a nominal one


def is_arff(text: TextFile) -> bool:
    size = 0
    for _, line in text.lines():
        if re.match(r"\s*@attribute\s+\S+\s*\S", line[:500], re.IGNORECASE):
            return True
        size += 0 if line.startswith("%") else len(line) + 1
        if size > 20_000:
            break
    return False


def _unquoted(token: str) -> str:
    if token[:1] not in ("'", '"'):
        return token
    if len(token) < 2:
        raise ValueError("has a quote that is not closed")
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _tokens(line: str) -> list[str]:
    return [token for token in _TOKEN.findall(line) if not token.startswith("%")]


def _fields(tokens: list[str]) -> list[list[str]]:
    fields: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            fields.append([])
        else:
            fields[-1].append(token)
    return fields


def _value(tokens: list[str]) -> str:
    """Only a bare ? is missing. Weka wants quotes around spaces, but files in the wild omit them."""
    joined = " ".join(map(_unquoted, tokens))
    return "" if tokens and tokens[0] in _UNKNOWN else joined


def _attribute(line: str) -> _Attribute:
    found = _ATTRIBUTE.match(line)
    if found is None or found[2].lower().startswith("relational"):
        raise ValueError("is not an attribute with a name and a plain type")
    values = None
    if found[2].startswith("{"):
        tokens = list(itertools.takewhile(lambda token: token != "}", _tokens(found[2])[1:]))
        fields = _fields(tokens) if "," in tokens else [[token] for token in tokens]
        values = [" ".join(map(_unquoted, field)) for field in fields]
    return _Attribute(_unquoted(found[1]), found[2].lower().startswith(("numeric", "real", "integer")), values)


def _read_header(lines: Iterator[NumberedLine]) -> tuple[list[_Attribute], dict[str, list[str]]]:
    attributes: list[_Attribute] = []
    roles: dict[str, list[str]] = {}
    for number, line in lines:
        line = line.strip()
        if line.lower().startswith("@data"):
            if len(attributes) < 2:
                raise InputError("it declares fewer than two attributes, and a label and a feature are needed")
            return attributes, roles
        if line.lower().startswith("@attribute"):
            while "{" in line and "}" not in line and (more := next(lines, None)):
                line += " " + more[1]
            try:
                attributes.append(_attribute(line))
            except ValueError as error:
                raise InputError(f"line {number} {error}") from None
        elif role := re.match(r"@(input|output)s?\s+(.*)", line, re.IGNORECASE):
            roles[role[1].lower()] = [_value(field) for field in _fields(_tokens(role[2]))]
    raise InputError("the ARFF file has no @data line")


def _cells(line: str, absent: list[str]) -> tuple[list[str], bool]:
    """A row's cells, and whether it carries a weight."""
    if "," in line and not _SPECIAL.search(line):
        return ["" if cell in _UNKNOWN else cell for cell in map(str.strip, line.split(","))], False
    tokens = _tokens(line)
    weighted = len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}"
    if weighted:
        del tokens[-4 if tokens[-4] == "," else -3 :]
    if tokens[:1] != ["{"]:
        return list(map(_value, _fields(tokens) if "," in tokens else [[token] for token in tokens])), weighted
    if tokens[-1] != "}":
        raise ValueError("starts a sparse row, but does not close it")
    cells = list(absent)
    for field in filter(None, _fields(tokens[1:-1])):
        if len(field) < 2 or not re.fullmatch("[0-9]{1,9}", field[0]) or int(field[0]) >= len(cells):
            raise ValueError(f"has {brief(' '.join(field))}, not a position below {len(cells)} and a value")
        cells[int(field[0])] = _value(field[1:])
    return cells, weighted


def read_arff(text: TextFile) -> Grid:
    lines = text.lines()
    attributes, roles = _read_header(lines)
    names = [attribute.name for attribute in attributes]
    check_cells(text.n_lines - len(names), len(names))
    # A sparse row leaves out zeros, and a nominal attribute's zero is its first value.
    absent = ["0" if numeric else (values or [""])[0] for _, numeric, values in attributes]
    allowed = {j: {"", *values} for j, (_, _, values) in enumerate(attributes) if values}
    grid = Grid([], Layout(format="KEEL" if roles else "ARFF", header="the attributes"), names)
    n_weighted = 0
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("%"):
            continue
        try:
            cells, weighted = _cells(line, absent)
        except ValueError as error:
            raise InputError(f"line {number} {error}") from None
        if len(cells) == len(names) + 1 and not cells[-1]:
            cells.pop()
        if len(cells) != len(names):
            raise InputError(f"line {number} has {len(cells)} fields, but {len(names)} are expected")
        for j, values in allowed.items():
            if cells[j] not in values:
                cells[j] = _declared(cells[j], attributes[j], number)
        grid.rows.append(Line(number, cells))
        n_weighted += weighted
    if not grid.rows:
        raise InputError("it has no rows")
    if n_weighted:
        grid.notes.append(f"{n_weighted} rows carry a weight, which is not used")
    grid.declared = {"nominal": {j for j, attribute in enumerate(attributes) if not attribute.is_numeric}}
    grid.declared["decimal"] = "."
    places = {role: _positions(role, listed_names, names) for role, listed_names in roles.items()}
    inputs = places.get("input")
    outputs = places.get("output") or [j for j in range(len(names)) if inputs and j not in inputs][-1:]
    if outputs:
        grid.declared["label"] = outputs[0]
        unlisted = set(range(len(names))) - {*inputs, outputs[0]} if inputs else set()
        grid.declared["ignored"] = set(outputs[1:]) | unlisted
    return grid


def _positions(role: str, stated: list[str], names: list[str]) -> list[int]:
    stated = matched_names([name for name in stated if name], names)
    if unknown := [name for name in stated if name not in names]:
        raise InputError(f"@{role}s names {unknown[0]!r}, which is no attribute; {suggest(unknown[0], names)}")
    return [names.index(name) for name in stated]


def _declared(cell: str, attribute: _Attribute, number: int) -> str:
    """KEEL writes 1.0 for a declared 1."""
    values = attribute.values or []
    if cell.removesuffix(".0") in values:
        return cell.removesuffix(".0")
    raise InputError(
        f"line {number} has {brief(cell)}, which the attribute {attribute.name!r} does not declare; "
        + suggest(cell, values)
    )
