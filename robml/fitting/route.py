"""The one route of `robml fit` and `robml.fit`, from rows or from tuples: read, split, train, assess."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from robml.datasets.keys import table_options
from robml.datasets.kinds.category import UNSEEN, Category
from robml.datasets.links import LinkFile
from robml.errors import InputError
from robml.fitting.deciding import Wishes
from robml.fitting.from_records import LinkedRecords
from robml.fitting.from_rows import LabelledRows
from robml.fitting.from_tuples import LinkedItems, read_linked
from robml.fitting.method import Method, method_keys, refuse_unsavable
from robml.fitting.settings import FitSettings
from robml.fitting.split import Parts
from robml.fitting.train import Fit
from robml.fitting.without_label import UnlabelledRows
from robml.formats.options import TableOptions
from robml.model.applying import Extent
from robml.model.assessment import Assessment
from robml.model.model import Model
from robml.model.profile import REFERENCE_ROWS, Profile, Seen
from robml.model.reasons import kept_cells
from robml.notices import Code, FitWarning, Notice, Notices, TableWarning, announce
from robml.numerics.threads import single_threaded_blas, stated_threads
from robml.progress import printing_if
from robml.validation import validated
from robml.versions import versions


def command_words(
    table: TableOptions,
    method: Method,
    settings: FitSettings,
    holdout: float,
    links: LinkFile | None,
    wishes: Wishes,
    other: TableOptions | None,
    has_label: bool,
) -> list[str]:
    """The words of `robml fit`. Files go by their names alone, so that a model tells nothing of its owner's folders."""
    words = ["robml", "fit", _file_name(table, table.path)]
    if links is not None:
        words += [f"--{links.kind}", _file_name(links.options, links.options.path)]
    if not has_label:
        words.append("--no-label")
    if other is not None:
        words += ["--other", _file_name(other, other.path)]
    keys = table.model_dump(exclude_defaults=True, exclude={"path"})
    keys |= table.model_dump(exclude_unset=True, include={"task"})  # unstated, it depends on the labels
    keys |= {key: _file_name(table, keys[key]) for key in ("test", "labels") if key in keys}
    if isinstance(label := keys.get("label"), str) and not label.lstrip("-").isdecimal():
        words += ["--label", keys.pop("label")]
    stated = method.model_dump(exclude_defaults=True)
    if stated not in (method_keys("default"), method_keys("auto")):
        words += ["--method", method.algorithm if stated == method_keys(method.algorithm) else _as_yaml(stated)]
    if holdout != 0.2:
        words += ["--holdout", f"{holdout:g}"]
    keys |= settings.model_dump(exclude_defaults=True, include=set(FitSettings.model_fields))
    for name, value in wishes.stated.items():
        if name == "neighbors":
            keys[name] = value
        else:
            words += [f"--{name.replace('_', '-')}", str(value)]
    for key, value in keys.items():
        words += ["--set", f"{key}={_as_yaml(value)}"]
    return [*words, "--out", "model.robml"]


def _file_name(options: TableOptions, path: str) -> str:
    return f"{path.replace(' ', '_')}.csv" if path in options.frames else Path(path).name


def _as_yaml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda other: getattr(other, "tolist", other.__repr__)())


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
    other: TableOptions | None = None,
    has_label: bool = True,
) -> Model:
    """Fit a model on a table's labels, or on the tuples of `links`. A `holdout` of None takes the settings' share."""
    if holdout is None:
        holdout = HOLDOUT if settings.splits.folds else settings.splits.test
    if isinstance(holdout, bool) or not isinstance(holdout, int | float) or not 0 <= holdout < 1:
        raise InputError(f"holdout must be at least 0 and below 1; got {holdout!r}")
    refuse_unsavable(method)
    stated_threads()  # so that a bad value is not blamed on the method
    examples: Examples
    if links is None and other is not None:
        raise InputError("a second table is for --pairs")
    if not has_label and links is not None:
        raise InputError(f"a model is learnt from --{links.kind}, or has no label, but not both")
    if not has_label:
        examples = UnlabelledRows(table, method, settings, holdout, wishes)
    elif links is None:
        examples = LabelledRows(table, method, settings, holdout, wishes)
    else:
        linked = read_linked([table] if other is None else [table, other], links, method)
        examples = (
            LinkedRecords(linked, wishes)
            if linked.are_records
            else LinkedItems(linked, links.kind, method, holdout, wishes)
        )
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
        table_hash=parts.dataset.hash,
        versions=versions(),
        command=command_words(table, method, settings, holdout, links, wishes, other, has_label),
    )
    return _assembled(parts, fit, assessment)


def _assembled(parts: Parts, fit: Fit, assessment: Assessment) -> Model:
    dataset = parts.dataset
    assert fit.predictor.reference is not None
    rows = np.concatenate([parts.split.train, parts.split.test])[: len(fit.predictor.reference.y)]
    # The column that tells the most rows apart names them.
    name = max(dataset.ids, key=lambda name: len(dataset.ids[name].levels), default=None)
    ids = None if name is None else dataset.ids[name]
    return Model(
        schema=replace(dataset.schema, item_id=name) if assessment.unit == "rows" else dataset.schema,
        encoder=parts.encoder,
        predictor=fit.predictor,
        extent=Extent.of(dataset.X, parts.split.train, dataset.schema),
        training_rows=dataset.file_rows(rows).copy(),
        training_ids=None if ids is None else ids.strings()[rows],
        training_cells=kept_cells(dataset.X, rows),
        assessment=assessment,
        linker=fit.linker,
        profile=_profile(parts, fit) if assessment.unit == "rows" else None,
    )


def _profile(parts: Parts, fit: Fit) -> Profile:
    dataset = parts.dataset
    rng = np.random.default_rng(0)
    X = parts.train.X
    rows = parts.split.train
    is_held = np.zeros(len(rows), dtype=bool)
    held = parts.split.test
    held_X = parts.test.X
    if not len(held):
        # No row was held out, so some stand in: the sample that they are compared with leaves them out.
        is_held = np.isin(rows, replace(parts.draw, validation=0.0).splitter(dataset).split(0).test)
        held = rows[is_held]
        held_X = X[is_held]
    known = rng.permutation(np.flatnonzero(~is_held))[:REFERENCE_ROWS]
    places = rng.permutation(len(held))
    if dataset.info.groups is not None:
        places = rng.permutation(places[np.unique(dataset.info.groups[held[places]], return_index=True)[1]])
    places = places[:REFERENCE_ROWS]
    cells = dataset.X[held[places]]
    for j, block in parts.encoder.blocks.items():
        if isinstance(block, Category) and is_held.any():
            cells[~np.isin(cells[:, j], dataset.X[rows[~is_held], j]) & ~np.isnan(cells[:, j]), j] = UNSEEN
    with single_threaded_blas():
        return Profile.of(
            Seen(dataset.X[rows[known]], X[known], np.zeros((len(known), 2))),
            Seen.of(cells, held_X[places], dataset.words, parts.encoder, dataset.time_feature),
            parts.encoder,
            parts.blocks,
            fit.predictor,
            dataset.time_feature,
        )


def fit(
    table: Any,
    label: Any = None,
    method: Any = "default",
    holdout: float = 0.2,
    *,
    scores: Sequence[str] | None = None,
    seed: int = 0,
    verbose: bool = False,
    positive: Any = None,
    recall: float | None = None,
    precision: float | None = None,
    cost_ratio: float | None = None,
    pairs: Any = None,
    triplets: Any = None,
    other: Any = None,
    neighbors: bool = True,
    **table_keys: Any,
) -> Model:
    """Fit a model on a table, and score and certify it on rows that it never saw.

    Parameters
    ----------
    table : str, Path, DataFrame, ndarray, dict or list of dicts
        A file in any format that robml reads, the name of a shipped table, or a table in memory.
    label : str, int or False, optional
        The column to predict. The default is the last. With `pairs` or `triplets`, the column of ids. False gives a
        model with no label, for `neighbors`, `transform`, `novelty` and `check`.
    method : str, dict or estimator, default="default"
        One of robml's learners: by name, as a config's method, or as an estimator. "default" is the model of
        `MetricClassifier` and `MetricRegressor`, "evidence" is its Gaussian process alone, and the others are followed
        by 3-NN. Here "auto" also means "default".
    holdout : float, default=0.2
        The share of rows, or of groups, that is held out. With 0 the model sees every row, and its scores, sets
        and intervals are cross-validated estimates, with no certificate. Rows in time, and pairs of records with
        text, are always all fitted.
    scores : list of str, optional
        As in a config. The default is error, or R².
    seed : int, default=0
        The seed of the split and of the fit. Trying seeds until the certificate pleases voids it.
    verbose : bool, default=False
        Print each stage as it starts.
    positive : label, optional
        Of two classes, the one that a threshold is about. The default is the rarer.
    recall, precision : float, optional
        Choose the threshold on the held-out rows, so that this much is certified. `predict` then uses it.
    cost_ratio : float, optional
        Or set it from the cost of a miss over that of a false alarm.
    pairs, triplets : str, Path, DataFrame or ndarray, optional
        Learn from tuples of the table's ids: two ids and same or different; or an anchor, a nearer and a farther id.
    other : str, Path, DataFrame or ndarray, optional
        With `pairs`, a second table, which holds each pair's second id. Its columns are matched by name.
    neighbors : bool, default=True
        Keep the training rows that `Model.neighbors` shows. A kernel's centres and the sample for `Model.novelty` are
        training rows too, and are always kept.
    **table_keys
        The keys of a config's `dataset`, such as `group`, `time`, `task` or `drop`.

    Returns
    -------
    Model
        Print it for its scores and certificate in words.

    Raises
    ------
    InputError
        If the table or the method cannot be used.

    Examples
    --------
    >>> import robml
    >>> model = robml.fit("wine")
    >>> model.scores["error"] <= model.certificate["value"].item() < 0.25
    True
    """
    has_label = label is not False
    options = table_options({"path": table, "label": label if has_label else None, **table_keys})
    settings = validated(FitSettings, {"scores": scores, "seed": seed})
    with printing_if(verbose):
        stated = validated(Method, method_keys(method))
        wishes = Wishes(positive, recall, precision, cost_ratio, neighbors)
        second = None if other is None else table_options({"path": other, "label": label, **table_keys})
        return fit_model(options, stated, settings, holdout, LinkFile.given(pairs, triplets), wishes, second, has_label)
