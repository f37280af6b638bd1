"""The records of one table or of two, with their ids, as the one reader reads them."""

import contextlib
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robml.datasets.columns import ColumnReader, vector_widths
from robml.datasets.dataset import Dataset
from robml.datasets.kinds.base import ID_NAME, Feature, Words
from robml.datasets.kinds.free_text import SHORT_OUTPUTS
from robml.datasets.links import id_column, row_numbers
from robml.datasets.reading import to_dataset
from robml.datasets.schema import TableSchema
from robml.errors import InputError, listed, naming
from robml.formats import read_raw
from robml.formats.cells import matched_names
from robml.formats.options import TableOptions
from robml.formats.raw import RawTable, Request, Text
from robml.notices import Code, Notice, Notices
from robml.numerics import Array


@dataclass(frozen=True, kw_only=True)
class Records:
    """The rows of the first table, and then those of the second, if there is one."""

    features: list[Feature]
    cells: Array  # as each feature's kind reads them
    words: Words
    ids: list[Text]  # for each table

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def sides(self) -> tuple[Array, Array]:
        """The rows that may stand first in a pair, and those that may stand second."""
        rows = np.arange(len(self))
        if len(self.ids) == 1:
            return rows, rows
        return rows[: len(self.ids[0].codes)], rows[len(self.ids[0].codes) :]

    @cached_property
    def names(self) -> Array:
        """Each row's id."""
        return np.concatenate([ids.strings() for ids in self.ids])


def read_items(tables: list[TableOptions], links: RawTable | None = None, size: int = 2) -> tuple[RawTable, list[Text]]:
    """One table that holds the rows of all, under the columns that they share; and each one's ids.

    The column of ids is the one that `label` names, or that holds the ids of `links`, or else that looks like one. It
    comes back as the table's `label`. Without one, the ids are row numbers from 0.
    """
    raws = []
    ids = []
    for side, options in enumerate(tables):
        with naming(options.path):
            spelt: list[int | str] = [0, *options.categorical, *options.text, *options.dates]
            spelt += [key for key in (options.label, options.group) if key is not None]
            raw = read_raw(Request(options=options, as_text=spelt, least_width=1))
            if options.label is not None:
                position: int | None = raw.position("label", options.label)
            elif links is not None:
                position = id_column(raw, links, size, slice(2) if len(tables) == 1 else slice(side, side + 1))
            else:
                position = _likely_ids(raw)
            ids.append(_ids_at(raw, position))
        raws.append(replace(raw, label=position))
    return raws[0] if len(raws) == 1 else _stacked(raws[0], raws[1], ids), ids


def _likely_ids(table: RawTable) -> int | None:
    """The first column whose cells all differ, if it is named like an id; or the very first, if its cells are codes."""
    for j, name in enumerate(table.names):
        if j == 0 or j in table.ignored or ID_NAME.fullmatch(name):
            text = table.text(j)
            are_codes = all(re.fullmatch(r"[\w:/-]*\d[\w:/-]*", cell) for cell in text.levels[:200])
            if len(text.levels) == len(table) and (are_codes or ID_NAME.fullmatch(name)):
                return j
    return None


def _ids_at(table: RawTable, position: int | None) -> Text:
    if position is None:
        return row_numbers(len(table))
    text = table.text(position)
    if len(text.levels) < len(table):
        raise InputError(f"the items' id {listed(np.array(text.levels)[text.counts() > 1])} names several rows")
    return text


def _stacked(first: RawTable, second: RawTable, ids: list[Text]) -> RawTable:
    theirs = matched_names(second.names, first.names)
    fields = [
        {name: j for j, name in enumerate(names) if j != table.label}
        for table, names in ((first, first.names), (second, theirs))
    ]
    shared = [name for name in fields[0] if name in fields[1]]
    if not shared:
        raise InputError(
            f"the two tables share no column: one has {listed(map(repr, fields[0]))}, and the other "
            f"{listed(map(repr, fields[1]))}; give the same field the same name in both"
        )
    columns = {name: [first.text(fields[0][name]), second.text(fields[1][name])] for name in shared}
    if first.label is not None:
        columns = {first.names[first.label]: ids} | columns
    notes = first.notes + second.notes
    if alone := [name for own in fields for name in own if name not in shared]:
        notes.append(f"{listed(map(repr, alone))} is left out, as only one of the tables has it")
    return RawTable(
        numbers=np.empty((len(first) + len(second), 0)),
        texts={
            j: Text.of(np.concatenate([text.strings() for text in both])) for j, both in enumerate(columns.values())
        },
        header=list(columns),
        layout=first.layout,
        notes=notes,
        label=None if first.label is None else 0,
    )


def item_dataset(table: RawTable, options: TableOptions, as_records: bool) -> Dataset:
    """The items' features. Among records, any field that is not numbers or dates is text, codes too."""
    name = None if table.label is None else table.names[table.label]
    options = options.model_copy(update={"label": name})
    with naming(options.path):
        if as_records:
            taken = table.positions("dates", [*options.dates, *options.categorical]) | set(vector_widths(table))
            reader = ColumnReader(table, options)
            text = [j for j in table.texts if j not in taken and j != table.label and not _is_measured(reader, j)]
            options = options.model_copy(update={"text": [*options.text, *(table.names[j] for j in text)]})
        dataset = to_dataset(table, options, labelled=False, of_items=True)
    features = dataset.schema.features
    if as_records:
        # Their encoding serves only `distance`, for which hashed n-grams will do.
        features = [replace(f, is_hashed=True, n_outputs=SHORT_OUTPUTS) if f.kind == "text" else f for f in features]
    notices = Notices(notice for notice in dataset.notices if not as_records or notice.code not in _BESIDE_THE_POINT)
    return replace(dataset, schema=replace(dataset.schema, features=features, item_id=name), notices=notices)


# A blank is not filled in, and a code is welcome.
_BESIDE_THE_POINT = (Code.FILLED, Code.MAYBE_ID, Code.FAR_VALUE, Code.MOSTLY_EMPTY, Code.ORDERING_DATE)


def _is_measured(reader: ColumnReader, position: int) -> bool:
    """Whether a field holds numbers or dates, with no doubt about how to read them."""
    with contextlib.suppress(InputError):
        return reader.infer(position, of_items=True)[0].kind not in ("text", "category")
    return False


def records_of(dataset: Dataset, ids: list[Text]) -> Records:
    return Records(features=dataset.schema.features, cells=dataset.X, words=dataset.words, ids=ids)


def read_later_records(tables: list[TableOptions], schema: TableSchema, notices: Notices) -> Records:
    """The records of one table or two, read as a model's own were."""
    found = []
    ids = []
    for options in tables:
        with naming(options.path):
            raw = read_raw(schema.request(options, also_text=[0]))
            found.append(schema.read_features(raw, options))
            position = None
            if schema.item_id is not None:
                position = schema.locate(raw, [f for f in schema.ids if f.name == schema.item_id])[0]
            ids.append(_ids_at(raw, _likely_ids(raw) if position is None and schema.item_id else position))
        notices.extend(Notice(Code.LAYOUT, {"text": note}) for note in raw.notes)
        notices.add(Code.LACKING_COLUMN, items=sorted(found[-1].lacking))
        notices.add(Code.STRAY_CELLS, items=[strays.item(name) for name, strays in found[-1].strays.items()])
    words = {key: text for later in found for key, text in later.words.items()}
    return Records(features=schema.features, cells=np.vstack([later.cells for later in found]), words=words, ids=ids)
