"""Hashes of plain values, and seeds made from them, so that the order of work never changes a result."""

import hashlib
import json
from typing import Any

import numpy as np

from robml.errors import InputError


def plain(value: Any) -> Any:
    """What JSON stores for values that it does not know."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise InputError(f"a config can hold only numbers, text, lists and mappings; got a {type(value).__name__}")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()


def seed_for(*parts: Any) -> int:
    return int(digest(*parts)[:16], 16)


def rng_for(*parts: Any) -> np.random.Generator:
    return np.random.default_rng(seed_for(*parts))
