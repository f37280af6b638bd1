"""Orange's tab-separated format: names, then a line of types, then a line of roles."""

import re
from dataclasses import replace

from robml.errors import InputError
from robml.formats.cells import is_number
from robml.formats.dialect import Dialect
from robml.formats.grid import Grid, Line
from robml.formats.layout import ORANGE_FLAGS, check_widths
from robml.formats.raw import Layout
from robml.formats.source import TextFile, check_cells

HEAD_ROWS = 20
_NUMERIC = ("c", "continuous", "numeric")
_STRING = ("s", "string", "text")
_TIME = ("t", "time")
_TYPES = (*_NUMERIC, *_STRING, *_TIME, "d", "discrete", "categorical")
_MISSING = ("?", "~", ".", "NA", "nan")
_LABEL = {"class", "c"}
_IGNORED = {"meta", "m", "ignore", "i", "weight", "w"}
_ROLE = re.compile("|".join([*_LABEL, *_IGNORED, r"\S+=\S*"]))


def is_orange(head: list[str]) -> bool:
    if len(head) < 3 or "\t" not in head[0]:
        return False
    types = [cell.strip() for cell in head[1].split("\t")][:200]
    # A discrete column may list its values in place of its type.
    known = all(kind in _TYPES or " " in kind or not kind for kind in types) and any(kind in _TYPES for kind in types)
    roles = head[2].split()[:200]
    known = known or ("class" in roles and "" in head[2].split("\t"))
    return known and len(roles) < len(head[0].split("\t")) + 2 and all(map(_ROLE.fullmatch, roles))


def read_orange(text: TextFile) -> Grid:
    check_cells(text.n_lines, next(text.lines())[1].count("\t") + 1)
    lines = list(Dialect(delimiter="\t").split(text.lines()))
    # The line of roles may be empty, or stand below an empty line.
    filled = next((place for place in range(2, len(lines)) if any(lines[place].cells)), 2)
    roles = filled if _are_roles(lines[filled]) else 2
    return _declared(Grid(lines[roles + 1 :], Layout(format="Orange")), lines[0], lines[1], lines[roles])


def _are_roles(row: Line) -> bool:
    return not all(row.cells) and all(map(_ROLE.fullmatch, " ".join(row.cells).split()))


def resaved_orange(grid: Grid) -> Grid | None:
    """The same three lines after a trip through a spreadsheet: with any delimiter, or below a title."""
    head = [row for row in grid.rows[:HEAD_ROWS] if any(row.cells)]
    for names, types, roles, first in zip(head, head[1:], head[2:], head[3:], strict=False):
        has_roles = _are_roles(roles)
        lists_values = has_roles and "class" in roles.cells
        if len(types.cells) != len(names.cells) or not (lists_values or set(types.cells) <= {*_TYPES, ""}):
            continue
        below = [cell for kind, cell in zip(types.cells, first.cells, strict=False) if kind in _NUMERIC]
        # A row of a table of letters, such as DNA, can look like types, but then no numbers follow.
        if any(map(is_number, below)) or lists_values:
            last = roles if has_roles else Line(types.number, [])
            rest = replace(grid, rows=[row for row in grid.rows if row.number > last.number])
            return _declared(rest, names, types, last)
    return None


def _declared(grid: Grid, names: Line, types: Line, roles: Line) -> Grid:
    grid.rows = [row for row in grid.rows if any(row.cells)]
    if not grid.rows:
        raise InputError("it has a header but no rows")
    grid.header = names.cells
    grid.layout = replace(grid.layout, format="Orange", header=f"lines {names.number} to {roles.number}")
    width = len(names.cells)
    check_widths(grid.rows, width, grid)
    nominal = {j for j, kind in enumerate(types.cells[:width]) if kind and kind not in _NUMERIC + _TIME}
    for row in grid.rows:
        row.cells[:] = ["" if cell in _MISSING else cell for cell in row.cells]
    flags = [set(role.split()) for role in roles.cells[:width]]
    labels = [j for j, found in enumerate(flags) if found & _LABEL]
    ignored = {j for j, found in enumerate(flags) if found & _IGNORED}
    ignored |= {j for j, kind in enumerate(types.cells[:width]) if kind in _STRING} - set(labels)
    grid.declared |= {"nominal": nominal, "ignored": ignored | set(labels[1:]), "label": next(iter(labels), None)}
    return grid


def with_orange_flags(grid: Grid) -> Grid:
    """Obey Orange's header of one line, in which `cD#kind` is a discrete class and `mS#name` a string to ignore."""
    header = grid.header or []
    flags = [found[0] if (found := ORANGE_FLAGS.match(name)) else "" for name in header]
    labels = [j for j, flag in enumerate(flags) if "c" in flag]
    if not labels and 2 * sum(map(bool, flags)) <= len(header):
        return grid
    grid.header = [name.removeprefix(flag) for name, flag in zip(header, flags, strict=True)]
    grid.declared |= {
        "nominal": {j for j, flag in enumerate(flags) if set(flag) & set("DS")},
        "ignored": {j for j, flag in enumerate(flags) if set(flag) & set("miS")} | set(labels[1:]),
        "label": next(iter(labels), None),
    }
    return grid
