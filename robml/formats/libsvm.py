"""LIBSVM's sparse text: a label, then index:value pairs. An absent entry is 0."""

import io
import itertools
import re
from collections.abc import Iterator

import numpy as np

from robml.errors import InputError, brief
from robml.formats.raw import Layout, RawTable, Text
from robml.formats.source import NumberedLine, TextFile, check_fits

_ROW = re.compile(r"\s*(?:[^\s:,;]+|\d+(?:,\d+)+)(?:\s+qid:\d+)?(?:\s+\d+:[-+.\deE]+)*+\s*")


def _rows(text: TextFile) -> Iterator[NumberedLine]:
    bare = ((number, line.partition("#")[0]) for number, line in text.lines())
    return (row for row in bare if row[1].strip())


def is_libsvm(text: TextFile) -> bool:
    head = [line for _, line in itertools.islice(_rows(text), 5)]
    return any(":" in line for line in head) and all(map(_ROW.fullmatch, head))


def read_libsvm(text: TextFile) -> RawTable:
    from sklearn.datasets import load_svmlight_file

    numbers = []
    labels = []
    queries = []
    entries = io.BytesIO()
    for number, line in _rows(text):
        if not _ROW.fullmatch(line):
            raise InputError(f"line {number} is not a label followed by index:value pairs, as LIBSVM's format wants")
        label, *rest = line.split(maxsplit=1)
        if "," in label:
            raise InputError(f"line {number} has several labels, {brief(label)}, and robml predicts one; keep one")
        query = re.search(r"qid:(\d+)", line)
        queries.append(query[1] if query else "")
        numbers.append(number)
        labels.append(label)
        entries.write(" ".join(["0", *rest, "\n"]).encode())
    entries.seek(0)
    try:
        # Never guessed, so that an index means the same column in a later file.
        X = load_svmlight_file(entries, zero_based=True)[0]
    except (ValueError, OverflowError) as error:
        raise InputError(f"it is not valid LIBSVM: {error}") from None
    first = 0 if (X.indices == 0).any() else 1
    check_fits(X.shape[0], X.shape[1], floats_per_cell=2.5 + 50 / X.shape[0])  # a column's name takes room too
    table = RawTable(
        numbers=X[:, first:].toarray(),
        texts={0: Text.of(labels)},
        header=["label", *(f"f{j}" for j in range(first, X.shape[1]))],
        layout=Layout(format="LIBSVM"),
        lines=np.array(numbers),
        label=0,
        absent_is_zero=True,
    )
    return table.attached({"qid": Text.of(queries)} if any(queries) else {})
