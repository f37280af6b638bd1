"""The one route of `robml fit` and `robml.fit`, from rows or from tuples: read, split, train, assess."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from robml.datasets.links import LinkFile
from robml.errors import InputError
from robml.fitting.command import command_words
from robml.fitting.deciding import Wishes
from robml.fitting.from_rows import LabelledRows
from robml.fitting.from_tuples import LinkedItems
from robml.fitting.method import Method, refuse_unsavable
from robml.fitting.settings import FitSettings
from robml.fitting.split import Parts
from robml.fitting.train import Fit
from robml.formats.options import TableOptions
from robml.model.applying import Extent
from robml.model.assessment import Assessment
from robml.model.differences import kept_cells
from robml.model.model import Model
from robml.model.profile import REFERENCE_ROWS, Profile, Seen
from robml.notices import Code, FitWarning, Notice, Notices, TableWarning, announce
from robml.numerics.threads import single_threaded_blas
from robml.versions import versions

HOLDOUT = 0.2
NO_WISHES = Wishes()


class Examples(Protocol):
    """What a model is learnt from, as read and checked."""

    notices: Notices

    def split(self) -> Parts:
        """The training rows, and those that are held out."""

    def train(self, parts: Parts) -> Fit: ...

    def assess(self, parts: Parts, fit: Fit) -> Assessment: ...


def fit_model(
    table: TableOptions,
    method: Method,
    settings: FitSettings,
    holdout: Any,
    links: LinkFile | None = None,
    wishes: Wishes = NO_WISHES,
) -> Model:
    """Fit a model on a table's labels, or on the tuples of `links`. A `holdout` of None takes the settings' share."""
    if holdout is None:
        holdout = HOLDOUT if settings.splits.folds else settings.splits.test
    if isinstance(holdout, bool) or not isinstance(holdout, int | float) or not 0 <= holdout < 1:
        raise InputError(f"holdout must be at least 0 and below 1; got {holdout!r}")
    refuse_unsavable(method)
    examples: Examples
    if links is None:
        examples = LabelledRows(table, method, settings, holdout, wishes)
    else:
        examples = LinkedItems(table, links, method, holdout, wishes)
    announce(examples.notices.lines, TableWarning)
    parts = examples.split()
    fit = examples.train(parts)
    assessment = examples.assess(parts, fit)

    found = Notices(Notice(Code.LEARNER, {"text": text}) for text in fit.warnings)
    found += assessment.notices
    if not wishes.neighbors and fit.predictor.head.searched() is not None:
        found.add(Code.KEPT_ROWS)
    seen = set(np.unique(parts.train.y).tolist())
    found.add(Code.ABSENT_CLASS, items=[name for code, name in enumerate(parts.dataset.classes) if code not in seen])
    announce(found.warnings, FitWarning)
    assessment = replace(
        assessment,
        notices=Notices(examples.notices + found),
        versions=versions(),
        command=command_words(table, method, settings, holdout, links, wishes),
    )
    return _assembled(parts, fit, assessment)


def _assembled(parts: Parts, fit: Fit, assessment: Assessment) -> Model:
    dataset = parts.dataset
    assert fit.predictor.reference is not None
    rows = parts.split.train[: len(fit.predictor.reference.y)]
    # The column that tells the most rows apart names them.
    ids = max(dataset.ids.values(), key=lambda text: len(text.levels), default=None)
    return Model(
        schema=dataset.schema,
        encoder=parts.encoder,
        predictor=fit.predictor,
        extent=Extent.of(dataset.X, parts.split.train, dataset.schema),
        training_rows=dataset.file_rows(rows).copy(),
        training_ids=None if ids is None else ids.strings()[rows],
        training_cells=kept_cells(dataset.X, rows),
        assessment=assessment,
        profile=_profile(parts, fit) if assessment.unit == "rows" else None,
    )


def _profile(parts: Parts, fit: Fit) -> Profile:
    dataset = parts.dataset
    rng = np.random.default_rng(0)
    known = rng.permutation(len(parts.train.y))[:REFERENCE_ROWS]
    held = rng.permutation(len(parts.test.y))
    if dataset.info.groups is not None:
        held = rng.permutation(held[np.unique(dataset.info.groups[parts.split.test[held]], return_index=True)[1]])
    held = held[:REFERENCE_ROWS]
    with single_threaded_blas():
        return Profile.of(
            Seen(dataset.X[parts.split.train[known]], parts.train.X[known]),
            Seen(dataset.X[parts.split.test[held]], parts.test.X[held]),
            parts.encoder,
            parts.blocks,
            fit.predictor,
        )
