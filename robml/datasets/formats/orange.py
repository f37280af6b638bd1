"""Orange's tab-separated format: names, then a line of types, then a line of roles."""

import re

from robml.datasets.formats.dialect import Dialect
from robml.datasets.formats.grid import Grid
from robml.datasets.formats.layout import check_widths
from robml.datasets.source import TextFile, check_cells
from robml.errors import InputError

_NUMERIC = ("c", "continuous", "numeric")
_TYPES = (*_NUMERIC, "d", "discrete", "categorical", "s", "string", "text", "t", "time")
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
    return known and len(roles) < len(head[0].split("\t")) + 2 and all(map(_ROLE.fullmatch, roles))


def read_orange(text: TextFile) -> Grid:
    check_cells(text.n_lines, next(text.lines())[1].count("\t") + 1)
    lines = list(Dialect(delimiter="\t").split(text.lines()))
    rows = [row for row in lines[3:] if any(row.cells)]
    if not rows:
        raise InputError("it has a header but no rows")
    names, types, roles = (row.cells for row in lines[:3])
    grid = Grid(rows, {"format": "Orange", "header": "lines 1 to 3"}, names)
    check_widths(rows, len(names), grid)
    nominal = {j for j, kind in enumerate(types[: len(names)]) if kind and kind not in _NUMERIC}
    for row in rows:
        row.cells[:] = ["" if cell in ("?", "~") else cell for cell in row.cells]
    flags = [set(role.split()) for role in roles[: len(names)]]
    labels = [j for j, found in enumerate(flags) if found & _LABEL]
    ignored = {j for j, found in enumerate(flags) if found & _IGNORED}
    grid.declared = {"nominal": nominal, "ignored": ignored | set(labels[1:]), "label": next(iter(labels), None)}
    return grid
