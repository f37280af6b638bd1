"""Vectors that a text file holds as cells such as `[0.1, 0.2]`."""

from dataclasses import replace

import numpy as np

from robml.errors import InputError, brief
from robml.formats.cells import MISSING
from robml.formats.raw import RawTable


def vector_widths(table: RawTable) -> dict[int, int]:
    """For each column of text that holds vectors, their length."""
    firsts = {j: next((cell for cell in text.levels if cell not in MISSING), "") for j, text in table.texts.items()}
    widths = {j: len(vector) for j, cell in firsts.items() if len(vector := _vector(cell)) > 1}
    return {
        j: width
        for j, width in widths.items()
        if all(cell in MISSING or len(_vector(cell)) == width for cell in table.texts[j].levels)
    }


def _vector(cell: str) -> list[float]:
    if not (cell.startswith("[") and cell.endswith("]")):
        return []
    try:
        return list(map(float, cell[1:-1].replace(",", " ").split()))
    except ValueError:
        return []


def with_components(table: RawTable, widths: dict[int, int]) -> RawTable:
    """The table with a column of numbers for each component, behind its own columns, which keep their positions."""
    for position, width in widths.items():
        name = table.names[position]
        text = table.text(position)
        vectors = [[np.nan] * width if cell in MISSING else _vector(cell) for cell in text.levels]
        for cell, vector in zip(text.levels, vectors, strict=True):
            if len(vector) != width:
                place = table.place(text.first_row(cell))
                raise InputError(f"column {name!r} holds vectors of {width} numbers, but {place} has {brief(cell)}")
        table = replace(
            table,
            numbers=np.hstack([table.numbers, np.array(vectors)[text.codes]]),
            header=[*(table.header or [""] * table.width), *(f"{name}_{j}" for j in range(width))],
            n_attached=table.n_attached + width,
            vectors=table.vectors | dict.fromkeys(range(table.width, table.width + width), name),
            spread=table.spread | {position},
        )
    return table
