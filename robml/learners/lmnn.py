"""Large margin nearest neighbours: its target neighbours, its loss, its solver and its estimator.

M is kept as LᵀL (the Burer–Monteiro factorisation), and rows of L are dropped as they die. On a long table, a loss
that can be screened is evaluated on a working set, which is checked against all pairs before each stage ends. The
constraint σ_max(L) ≤ s is met by an augmented Lagrangian.

References
----------
K. Q. Weinberger and L. K. Saul. Distance metric learning for large margin nearest neighbor classification.
Journal of Machine Learning Research 10, 2009.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from robml.errors import listed
from robml.learners.core.arguments import check_count, check_flag, check_frobenius, check_number
from robml.learners.core.base import MetricLearner
from robml.learners.core.factored import (
    Penalty,
    Span,
    at_unit_norm,
    factored_objective,
    preconditioner,
    row_span,
    squared_frobenius,
    suits_single_precision,
    trim,
)
from robml.learners.core.loss import BlockLoss, Evaluation, Loss, total
from robml.learners.core.optimizers import Outcome, Solution, lbfgs
from robml.learners.core.sample import Sample
from robml.numerics import Array
from robml.numerics.blocks import row_blocks, squared_distances, squared_norms
from robml.numerics.compiled import compiled, inlined
from robml.numerics.ordering import class_edges
from robml.numerics.search import TIE_TOLERANCE
from robml.numerics.threads import map_in_order
from robml.predictors.embedding import squared_singular_values


def target_neighbors(sample: Sample, k: int, warn: bool = True) -> Array:
    """An n × k array of row numbers, padded with -1 where a class is too small. Copies count once."""
    edges = class_edges(sample.labels)
    k_found = min(k, len(sample.X))
    targets = np.full((len(sample.X), k_found), -1)
    small = []
    for label, name in enumerate(sample.class_names):
        members = slice(edges[label], edges[label + 1])
        _, distinct, copy_of = np.unique(sample.ranks[members], return_index=True, return_inverse=True)
        if len(distinct) <= k:
            small.append(f"class {name!r} has {len(distinct)}")
        nearest = _nearest_others(sample.X[members][distinct], min(k, len(distinct) - 1))
        targets[members, : nearest.shape[1]] = members.start + distinct[nearest][copy_of]
    if (targets < 0).all():
        raise ValueError("no class has two distinct rows, so there are no target neighbours to learn from")
    if small and warn:
        warnings.warn(
            f"n_neighbors={k} needs {k + 1} distinct rows in a class, but {listed(small)}; "
            "those rows get fewer target neighbours",
            stacklevel=5,
        )
    return targets


def _nearest_others(points: Array, k: int) -> Array:
    points = points - points[len(points) // 2]
    norms = squared_norms(points)

    def search(rows: slice) -> Array:
        distances = squared_distances(points[rows], points, norms[rows], norms)
        np.fill_diagonal(distances[:, rows], np.inf)
        return _smallest(distances, norms[rows], k)

    return np.concatenate(list(map_in_order(search, row_blocks(len(points), len(points)))))


@compiled
def _smallest(distances: Array, norms: Array, k: int) -> Array:
    """The places of each row's k least distances. Ties go to the earlier, also when rounding has separated them."""
    chosen = np.empty((len(distances), k), np.int64)
    for i in range(len(distances)):
        row = distances[i]
        for place in range(k):
            best = 0
            limit = np.inf
            for j in range(row.size):
                if row[j] < limit:
                    best = j
                    limit = row[j] - TIE_TOLERANCE * (norms[i] + row[j])
            chosen[i, place] = best
            row[best] = np.inf
    return chosen


class MarginLoss(BlockLoss):
    """Σ over targets (i, j) of pull·d(i,j) + push·Σₗ [1 + d(i,j) − d(i,l)]₊. A target of -1 is absent."""

    convex = True

    def __init__(self, labels: Array, targets: Array, pull: float, push: float) -> None:
        self.labels = labels
        self.targets = targets
        self.pull = pull
        self.push = push
        self.edges = class_edges(labels)
        self.n_anchors = len(labels)

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        return _margins(values, start, self.labels, self.edges, self.targets, self.pull, self.push, smoothing)

    def target_pairs(self) -> tuple[Array, Array]:
        anchors, places = np.nonzero(self.targets >= 0)
        return anchors, self.targets[anchors, places]

    def working_set(self) -> "ImpostorSet":
        return ImpostorSet(self)

    def sample(self, n_anchors: int) -> tuple[Array, "MarginLoss"]:
        """Some rows with their targets, and an estimate of this loss from them alone."""
        able = np.flatnonzero(self.targets[:, 0] >= 0)
        anchors = np.random.default_rng(0).permutation(able)[:n_anchors]
        chosen = self.targets[anchors]
        rows = np.union1d(anchors, chosen[chosen >= 0])
        targets = np.full((len(rows), chosen.shape[1]), -1)
        targets[np.searchsorted(rows, anchors)] = np.where(chosen >= 0, np.searchsorted(rows, chosen), -1)
        weight = len(able) / len(anchors)
        thinning = len(self.labels) / len(rows)
        return rows, MarginLoss(self.labels[rows], targets, weight * self.pull, weight * thinning * self.push)


# Rows are padded to a multiple of this, as the odd end of a loop is not vectorised, and these loops are short.
PADDING = 16


@inlined
def _push(distances: Array, slopes: Array, edge: float, smoothing: float) -> tuple[float, float, float]:
    """For t = edge − distance, add the hinge's slope s to `slopes`, and return Σst, Σs and Σs²."""
    real = distances.dtype.type  # constants in double precision would halve the speed of single
    zero = real(0)
    reach = real(edge)
    sharpness = real(1.0 / max(smoothing, 1e-30))
    linear = count = squares = zero
    for j in range(distances.size):
        t = reach - distances[j]
        slope = min(max(t * sharpness + real(0.5), zero), real(1))
        linear += slope * t
        count += slope
        squares += slope * slope
        slopes[j] += slope
    return linear, count, squares


@compiled
def _margins(
    values: Array,
    start: int,
    labels: Array,
    edges: Array,
    targets: Array,
    pull: float,
    push: float,
    smoothing: float,
) -> tuple[float, float]:
    n = values.shape[1]
    distances = np.empty(n + PADDING, values.dtype)
    slopes = np.empty(n + PADDING, values.dtype)
    target_weights = np.empty(targets.shape[1])
    weight = values.dtype.type(-push)
    minorant = rounding = 0.0
    for i in range(len(values)):
        row = values[i]
        low = edges[labels[start + i]]
        high = edges[labels[start + i] + 1]
        # The rows of other classes lie before `low` and from `high`, and are set side by side.
        n_rivals = n - (high - low)
        padded = -(-n_rivals // PADDING) * PADDING
        _copy(row[:low], distances, 1)
        _copy(row[high:], distances[low:], 1)
        distances[n_rivals:padded] = np.finfo(values.dtype).max
        slopes[:padded] = 0
        for place, j in enumerate(targets[start + i]):
            if j >= 0:
                linear, count, squares = _push(distances[:padded], slopes, 1.0 + row[j], smoothing)
                minorant += pull * row[j] + push * linear
                rounding += count - squares
                target_weights[place] = pull + push * count
        _copy(slopes[:low], row, weight)
        _copy(slopes[low:n_rivals], row[high:], weight)
        row[low:high] = 0
        for place, j in enumerate(targets[start + i]):
            if j >= 0:
                row[j] = target_weights[place]
    return minorant + 0.5 * smoothing * push * rounding, minorant


@inlined
def _copy(source: Array, target: Array, factor: float) -> None:
    for j in range(source.size):
        target[j] = source.dtype.type(factor) * source[j]


MAX_PAIRS = 20_000_000
# Rows a little beyond a margin are taken too, as the next steps may bring them inside it.
REACH = 1.2
PARTS = 8


class ImpostorSet:
    """The pairs (row, impostor) seen near a margin so far. It only grows, so rounds cannot cycle."""

    similarity = False
    convex = False  # it gives no minorant

    def __init__(self, loss: MarginLoss) -> None:
        self._loss = loss
        self._pairs = np.empty(0, np.int64)
        self._starts = np.zeros(loss.n_anchors + 1, np.int64)

    def scan(self, Z: Array, smoothing: float) -> bool:
        """Look at every pair, and add those near a margin. False if they are too many to hold."""
        loss = self._loss
        n = len(Z)
        half_norms = 0.5 * squared_norms(Z)
        columns = np.ascontiguousarray(Z.T)

        def search(rows: slice) -> Array:
            return _near_margins(
                Z[rows] @ columns,
                half_norms,
                rows.start,
                loss.labels,
                loss.targets,
                1.0 + smoothing / 2,
                self._starts,
                self._pairs,
            )

        found = []
        count = 0
        for part in map_in_order(search, row_blocks(n, n)):
            found.append(part)
            if (count := count + len(part)) > MAX_PAIRS:
                return False
        self._pairs = np.concatenate(found)
        self._starts = np.searchsorted(self._pairs, np.arange(n + 1) * n)
        return True

    def evaluate(self, Z: Array, operand: Array, smoothing: float) -> Evaluation:
        """The operand must be Z itself."""
        loss = self._loss
        cuts = np.linspace(0, len(Z), PARTS + 1).astype(int)

        def part(index: int) -> Evaluation:
            product = np.zeros_like(Z)
            value = _working_set_margins(
                Z,
                cuts[index],
                cuts[index + 1],
                self._starts,
                self._pairs,
                loss.targets,
                loss.pull,
                loss.push,
                smoothing,
                product,
            )
            return Evaluation(value, np.nan, product)

        return total(map_in_order(part, range(PARTS)))


@compiled
def _near_margins(
    products: Array,
    half_norms: Array,
    start: int,
    labels: Array,
    targets: Array,
    margin: float,
    starts: Array,
    known: Array,
) -> Array:
    """The block's known and new pairs, each as row·n + impostor, rising."""
    n = len(labels)
    count = 0
    pairs = np.empty(products.size, np.int64)
    for r in range(len(products)):
        # Distances are compared as key = d/2 − |zᵢ|²/2, which takes one subtraction.
        i = start + r
        keys = products[r]
        edge = 0.0
        nearest = np.inf
        for j in targets[i]:
            if j >= 0:
                edge = max(edge, margin / 2 + half_norms[i] + half_norms[j] - keys[j])
        for j in range(n):
            keys[j] = half_norms[j] - keys[j] if labels[j] != labels[i] else np.inf
            nearest = min(nearest, keys[j])
        # The nearest impostor always counts: with none at all, the map would shrink to nothing.
        limit = max(REACH * edge - half_norms[i], nearest)
        for place in range(starts[i], starts[i + 1]):
            keys[known[place] - i * n] = -np.inf
        for j in range(n):
            if keys[j] <= limit:
                pairs[count] = i * n + j
                count += 1
    return pairs[:count].copy()


@inlined
def _distance(Z: Array, i: int, j: int) -> float:
    square = 0.0
    for c in range(Z.shape[1]):
        square += (Z[i, c] - Z[j, c]) ** 2
    return square


@inlined
def _spread(product: Array, Z: Array, i: int, j: int, weight: float) -> None:
    for c in range(Z.shape[1]):
        step = weight * (Z[i, c] - Z[j, c])
        product[i, c] += step
        product[j, c] -= step


@compiled
def _working_set_margins(
    Z: Array,
    first: int,
    last: int,
    starts: Array,
    pairs: Array,
    targets: Array,
    pull: float,
    push: float,
    smoothing: float,
    product: Array,
) -> float:
    k = targets.shape[1]
    sharpness = 1.0 / max(smoothing, 1e-100)
    value = 0.0
    edges = np.empty(k)
    slopes = np.empty(k)
    for i in range(first, last):
        n_targets = 0
        farthest = 0.0
        for j in targets[i]:
            if j >= 0:
                edges[n_targets] = 1.0 + _distance(Z, i, j)
                slopes[n_targets] = 0.0
                farthest = max(farthest, edges[n_targets])
                n_targets += 1
        for place in range(starts[i], starts[i + 1]):
            other = pairs[place] - i * len(Z)
            distance = _distance(Z, i, other)
            weight = 0.0
            if distance < farthest + smoothing / 2:
                for t in range(n_targets):
                    slope = min(max((edges[t] - distance) * sharpness + 0.5, 0.0), 1.0)
                    value += push * slope * (edges[t] - distance + 0.5 * smoothing * (1.0 - slope))
                    slopes[t] += slope
                    weight += slope
                _spread(product, Z, i, other, -push * weight)
        for t in range(n_targets):
            value += pull * (edges[t] - 1.0)
            _spread(product, Z, i, targets[i, t], pull + push * slopes[t])
    return value


# Progress is relative to the objective plus this, as the optimum is 0 where every margin can be met.
OBJECTIVE_FLOOR = 0.1
# The hinge is first rounded over FIRST_SMOOTHING, and each stage divides that by SHARPENING.
FIRST_SMOOTHING = 1.0
SHARPENING = 4.0
# While L has more than TRIM_ABOVE rows, dead ones are dropped every TRIM_EVERY steps.
TRIM_ABOVE = 32
TRIM_EVERY = 25
# Steps are in single precision where the distances take this many products, and the tolerance is no finer than this.
SINGLE_PRECISION_PRODUCTS = 500_000
SINGLE_PRECISION_TOLERANCE = 1e-4
# Above WORKING_SET_ROWS rows, the start is the optimum for ROUGH_ANCHORS of them, and a working set is used.
WORKING_SET_ROWS = 1024
ROUGH_ANCHORS = 500
# The share of the loss that a working set may miss while the hinge is still blunt.
ROUGH_TOLERANCE = 0.05


class WorkingSet(Loss, Protocol):
    def scan(self, Z: Array, smoothing: float) -> bool:
        """Add the terms that are near their margin. False if they are too many to hold."""
        ...


class Screening(Protocol):
    """The shortcuts that a loss may offer for a long table."""

    def working_set(self) -> WorkingSet: ...

    def sample(self, n_anchors: int) -> tuple[Array, Loss]: ...


@dataclass
class State:
    """All that one stage hands to the next."""

    L: Array  # (rank, p), in the preconditioned coordinates
    working_set: WorkingSet | None  # None: every step looks at all pairs, a block at a time
    smoothing: float = FIRST_SMOOTHING
    value: float = math.inf  # the smoothed objective at the end of the last descent
    n_iter: int = 0
    outcome: Outcome = Outcome.CONVERGED


class LargeMarginSolver:
    """For any loss of the span's rows. `near` holds the two ends of some pairs that should be about a margin apart."""

    def __init__(
        self,
        loss: Loss,
        span: Span,
        *,
        near: tuple[Array, Array],
        strength: float,
        tol: float,
        max_iter: int,
        screening: Screening | None = None,
    ) -> None:
        self.scaling, self.whitened = preconditioner(span, strength)
        self.rows = span.coordinates * self.scaling
        self.loss = loss
        self.tol = tol
        self.max_iter = max_iter
        self.screening = screening if len(self.rows) > WORKING_SET_ROWS else None
        self.penalties = [squared_frobenius(strength, self.scaling)] if strength > 0 else []
        gaps = self.rows[near[0]] - self.rows[near[1]]
        self.start = np.eye(self.rows.shape[1]) / math.sqrt(max(np.vdot(gaps, gaps) / len(gaps), 1e-200))

    def solve(
        self, n_components: int | None, sigma_max: float | None, nearby: Array | None = None, exactly: bool = False
    ) -> Solution:
        """The solution's point is L, in the span's coordinates. `nearby` is the optimum for a similar Λ."""
        if nearby is not None:
            state = self._state_from(nearby)
        else:
            state = self._rough_state(self.screening) if self.screening else State(L=self.start, working_set=None)

        def stage() -> None:
            tolerance = self.tol if self._is_sharp(state.smoothing) else ROUGH_TOLERANCE
            self._descend(state, tolerance)
            if n_components and len(state.L) > n_components:
                state.L = self._trim(state.L, n_components)
                self._descend(state, tolerance)

        self._sharpen(state, stage)
        if sigma_max is not None and squared_singular_values(state.L * self.scaling)[-1] > sigma_max**2:
            self._constrain(state, sigma_max, n_components)
        if sigma_max is not None and exactly:
            self._pin(state, sigma_max, n_components)
        if sigma_max is not None or state.outcome is not Outcome.CONVERGED:
            state.working_set = None  # it was not checked at this L
        objective = self._exact(state, state.L)
        return Solution(point=state.L * self.scaling, objective=objective, n_iter=state.n_iter, outcome=state.outcome)

    def _state_from(self, nearby: Array) -> State:
        """Skip the blunt hinges and the full rank, which are most of a fit."""
        working_set = self.screening.working_set() if self.screening else None
        state = State(L=nearby / self.scaling, working_set=working_set, smoothing=FIRST_SMOOTHING / SHARPENING**2)
        self._scan(state)
        return state

    def _rough_state(self, screening: Screening) -> State:
        """The optimum for a sample of rows, from which the working set starts small."""
        rows, loss = screening.sample(ROUGH_ANCHORS)
        objective = factored_objective(self.rows[rows], loss, FIRST_SMOOTHING, *self.penalties)
        found = lbfgs(objective, self.start, self.max_iter // 2, 3.0 * self.tol, OBJECTIVE_FLOOR)
        state = State(
            L=self._trim(np.vstack([found.point, self._spare(0.05 * min(1.0, found.objective))])),
            working_set=screening.working_set(),
            smoothing=FIRST_SMOOTHING / SHARPENING,
            n_iter=found.n_iter,
        )
        self._scan(state)
        return state

    def _sharpen(self, state: State, stage: Callable[[], None]) -> None:
        """Run stages on ever sharper hinges, until one lowers the exact objective by less than the tolerance.

        The error from smoothing falls by SHARPENING or more at each stage, so the later ones would gain less still.
        """
        exact = math.inf
        while True:
            stage()
            # No objective is negative, so a value this small is within the tolerance of the optimum.
            is_solved = state.working_set is None and state.value <= self.tol * OBJECTIVE_FLOOR
            if is_solved or state.outcome is not Outcome.CONVERGED:
                return
            if self._is_sharp(state.smoothing / SHARPENING):
                before = exact
                exact = self._exact(state, state.L)
                gains_little = before - exact <= 2.0 * self.tol * (exact + 0.2 * OBJECTIVE_FLOOR)
                if gains_little and self._is_sharp(state.smoothing):
                    return
            state.smoothing /= SHARPENING

    def _is_sharp(self, smoothing: float) -> bool:
        # Where many margins are broken, the rounded hinge is off by about smoothing².
        return smoothing**2 <= 4.0 * self.tol

    def _descend(self, state: State, tolerance: float, *extra: Penalty) -> None:
        """L-BFGS at the state's smoothing, until it converges and the working set misses under `tolerance`."""
        while state.n_iter < self.max_iter:
            steps = self.max_iter - state.n_iter
            if len(state.L) > TRIM_ABOVE:
                steps = min(steps, TRIM_EVERY if self.whitened else 4 * TRIM_EVERY)
            found = None if extra else self._steps_in_single_precision(state, steps)
            if found is None:
                objective = self._objective(state, state.smoothing, *extra)
                found = lbfgs(objective, state.L, steps, self.tol, OBJECTIVE_FLOOR)
            state.n_iter += found.n_iter
            state.outcome = found.outcome
            state.value = found.objective
            if found.outcome is Outcome.NOT_FINITE:
                return
            state.L = self._trim(found.point)
            if found.outcome is Outcome.STALLED:
                return
            if found.outcome is Outcome.CONVERGED and self._misses_little(state, tolerance, *extra):
                return
        state.outcome = Outcome.OUT_OF_ITERATIONS

    def _steps_in_single_precision(self, state: State, steps: int) -> Solution | None:
        """Up to twice as fast. None where its rounding could be felt at this tolerance."""
        is_small = len(self.rows) ** 2 * len(state.L) < SINGLE_PRECISION_PRODUCTS
        if is_small or state.working_set is not None or self.tol < SINGLE_PRECISION_TOLERANCE:
            return None
        objective = factored_objective(self.rows.astype(np.float32), self.loss, state.smoothing, *self.penalties)
        with np.errstate(all="ignore"):
            found = lbfgs(objective, state.L.astype(np.float32), steps, self.tol, OBJECTIVE_FLOOR)
        if found.outcome in (Outcome.NOT_FINITE, Outcome.STALLED):
            return None
        L = found.point.astype(np.float64)
        allowance = self.tol * (found.objective + OBJECTIVE_FLOOR)
        return replace(found, point=L) if suits_single_precision(self.rows @ L.T, allowance) else None

    def _misses_little(self, state: State, tolerance: float, *extra: Penalty) -> bool:
        """Grow the working set from all pairs, and say whether that left the objective about as it was."""
        if state.working_set is None:
            return True
        before = self._objective(state, state.smoothing, *extra)(state.L)[0]
        self._scan(state)
        after = self._objective(state, state.smoothing, *extra)(state.L)[0]
        return after - before <= tolerance * (before + OBJECTIVE_FLOOR)

    def _scan(self, state: State) -> None:
        if state.working_set and not state.working_set.scan(self.rows @ state.L.T, state.smoothing):
            state.working_set = None

    def _constrain(self, state: State, sigma_max: float, n_components: int | None) -> None:
        """Go on from a free optimum that breaks σ_max(L) ≤ sigma_max, by the method of multipliers."""
        constraint = SpectralConstraint(self.scaling / sigma_max)
        state.L = constraint.clip(state.L)
        state.smoothing = FIRST_SMOOTHING
        constraint.penalty_parameter = self._exact(state, state.L) + OBJECTIVE_FLOOR

        def stage() -> None:
            # The constraint can call for directions that were dropped without it.
            state.L = np.vstack([state.L, self._spare(1e-3 * state.smoothing)])[:n_components]
            last_residual = math.inf
            while True:
                self._descend(state, self.tol, constraint.augmented_lagrangian)
                residual, dual_norm = constraint.dual_step(state.L)
                is_met = residual * dual_norm <= self.tol * (state.value + OBJECTIVE_FLOOR) and residual**2 <= self.tol
                if is_met or state.outcome is not Outcome.CONVERGED:
                    return
                if residual > 0.5 * last_residual:
                    constraint.penalty_parameter *= 2.0
                last_residual = residual

        self._sharpen(state, stage)
        state.L = constraint.clip(state.L)

    def _pin(self, state: State, sigma_max: float, n_components: int | None) -> None:
        """Go on to σ_max(L) = sigma_max. Where the limit does not bind, that is not convex: the optimum is local."""
        scaling = self.scaling / sigma_max
        _, singular, axes = np.linalg.svd(state.L * scaling, full_matrices=False)
        if singular[0] < 1 - self.tol:
            # Stretch the direction that costs least: one of L's own, or that in which the rows vary least.
            state.working_set = None
            own = [singular[:, None] * axes for _ in (0, -1)]
            for start, place in zip(own, (0, -1), strict=True):
                start[place] = axes[place]
            faint = np.linalg.eigh((self.rows / self.scaling).T @ (self.rows / self.scaling))[1][:, 0]
            flattened = singular[:, None] * (axes - np.outer(axes @ faint, faint))
            starts = [*own, *[np.vstack([flattened, faint])] * (len(axes) < (n_components or len(faint)))]
            state.L = min((start / scaling for start in starts), key=lambda L: self._exact(state, L))
            state.smoothing = FIRST_SMOOTHING

            def stage() -> None:
                objective = at_unit_norm(self._objective(state, state.smoothing), scaling)
                found = lbfgs(objective, state.L, self.max_iter, self.tol, OBJECTIVE_FLOOR)
                state.L = found.point / np.linalg.norm(found.point * scaling, 2)
                state.value = found.objective
                state.n_iter += found.n_iter

            self._sharpen(state, stage)
        state.L = state.L / np.linalg.norm(state.L * scaling, 2)

    def _objective(self, state: State, smoothing: float, *extra: Penalty) -> Penalty:
        return factored_objective(self.rows, state.working_set or self.loss, smoothing, *self.penalties, *extra)

    def _exact(self, state: State, L: Array) -> float:
        return self._objective(state, 0.0)(L)[0]

    def _trim(self, L: Array, most: int | None = None) -> Array:
        Z = self.rows @ L.T
        gram = Z.T @ Z / len(Z)
        return trim(L, gram, 0.1 * self.tol * min(1.0, float(np.trace(gram))), most)

    def _spare(self, weight: float) -> Array:
        """Faint rows in every direction: descent cannot bring back one that L has lost."""
        return math.sqrt(weight) * self.start


class SpectralConstraint:
    """UᵀU ⪯ I for U = L·scaling, with its dual variable Y and penalty parameter ρ."""

    def __init__(self, scaling: Array) -> None:
        self.scaling = scaling
        self.penalty_parameter = 1.0
        self.dual = np.zeros((len(scaling), len(scaling)))

    def clip(self, L: Array) -> Array:
        """The nearest L that meets the constraint."""
        _, singular, axes = np.linalg.svd(L * self.scaling, full_matrices=False)
        return np.minimum(singular, 1.0)[:, None] * axes / self.scaling

    def _next_dual(self, L: Array) -> Array:
        """[Y + ρ(UᵀU − I)]₊, the positive semidefinite part."""
        U = L * self.scaling
        values, vectors = np.linalg.eigh(self.dual + self.penalty_parameter * (U.T @ U - np.eye(U.shape[1])))
        positive = values > 0
        return (vectors[:, positive] * values[positive]) @ vectors[:, positive].T

    def augmented_lagrangian(self, L: Array) -> tuple[float, Array]:
        """‖[Y + ρ(UᵀU − I)]₊‖²/2ρ, and its gradient by L."""
        dual = self._next_dual(L)
        value = float(np.vdot(dual, dual)) / (2.0 * self.penalty_parameter)
        return value, 2.0 * (L * self.scaling) @ dual * self.scaling

    def dual_step(self, L: Array) -> tuple[float, float]:
        """Update Y. Returns the residual ‖ΔY‖/ρ, which is 0 at the constrained optimum, and ‖Y‖."""
        dual = self._next_dual(L)
        residual = float(np.linalg.norm(dual - self.dual)) / self.penalty_parameter
        self.dual = dual
        return residual, float(np.linalg.norm(dual))


NEARBY = 2.5  # the largest ratio of two strengths at which one fit starts from the other


class LMNN(MetricLearner):
    """Large-margin nearest neighbours, with Verma & Branson's penalty.

    With d the squared distance under M, it minimises the mean over target pairs (i, j) of
    ½·d(i,j) + ½·Σₗ [1 + d(i,j) − d(i,l)]₊, for rows l of other classes, plus Λ‖M‖_F².

    Parameters
    ----------
    n_neighbors : int, default=3
        Target neighbours for each row: its nearest distinct rows of the same class.
    regularizer : {"frobenius", None}, default="frobenius"
        The penalty Λ‖M‖_F² of Verma & Branson's Eq. 4, or none.
    strength : float, default=0.0
        Λ ≥ 0, the weight of that penalty.
    sigma_max : float, optional
        An upper limit on L's singular values, in the fitted coordinates. Verma & Branson's is 1.
    n_components : int, optional
        The number of output columns. Below the optimum's rank, the problem is not convex.
    standardize : bool, default=True
        Scale the columns on the training rows, and fold the scaling into `components_`.
    max_iter : int, default=5000
        The limit on L-BFGS steps.
    tol : float, default=1e-3
        The relative progress below which they stop.
    passes : int, default=1
        After each fit but the last, choose the target neighbours again in the learnt space. It helps where many
        columns are noise, as the first targets then are nearly random.
    sigma_exact : bool, default=False
        Hold the largest singular value at `sigma_max` exactly, or at 1 if that is None, as the paper's class of
        metrics does. Where the limit would not bind, this is not convex.

    Attributes
    ----------
    target_neighbors_ : ndarray of shape (n_rows, n_neighbors)
        The row numbers of each training row's targets; -1 where its class is too small.
    components_ : ndarray of shape (n_outputs, n_features)
        L, in the units of X.
    mean_, scale_ : ndarray of shape (n_features,)
        The fitted coordinates are (x − `mean_`)/`scale_`.
    objective_ : float
        The value reached, in the fitted coordinates.
    n_iter_ : int
        The solver's steps.
    converged_ : bool
        If False, `fit` also warned.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had any.

    References
    ----------
    K. Q. Weinberger and L. K. Saul. Distance metric learning for large margin nearest neighbor classification.
    Journal of Machine Learning Research 10, 2009.

    N. Verma and K. Branson. Sample complexity of learning Mahalanobis distance metrics. Advances in Neural
    Information Processing Systems 28, 2015. https://arxiv.org/abs/1505.02729

    Examples
    --------
    >>> import robml
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> robml.LMNN(n_components=2).fit_transform(X, y).shape
    (178, 2)
    """

    passes = 1
    sigma_exact = False
    passes_over_pairs = 10  # a working set spares the rest

    def __init__(
        self,
        n_neighbors: int = 3,
        regularizer: str | None = "frobenius",
        strength: float = 0.0,
        sigma_max: float | None = None,
        n_components: int | None = None,
        standardize: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
        passes: int = 1,
        sigma_exact: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.regularizer = regularizer
        self.strength = strength
        self.sigma_max = sigma_max
        self.n_components = n_components
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.passes = passes
        self.sigma_exact = sigma_exact

    def _check_arguments(self, n_features: int) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_frobenius(self.regularizer, self.strength)
        if self.sigma_max is not None:
            check_number("sigma_max", self.sigma_max, strict=True)
        check_count("passes", self.passes)
        check_flag("sigma_exact", self.sigma_exact)

    @property
    def _sigma(self) -> float | None:
        return 1.0 if self.sigma_exact and self.sigma_max is None else self.sigma_max

    def _solve(self, sample: Sample) -> Solution:
        path = self.__dict__.pop("_path", {})
        others = repr({**self.get_params(), "strength": None})
        if path.get("others") != others:
            path.clear()
            path |= {"others": others, "span": row_span(sample.X)}
        span = path["span"]
        targets = target_neighbors(sample, int(self.n_neighbors))
        # Only a penalty makes the optimum unique. Its rank falls with Λ, so a slightly larger Λ has every direction.
        is_near = self.strength < path.get("strength", 0.0) <= NEARBY * self.strength and self._sigma is None
        solution = self._solve_for(targets, sample, span, path["L"] @ span.basis.T if is_near else None)
        path |= {"strength": self.strength, "L": solution.point}
        for _ in range(int(self.passes) - 1):
            before = targets
            mapped = replace(sample, X=sample.X @ solution.point.T)
            targets = target_neighbors(mapped, int(self.n_neighbors), warn=False)
            if np.array_equal(np.sort(targets), np.sort(before)):
                break
            later = self._solve_for(targets, sample, span)
            solution = replace(later, n_iter=solution.n_iter + later.n_iter)
        return solution

    def _solve_for(self, targets: Array, sample: Sample, span: Span, nearby: Array | None = None) -> Solution:
        self.target_neighbors_ = np.empty_like(targets)
        self.target_neighbors_[sample.rows] = np.where(targets >= 0, sample.rows[targets], -1)
        weight = 0.5 / (len(targets) * int(self.n_neighbors))
        loss = MarginLoss(sample.labels, targets, weight, weight)
        solver = LargeMarginSolver(
            loss,
            span,
            near=loss.target_pairs(),
            strength=float(self.strength),
            tol=float(self.tol),
            max_iter=int(self.max_iter),
            screening=loss,
        )
        solution = solver.solve(self.n_components, self._sigma, nearby, bool(self.sigma_exact))
        return replace(solution, point=solution.point @ span.basis)
