"""metric-learn, made to work on current scikit-learn, wherever and whenever it is first imported.

Its version 0.7.0 passes `force_all_finite`, which scikit-learn has renamed, and imports `stable_cumsum`, which
scikit-learn has dropped. Both are supplied where metric-learn looks them up, so scikit-learn stays as it is.
"""

import importlib.machinery
import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np


def _translated(check: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(check)
    def call(*args: Any, **keywords: Any) -> Any:
        if "force_all_finite" in keywords:
            keywords["ensure_all_finite"] = keywords.pop("force_all_finite")
        return check(*args, **keywords)

    return call


def _stable_cumsum(values: Any, axis: int | None = None, **tolerances: float) -> Any:
    return np.cumsum(values, axis=axis, dtype=np.float64)


def _patch() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("metric_learn."):
            for function in {"check_array", "check_X_y"} & set(vars(module)):
                setattr(module, function, _translated(getattr(module, function)))
            if "stable_cumsum" in vars(module):
                vars(module)["stable_cumsum"] = _stable_cumsum


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from sklearn.utils import extmath

        is_lent = not hasattr(extmath, "stable_cumsum")
        if is_lent:
            extmath.stable_cumsum = _stable_cumsum
        try:
            super().exec_module(module)
        finally:
            if is_lent:
                del extmath.stable_cumsum
        _patch()


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "metric_learn" else None
        if spec is None or spec.origin is None:
            return None
        spec.loader = _Loader(name, spec.origin)
        return spec


def __getattr__(name: str) -> ModuleType:
    """`from robml.learners.peers import metric_learn` imports it; importing this module alone does not."""
    if name != "metric_learn":
        raise AttributeError(name)
    return importlib.import_module(name)


sys.meta_path.insert(0, _Finder())
_patch()
