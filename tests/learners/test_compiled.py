import importlib
import os
import pkgutil
import subprocess
import sys

import pytest
from numba.core.dispatcher import Dispatcher

import robml
from robml.numerics.threads import map_in_order

FIT = """
import hashlib, numpy as np, robml
X, y = np.random.default_rng(0).normal(size=(105, 104)), np.arange(105) % 3
for learner in (robml.LMNN, robml.ITML):
    print(hashlib.sha256(learner().fit(X, y).components_.tobytes()).hexdigest())
"""


@pytest.mark.slow
def test_the_first_fit_after_installing_equals_later_ones(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiling, cached = (subprocess.check_output([sys.executable, "-c", FIT], env=environment) for _ in range(2))
    assert any(tmp_path.rglob("*.nbc"))
    assert compiling == cached


def test_kernels_call_only_inlined_functions_of_their_own_file():
    names = [found.name for found in pkgutil.walk_packages(robml.__path__, "robml.") if "__" not in found.name]
    calls = [
        (kernel, scope[name])
        for scope in (vars(importlib.import_module(module)) for module in names)
        for kernel in scope.values()
        if isinstance(kernel, Dispatcher)
        for name in kernel.py_func.__code__.co_names
        if isinstance(scope.get(name), Dispatcher)
    ]
    assert calls
    for kernel, part in calls:
        assert (part.targetoptions.get("inline"), part.__module__) == ("always", kernel.__module__), part


def test_blocks_may_nest_and_be_abandoned(monkeypatch):
    monkeypatch.setenv("ROBML_NUM_THREADS", "2")
    sums = map_in_order(lambda n: sum(map_in_order(abs, range(-n, 0))), range(2, 30))
    assert list(sums) == [n * (n + 1) // 2 for n in range(2, 30)]
    started = []
    results = map_in_order(started.append, range(100))
    next(results)
    results.close()
    assert len(started) <= 5
