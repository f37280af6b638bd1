"""Metric learning that generalises: learners, certificates and an experiment runner."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Resolved on first use, so that `robml --help` does not wait for scikit-learn and numba.
_EXPORTS = {
    "LMNN": "robml.learners.lmnn",
    "ITML": "robml.learners.itml",
    "PairMetric": "robml.learners.pair",
    "TripletMetric": "robml.learners.triplet",
    "ClippedMetric": "robml.learners.clipped",
    "NetMetric": "robml.learners.net",
    "SparseMetric": "robml.learners.sparse",
    "Euclidean": "robml.learners.euclidean",
    "PrototypeClassifier": "robml.learners.prototypes",
    "InputError": "robml.errors",
    "certify": "robml.certificate.table",
    "run": "robml.api",
}
__all__ = ["__version__", "bounds", *_EXPORTS]


def __getattr__(name: str) -> Any:
    if name == "bounds":
        return import_module("robml.bounds")
    if name in _EXPORTS:
        return getattr(import_module(_EXPORTS[name]), name)
    raise AttributeError(f"module 'robml' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
