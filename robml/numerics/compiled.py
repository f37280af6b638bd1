"""The decorators behind every compiled kernel."""

import contextlib
import pickle
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums let loops vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def compiled(function: Function) -> Function:
    """Compile on first call, with a disk cache where one can be written.

    A kernel may call only `inlined` functions of its own file, as numba's cache does not notice edits elsewhere.
    """
    try:
        kernel = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return cast(Function, numba.njit(**_OPTIONS)(function))
    if not hasattr(kernel, "_cache"):
        return function  # NUMBA_DISABLE_JIT is set
    cache = kernel._cache
    load = cache.load_overload
    save = cache.save_overload

    # A damaged cache or a full disk costs a compilation, and must not cost a fit.
    def load_if_possible(*arguments: Any) -> Any:
        try:
            return load(*arguments)
        except (EOFError, pickle.UnpicklingError):
            with contextlib.suppress(OSError):
                cache.flush()
            return None

    def save_if_possible(*arguments: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            save(*arguments)

    cache.load_overload = load_if_possible
    cache.save_overload = save_if_possible
    return cast(Function, kernel)


def inlined(function: Function) -> Function:
    """A part of a kernel.

    Compiled apart, it would exist twice, with its sums in different orders: a process that compiles the kernel
    calls one copy, and a process that loads it from the cache calls the other.
    """
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))
