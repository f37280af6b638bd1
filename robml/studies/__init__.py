"""Experiments that test the theory on synthetic distributions. A config picks one with its `study` key."""

from robml.studies.base import Study
from robml.studies.certified_error import CertifiedError
from robml.studies.coverage import Coverage
from robml.studies.every_row import EveryRow
from robml.studies.lower_bound import LowerBound
from robml.studies.peak import Peak
from robml.studies.rows_needed import RowsNeeded
from robml.studies.sample_size import MarginError, SampleSize
from robml.studies.weak_robustness import WeakRobustness

STUDIES: dict[str, type[Study]] = {
    "sample_size": SampleSize,
    "margin_error": MarginError,
    "lower_bound": LowerBound,
    "weak_robustness": WeakRobustness,
    "coverage": Coverage,
    "certified_error": CertifiedError,
    "rows_needed": RowsNeeded,
    "peak": Peak,
    "every_row": EveryRow,
}
