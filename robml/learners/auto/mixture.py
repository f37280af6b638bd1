"""AutoMetric's parts, the candidates that are made of them, and the choice between those on inner folds."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robml.evaluation.splitters import inner_folds
from robml.learners.auto.gradient_outer_product import recursive_features, recursive_weights
from robml.learners.inputs.sample import Sample
from robml.learners.inputs.stream import BatchDrawer
from robml.learners.lmnn import LMNN
from robml.learners.solvers.discriminant import shrunk_discriminant
from robml.learners.solvers.neighborhood import START_VARIANCE, STRENGTH, NeighborhoodLoss, on_all_pairs, with_variance
from robml.learners.solvers.span import Span, row_span
from robml.learners.sparse import SparseMetric
from robml.numerics import Array
from robml.numerics.knn import NearestNeighbors
from robml.numerics.row_info import take
from robml.progress import log

N_FOLDS = 3
JUDGING_NEIGHBORS = 5
CLEAR_GAIN = 2.0  # in paired standard errors
LEAST_JUDGED_ROWS = 24
# The most rows for a part whose cost grows as n³, and for the folds.
KERNEL_ROWS = 1500
FOLD_ROWS = 1500
NCA_STEPS = 40
MAX_OUTPUTS = 64  # of the kernel fit; more classes are mixed at random


class Ingredients:
    """Each part's L for one sample. A part is fitted when first asked for, and is None if it fails."""

    def __init__(self, sample: Sample, failures: dict[str, str]) -> None:
        self.sample = sample
        self.failures = failures
        self._maps: dict[str, Array | None] = {}

    def __call__(self, name: str) -> Array | None:
        if name not in self._maps:
            self._maps[name] = None
            try:
                L = PARTS[name](self)
                if not np.isfinite(L).all():
                    raise FloatingPointError("it overflowed")
                if (self.sample.X @ L.T).any():
                    self._maps[name] = with_variance(L, self.sample.X, 1.0)
            except (ValueError, ArithmeticError, MemoryError, np.linalg.LinAlgError) as error:
                self.failures[name] = str(error) or type(error).__name__
        return self._maps[name]

    @cached_property
    def span(self) -> Span:
        return row_span(self.sample.X)

    @cached_property
    def kernel_problem(self) -> tuple[Array, Array]:
        """Some rows, and their centred outputs."""
        sample = self.sample
        rng = np.random.default_rng(0)
        rows = np.sort(rng.permutation(len(sample.X))[:KERNEL_ROWS])
        n_classes = len(sample.class_names)
        codebook = np.eye(n_classes) if n_classes <= MAX_OUTPUTS else rng.standard_normal((n_classes, MAX_OUTPUTS))
        Y = codebook[sample.labels[rows], int(n_classes == 2) :] if sample.target is None else sample.target[rows, None]
        return rows, Y - Y.mean(axis=0)

    @cached_property
    def on_kept(self) -> tuple[Array, "Ingredients"] | None:
        """The columns that the sparse part keeps, and the parts on those; None unless it leaves out a good share."""
        L = self("sparse")
        if L is None or not 1 < len(kept := np.flatnonzero(L.any(axis=0))) <= 0.75 * L.shape[1]:
            return None
        narrow = Ingredients(
            replace(self.sample, X=self.sample.X[:, kept], columns=self.sample.columns[kept], blocks=None),
            self.failures,
        )
        narrow._maps["sparse"] = L[:, kept]
        return kept, narrow


def _gradients(parts: Ingredients) -> Array:
    rows, Y = parts.kernel_problem
    return recursive_features(parts.span.coordinates[rows], Y) @ parts.span.basis


def _gradient_weights(parts: Ingredients) -> Array:
    rows, Y = parts.kernel_problem
    roots = recursive_weights(parts.sample.X[rows], Y)
    kept = np.argsort(-roots, kind="stable")[: len(parts.sample.X)]
    L = np.zeros((len(kept), len(roots)))
    L[np.arange(len(kept)), kept] = roots[kept]
    return L


def _nca(parts: Ingredients) -> Array:
    X = parts.span.coordinates
    loss = NeighborhoodLoss(parts.sample.labels, parts.sample.target, normalize=False)
    start = with_variance(np.eye(X.shape[1]), X, START_VARIANCE)
    return on_all_pairs(X, loss, start, STRENGTH, NCA_STEPS, 3e-3).point @ parts.span.basis


def _discriminant(parts: Ingredients) -> Array:
    return shrunk_discriminant(parts.span.coordinates, parts.sample.labels) @ parts.span.basis


def _sparse(parts: Ingredients) -> Array:
    learner = SparseMetric(tol=1e-4)
    learner.n_features_in_ = int(parts.sample.columns.max()) + 1
    return learner._solve(parts.sample).point


def _lmnn(parts: Ingredients) -> Array:
    if np.bincount(parts.sample.labels).max() < 2:
        return np.zeros((1, parts.sample.X.shape[1]))  # no row has a neighbour to be pulled to
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of small classes, which the other parts do not mind
        return LMNN(tol=1e-2, max_iter=300)._solve(replace(parts.sample, rows=np.arange(len(parts.sample.X)))).point


PARTS: dict[str, Callable[[Ingredients], Array]] = {
    "gradients": _gradients,
    "gradient_weights": _gradient_weights,
    "nca": _nca,
    "sparse": _sparse,
    "discriminant": _discriminant,
    "lmnn": _lmnn,
}


class Candidate(NamedTuple):
    parts: tuple[str, ...]
    on_kept: bool = False


_SUM = ("gradients", "nca", "sparse", "discriminant", "lmnn")
_NUMERIC_SUM = ("gradients", "gradient_weights")
# The first is the default.
CANDIDATES = {
    "classification": {
        "sum": Candidate(_SUM),
        "sparse": Candidate(("sparse",)),
        "sum on kept columns": Candidate(_SUM, on_kept=True),
        "lmnn": Candidate(("lmnn",)),
    },
    "regression": {
        "sum": Candidate(_NUMERIC_SUM),
        "sparse": Candidate(("sparse",)),
        "sum on kept columns": Candidate((*_NUMERIC_SUM, "sparse"), on_kept=True),
    },
}


def stacked(parts: Ingredients, candidate: Candidate) -> dict[str, Array]:
    """The candidate's parts that worked, each scaled to the same share of a total variance of 1."""
    width = parts.sample.X.shape[1]
    columns = np.arange(width)
    if candidate.on_kept and parts.on_kept:
        columns, parts = parts.on_kept
    maps = {name: L for name in candidate.parts if (L := parts(name)) is not None}
    for name, L in maps.items():
        maps[name] = np.zeros((len(L), width))
        maps[name][:, columns] = L / np.sqrt(len(maps))
    return maps


@dataclass(frozen=True, kw_only=True)
class Choice:
    name: str
    losses: dict[str, float]  # each candidate's mean on the held-out rows
    folds: list[tuple[Array, Array, Array]]  # rows to fit on, rows to judge by, and the chosen candidate's L


def choose(sample: Sample, candidates: dict[str, Candidate], rng: np.random.Generator) -> Choice:
    """Leave the first candidate only for a clear gain on inner folds. Training error cannot judge this."""
    default = next(iter(candidates))
    judged = BatchDrawer(sample.labels, np.arange(len(sample.X)), rng)(FOLD_ROWS)
    places = inner_folds(sample.labels[judged], sample.info.take(judged), N_FOLDS, rng)
    folds = [(judged[train], judged[held]) for train, held in places]
    folds = [(train, held) for train, held in folds if len(np.unique(sample.labels[train])) > 1 and len(train) > 3]
    if len(sample.X) < LEAST_JUDGED_ROWS or not folds:
        return Choice(name=default, losses={}, folds=[])
    losses: dict[str, list[Array]] = {name: [] for name in candidates}
    maps: dict[str, list[Array]] = {name: [] for name in candidates}
    for number, (train, held) in enumerate(folds, 1):
        log.info(f"inner fold {number} of {len(folds)}: trying {', '.join(losses)}")
        parts = Ingredients(sample.take(train), {})
        for name in losses:
            L = np.vstack(list(stacked(parts, candidates[name]).values()) or [np.zeros((1, sample.X.shape[1]))])
            maps[name].append(L)
            losses[name].append(_held_out_losses(sample, L, train, held))
        # A candidate that is behind already is unlikely to end clearly ahead, and the folds are most of the cost.
        if number < len(folds):
            for name in set(losses) - {default}:
                if _lead(losses[default], losses[name], None) < number - 1.5:
                    del losses[name]
    held_groups = take(sample.info.groups, np.concatenate([held for _, held in folds]))
    means = {name: float(np.concatenate(values).mean()) for name, values in losses.items()}
    clear = [
        name for name in losses if name != default and _lead(losses[default], losses[name], held_groups) > CLEAR_GAIN
    ]
    name = min(clear, key=means.__getitem__, default=default)
    return Choice(name=name, losses=means, folds=[(*fold, L) for fold, L in zip(folds, maps[name], strict=True)])


def _held_out_losses(sample: Sample, L: Array, train: Array, held: Array) -> Array:
    """For each held row, the Brier score or the squared error of a few neighbours."""
    Z = sample.X @ L.T
    if sample.target is not None:
        return (
            NearestNeighbors(Z[train], sample.target[train], JUDGING_NEIGHBORS).means(Z[held]) - sample.target[held]
        ) ** 2
    neighbors = NearestNeighbors(Z[train], sample.labels[train], JUDGING_NEIGHBORS)
    errors = neighbors.vote_shares(Z[held], len(sample.class_names))
    errors[np.arange(len(held)), sample.labels[held]] -= 1
    return np.sum(errors**2, axis=1)


def _lead(default: list[Array], other: list[Array], groups: Array | None) -> float:
    """How far the other's mean loss lies below the default's, in paired standard errors that count groups."""
    gains = np.concatenate(default) - np.concatenate(other)
    deviations = gains - gains.mean()
    spread = np.linalg.norm(deviations if groups is None else np.bincount(groups, deviations))
    return float(gains.sum() / (spread + 1e-9))
