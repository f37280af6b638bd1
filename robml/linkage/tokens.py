"""Each field, and each whole record, as TF-IDF vectors of three kinds of token."""

import re
import zlib
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from robml.datasets.kinds import KINDS
from robml.formats.raw import Text
from robml.linkage.records import Records
from robml.numerics import Array

GRAM_BITS = 22
_WORD = re.compile(r"\w+(?:[./'-]\w+)*")
_PUNCTUATION = re.compile(r"[\W_]+")


class Tokens(NamedTuple):
    """A TF-IDF vector of unit length for each distinct cell, and each record's cell. A blank has no tokens."""

    vectors: Any
    cell_of: Array


class Views(NamedTuple):
    words: Tokens
    grams: Tokens  # of three characters, without spaces or punctuation
    codes: Tokens  # the words that hold a digit, such as a model number


class Tokenized(NamedTuple):
    fields: dict[int, Views]  # by feature
    whole: Views
    word_keys: Array  # a hash of each word, by which a model knows it in another table


def tokenize(records: Records) -> Tokenized:
    texts = {}
    for j, feature in enumerate(records.features):
        if spell := KINDS[feature.kind].spelling(feature, records.words):
            values, cell_of = np.unique(records.cells[:, j], return_inverse=True)
            texts[j] = Text(
                ["" if np.isnan(value) else spell(value) for value in values.tolist()], cell_of.astype(np.int32)
            )
    vocabulary: dict[str, int] = {}
    words = {j: _word_counts(text.levels, vocabulary) for j, text in texts.items()}
    for counts in words.values():
        counts.resize(counts.shape[0], max(len(vocabulary), 1))
    has_digit = np.array([any(map(str.isdecimal, word)) for word in vocabulary] or [False], np.float32)
    views = (
        words,
        {j: _gram_counts(text.levels) for j, text in texts.items()},
        {j: _without_zeros(counts * has_digit) for j, counts in words.items()},
    )
    fields = {j: Views(*(_weighted(view[j], text.codes) for view in views)) for j, text in texts.items()}
    whole = Views(*(_weighted(_summed(view, texts, len(records)), np.arange(len(records))) for view in views))
    return Tokenized(fields, whole, np.array([zlib.crc32(word.encode(errors="replace")) for word in vocabulary] or [0]))


def _word_counts(cells: list[str], vocabulary: dict[str, int]) -> Any:
    """Punctuation within a word is dropped, so that `KX-TG9` and `kxtg9` are one word."""
    split = [[word if word.isalnum() else _PUNCTUATION.sub("", word) for word in _WORD.findall(cell)] for cell in cells]
    columns = [vocabulary.setdefault(word, len(vocabulary)) for words in split for word in words]
    return _counts(np.array(columns, np.int32), np.cumsum([0, *map(len, split)]), max(len(vocabulary), 1))


def _gram_counts(cells: list[str]) -> Any:
    padded = [f" {bare} " if (bare := _PUNCTUATION.sub("", cell)) else "" for cell in cells]
    letters = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    keys = (letters[:-2] << np.uint64(42)) | (letters[1:-1] << np.uint64(21)) | letters[2:]
    hashes = (keys * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - GRAM_BITS)
    lengths = np.array(list(map(len, padded)))
    ends = np.cumsum(lengths)[lengths > 0]
    is_gram = np.ones(len(letters), dtype=bool)
    is_gram[np.concatenate([ends - 1, ends - 2])] = False  # those would run into the next cell
    starts = np.append(0, np.cumsum(np.maximum(lengths - 2, 0)))
    return _counts(hashes[is_gram[:-2]].astype(np.int32), starts, 1 << GRAM_BITS)


def _counts(columns: Array, starts: Array, width: int) -> Any:
    counts = csr_array((np.ones(len(columns), np.float32), columns, starts.astype(np.int32)), (len(starts) - 1, width))
    counts.sum_duplicates()
    return counts


def _without_zeros(counts: Any) -> Any:
    counts = counts.tocsr()
    counts.eliminate_zeros()
    return counts


def _summed(view: dict[int, Any], texts: dict[int, Text], n_records: int) -> Any:
    """The counts of each record's fields together, so that a value in the wrong field is still found."""
    total = None
    for j, counts in view.items():
        total = counts[texts[j].codes] if total is None else total + counts[texts[j].codes]
    return csr_array((n_records, 1), dtype=np.float32) if total is None else total


def _weighted(counts: Any, cell_of: Array) -> Tokens:
    """(1 + ln tf)·ln(1 + n/df), at unit length."""
    counts.sort_indices()
    sizes = np.diff(counts.indptr)
    frequencies = np.zeros(counts.shape[1], np.float32)
    np.add.at(
        frequencies, counts.indices, np.repeat(np.bincount(cell_of, minlength=len(sizes)).astype(np.float32), sizes)
    )
    weights = np.log(counts.data) + 1
    weights *= np.log1p(len(cell_of) / np.maximum(frequencies, 1))[counts.indices]
    starts = counts.indptr[:-1][sizes > 0]
    if weights.size:
        weights /= np.repeat(np.sqrt(np.add.reduceat(weights**2, starts)), sizes[sizes > 0])
    indices, pointers = (values.astype(np.int32, copy=False) for values in (counts.indices, counts.indptr))
    return Tokens(csr_array((weights, indices, pointers), counts.shape), cell_of)
