"""The kinds of column. A new one is a file with a subclass of Kind, and a line here."""

from robml.datasets.kinds.base import Kind
from robml.datasets.kinds.category import Category
from robml.datasets.kinds.date import Date, Duration
from robml.datasets.kinds.free_text import FreeText
from robml.datasets.kinds.number import Number, Pattern

# A column of text is offered to each kind, the last one first. Category takes whatever is left.
KINDS: dict[str, type[Kind]] = {
    "category": Category,
    "pattern": Pattern,
    "text": FreeText,
    "number": Number,
    "duration": Duration,
    "date": Date,
}
