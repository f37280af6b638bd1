"""Weka's ARFF. SciPy's reader refuses string attributes and names no line in its errors."""

import re

from robml.datasets.delimited import split_lines
from robml.datasets.grid import Grid
from robml.datasets.source import check_cells
from robml.errors import InputError

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'((?:[^'\\]|\\.)*)'|"([^"]*)"|([^\s{]+))\s*(\S.*)""", re.IGNORECASE)


def is_arff(text: str) -> bool:
    return all(re.search(rf"^[ \t]*@{word}\s", text[:1_000_000], re.I | re.M) for word in ("relation", "attribute"))


def read_arff(text: str) -> Grid:
    lines = list(enumerate(text.split("\n"), 1))
    names: list[str] = []
    nominal = set()
    for number, line in lines:
        line = line.strip()
        if line.lower().startswith("@data"):
            break
        if line.lower().startswith("@attribute"):
            found = _ATTRIBUTE.match(line)
            if found is None or found[4].lower().startswith("relational"):
                raise InputError(f"line {number} is not an attribute with a name and a plain type")
            if not found[4].lower().startswith(("numeric", "real", "integer")):
                nominal.add(len(names))
            names.append(found[1] or found[2] or found[3] or "")
    else:
        raise InputError("the ARFF file has no @data line")
    body = lines[number:]
    check_cells(len(body) * len(names))
    for number, line in body:
        if line.lstrip().startswith("{"):
            raise InputError(f"line {number} is in sparse ARFF, which is not supported; save the table dense")
    rows = "\n".join(line for _, line in body[:200] if not line.lstrip().startswith("%"))
    quote = "'" if rows.count("'") >= rows.count('"') else '"'
    records = list(split_lines(body, "," if "," in rows else " ", quote, ("%",), [], escape="\\"))
    return Grid(records, {"format": "ARFF", "header": "the attributes"}, names, nominal)
