"""Which members of the default model a table gets, from its shape alone."""

from typing import NamedTuple

import numpy as np

from robml.learners.auto import is_embedding
from robml.learners.core.training import LONG_ROWS, Training
from robml.learners.default.members import MEMBERS

MAX_CLASSES = 100  # the logistic solve takes time and memory for each class
MAX_ENCODED_COLUMNS = 20_000  # each has a weight in the evidence, and a feature in the solve
MAX_TREE_CLASSES = 10  # each class has trees of its own
MAX_TREE_COLUMNS = 2000  # each is searched for every split
SHORT_ROWS = 1000  # up to here a full metric costs no more than a trial of it would


class Shape(NamedTuple):
    n_rows: int
    n_columns: int  # a category, a text or a vector counts once
    n_encoded: int
    n_classes: int  # 0 for a numeric target
    is_sparse: bool = False
    is_embedding: bool = False
    has_weights: bool = False

    @classmethod
    def of(cls, training: Training) -> "Shape":
        n_rows, n_encoded = training.X.shape
        return cls(
            n_rows=n_rows,
            n_columns=n_encoded if training.blocks is None else len(np.unique(training.blocks.ids)),
            n_encoded=n_encoded,
            n_classes=training.n_classes,
            is_sparse=not isinstance(training.X, np.ndarray),
            is_embedding=training.n_classes > 0 and is_embedding(training.X),
            has_weights=training.info.with_unit_weights().weights is not None,
        )


class ModelPlan(NamedTuple):
    members: tuple[str, ...]  # keys of MEMBERS
    reason: str
    on_trial: tuple[str, ...] = ()  # members that join if a trial on a few rows shows that they help

    def describe(self) -> str:
        text = " and ".join(MEMBERS[name].title for name in self.members)
        for name in self.on_trial:
            text += f", and {MEMBERS[name].title} if a trial shows a gain"
        return f"{text}, as {self.reason}"


def plan(shape: Shape) -> ModelPlan:
    """The members for a table of this shape."""
    if reason := _why_no_gaussian_process(shape):
        return ModelPlan(("fallback",), reason)
    if shape.n_rows <= SHORT_ROWS:
        return ModelPlan(("gaussian_process", "full_metric"), f"there are at most {SHORT_ROWS:,} rows")
    if shape.n_rows > LONG_ROWS and shape.n_classes <= MAX_TREE_CLASSES and shape.n_encoded <= MAX_TREE_COLUMNS:
        return ModelPlan(("gaussian_process", "trees"), f"there are over {LONG_ROWS:,} rows", on_trial=("full_metric",))
    return ModelPlan(("gaussian_process",), f"there are over {SHORT_ROWS:,} rows", on_trial=("full_metric",))


def _why_no_gaussian_process(shape: Shape) -> str:
    if shape.is_sparse:
        return "the rows are sparse"
    if shape.n_classes > MAX_CLASSES:
        return f"there are over {MAX_CLASSES} classes"
    if shape.n_encoded > MAX_ENCODED_COLUMNS:
        return f"there are over {MAX_ENCODED_COLUMNS:,} columns"
    # It can take the last two kinds, only less well. The fallback's metric, unlike it, cannot heed weights.
    if shape.has_weights:
        return ""
    if shape.is_embedding:
        return "the rows are embeddings"
    if shape.n_columns > shape.n_rows:
        return "the columns outnumber the rows"
    return ""
