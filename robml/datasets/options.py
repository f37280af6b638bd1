"""The released import path of the keys that `Model.chunks` takes."""

from robml.formats.options import TableOptions as TableOptions
