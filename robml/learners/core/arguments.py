"""Checks of constructor arguments. Each message names the argument and what is allowed."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from robml.errors import brief


def _refuse(name: str, allowed: str, value: object) -> ValueError:
    return ValueError(f"{name} must be {allowed}; got {brief(value)}")


def check_choice(name: str, value: Any, *choices: str | None) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise _refuse(name, "one of " + ", ".join(map(repr, choices)), value)


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise _refuse(name, "True or False", value)


def check_count(name: str, value: Any, low: int = 1, high: int | None = None) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or int(value) < low or (high is not None and int(value) > high):
        raise _refuse(name, f"a whole number from {low} " + ("up" if high is None else f"to {high}"), value)


def check_number(name: str, value: Any, low: float = 0.0, strict: bool = False, finite: bool = True) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (number > low if strict else number >= low) or (finite and math.isinf(number)):
        kind = "a finite number" if finite else "a number"
        raise _refuse(name, f"{kind} {'above' if strict else 'of at least'} {low:g}", value)


def check_seed(value: Any) -> None:
    if value is not None and not isinstance(value, np.random.RandomState | np.random.Generator):
        check_count("random_state", value, 0)


def check_unused(reason: str, **arguments: object) -> None:
    """Refuse arguments that would otherwise be ignored."""
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name}={brief(value)} has no meaning {reason}; leave it as None")


def check_frobenius(regularizer: Any, strength: Any, *others: str) -> None:
    """The squared Frobenius penalty of Verma & Branson's Eq. 4, or none."""
    check_choice("regularizer", regularizer, "frobenius", *others, None)
    check_number("strength", strength)
    if regularizer != "frobenius" and strength > 0:
        raise ValueError(f"strength={strength} needs regularizer='frobenius'; got {regularizer!r}")


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    return np.random.default_rng(random_state)
