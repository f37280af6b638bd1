"""Rows that are exact copies of others."""

import numpy as np

from robml.numerics import Array


def row_hashes(X: Array) -> Array:
    """For each row, a number that only its copies share, but for a chance collision of 64 bits."""
    odd = np.random.default_rng(0).integers(1, 2**63, X.shape[1], dtype=np.uint64) * np.uint64(2) + np.uint64(1)
    hashes = np.empty(len(X), dtype=np.uint64)
    step = max(1, (1 << 16) // X.shape[1])
    for start in range(0, len(X), step):
        block = np.add(X[start : start + step], 0.0, dtype=np.float64)  # −0 becomes 0
        block[np.isnan(block)] = np.nan
        bits = block.view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= odd
        bits ^= bits >> np.uint64(29)
        hashes[start : start + step] = bits.sum(axis=1)
    return hashes


def n_distinct(values: Array) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def reuses(held: Array, train: Array) -> bool:
    """Whether clearly more held rows are copies of training rows than the table's own duplicates explain."""
    hashes = row_hashes(train)
    counts = np.unique(hashes, return_counts=True)[1]
    expected = counts[counts > 1].sum() / len(train)
    copies = np.isin(row_hashes(held), hashes).sum()
    return bool(copies == len(held) and expected < 0.5) or copies > (0.05 + 1.5 * expected) * len(held) + 3
