"""What a kind of column is given, and what it does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from robml.errors import InputError
from robml.formats.cells import SPREADSHEET_ERROR
from robml.formats.grid import missing_cells
from robml.formats.options import TableOptions
from robml.formats.raw import RawTable, Text
from robml.notices import Notices
from robml.numerics import Array


@dataclass(frozen=True, kw_only=True)
class Feature:
    """How one column is read, in the first table and in any later one."""

    name: str
    position: int
    kind: str = "number"  # its key in KINDS
    levels: list[str] | None = None  # of a category
    decimal: str = "."
    unit: str = ""  # a currency or percent sign that the whole column shares
    literal: bool = False  # the format declared its categories, so NA can be one


def blank_cells(options: TableOptions, literal: bool) -> frozenset[str]:
    """The spellings of a missing cell."""
    if literal:
        return frozenset(["", *map(str, options.missing)])
    return missing_cells(options)


@dataclass(kw_only=True)
class Column:
    """One column of a table that is being read."""

    table: RawTable
    position: int
    options: TableOptions
    literal: bool = False
    notices: Notices = field(default_factory=Notices)

    @property
    def name(self) -> str:
        return self.table.names[self.position]

    @cached_property
    def blanks(self) -> frozenset[str]:
        return blank_cells(self.options, self.literal)

    @cached_property
    def text(self) -> Text:
        """The cells. A spreadsheet's error among them is refused."""
        text = self.table.text(self.position)
        excused = missing_cells(self.options).union(self.options.not_missing)
        for level in text.levels:
            if level.startswith(("#", "Err:")) and SPREADSHEET_ERROR.fullmatch(level) and level not in excused:
                raise InputError(
                    f"in column {self.name!r}, {self.table.place(text.first_row(level))} has "
                    f"{level!r}, a spreadsheet's error; correct it, or list it under `missing`"
                )
        return text

    @cached_property
    def counts(self) -> dict[str, int]:
        """How often each cell occurs, without the missing ones."""
        counts = zip(self.text.levels, self.text.counts().tolist(), strict=True)
        return {cell: count for cell, count in counts if cell not in self.blanks}

    def feature(self, **facts: Any) -> Feature:
        return Feature(name=self.name, position=self.position, **facts)

    def place(self, cell: str) -> str:
        """The line or row on which a cell first stands."""
        return self.table.place(self.text.first_row(cell))

    def mapped(self, value_of: Callable[[str], float]) -> Array:
        """The value of each row's cell, or NaN where it is missing."""
        values = [np.nan if cell in self.blanks else value_of(cell) for cell in self.text.levels]
        return np.array(values, dtype=np.float64)[self.text.codes]


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A kind of column. The class reads cells as one number each; an instance encodes those as a block of outputs.

    An instance is fitted on the training rows, and its fields are stored in the model file.
    """

    reads_numbers: ClassVar[bool] = False  # whether a format may parse the cells itself, and lose their spelling
    is_ordered: ClassVar[bool] = False  # whether a value can lie far outside the training rows

    @classmethod
    def infer(cls, column: Column) -> Feature | None:
        """How to read a column of text, or None if it is not of this kind."""
        raise NotImplementedError

    @classmethod
    def read(cls, feature: Feature, column: Column) -> Array:
        """One number for each row, which depends on that row's cell alone; NaN where it is missing."""
        raise NotImplementedError

    @classmethod
    def fit(cls, feature: Feature, values: Array) -> "Kind | None":
        """The block for the training rows' values. None passes the value on, with gaps filled by the median."""
        return None

    @classmethod
    def width(cls, feature: Feature) -> int:
        """The most outputs that the block can have."""
        return 1

    @classmethod
    def describe(cls, feature: Feature) -> str:
        return feature.kind

    def names(self, feature: Feature) -> list[str]:
        """One name for each output."""
        raise NotImplementedError

    def encode(self, values: Array) -> Array:
        """The block of outputs, with one row for each value."""
        raise NotImplementedError

    def count_unseen(self, values: Array) -> int:
        """How many of the values no output stands for."""
        return 0
