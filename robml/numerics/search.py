"""Nearest-neighbour and radius search, which the runner, the heads and `neighbors` share. It compiles nothing.

Exact search scores a tile of rows against a block of queries by one matrix product, keeps the rows that could be
among the nearest given the product's rounding, and measures those again in double precision.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from robml.errors import InputError
from robml.numerics import Array
from robml.numerics.threads import map_in_order

# Distances that differ by less than this, relative to the numbers that they were computed from, are equal.
TIE_TOLERANCE = 1e-12
QUERY_BLOCK = 512
TILE = 2048
MAX_CANDIDATES = 4_000_000  # past this, as among countless ties, a block of queries is halved
RECALL_QUERIES = 200


class Neighborhoods(NamedTuple):
    """The k nearest rows of each query, and all that tie with the k-th, sorted by query, distance and row."""

    query: Array
    row: Array
    distance: Array  # squared, in the index's unit; for a similarity, minus the inner product
    weight: Array  # 1, or less where rows tied at the k-th distance share the remaining votes
    starts: Array  # where each query's entries begin
    slack: Array  # for each query, the difference below which distances are equal
    first_query: int = 0  # of this block, among all


def _medians(points: Array) -> Array:
    """Of each column. NumPy sorts several times as fast as `np.median` partitions."""
    n = len(points)
    return np.sort(points, axis=0)[(n - 1) // 2 : n // 2 + 1].mean(axis=0)


class Index:
    """Exact search by Euclidean distance or, with `similarity`, by the highest inner product.

    With `quick` the first pass is in single precision. The answer is the same, but far rows make it measure more again.
    """

    def __init__(self, points: Array, similarity: bool = False, quick: bool = False) -> None:
        self.points = points
        self.similarity = similarity
        dtype = np.float32 if quick or points.dtype == np.float32 else np.float64
        n, p = points.shape
        # An offset costs precision, and a power of two for the unit costs none.
        self._origin = np.zeros(p) if similarity else _medians(points[:: 1 + n // 20_000]).astype(np.float64)
        reach = max(np.max(points.max(axis=0) - self._origin), np.max(self._origin - points.min(axis=0)))
        self.unit = float(2.0 ** np.frexp(reach)[1])
        # The nearest row has the highest q·x − ‖x‖²/2, and the last column makes that one product.
        self._rows: Array = np.empty((n, p + 1), dtype)
        for start in range(0, n, 4 * TILE):
            tile = self._scaled(points[start : start + 4 * TILE])
            self._rows[start : start + 4 * TILE, :p] = tile
            self._rows[start : start + 4 * TILE, p] = 0.0 if similarity else -0.5 * np.einsum("ij,ij->i", tile, tile)
        self._longest = float(np.sqrt(np.einsum("ij,ij->i", self._rows[:, :p], self._rows[:, :p]).max()))

    def _scaled(self, points: Array) -> Array:
        return (points - self._origin) / self.unit

    def map(self, work: Callable[[Neighborhoods], Array], queries: Array | None, k: int) -> Array:
        """Apply `work` to the neighbourhoods of each block of queries. None asks for each row's, among the others."""
        source = self.points if queries is None else queries
        k = min(k, len(self.points) - (queries is None))
        step = max(1, min(QUERY_BLOCK, MAX_CANDIDATES // (8 * k)))
        blocks = [slice(start, min(start + step, len(source))) for start in range(0, len(source), step)]
        return np.concatenate(list(map_in_order(lambda rows: self._map_block(work, queries, k, rows), blocks)))

    def _map_block(self, work: Callable[[Neighborhoods], Array], queries: Array | None, k: int, rows: slice) -> Array:
        # A method, since a closure that calls itself is a cycle, which would keep the index in memory.
        source = self.points if queries is None else queries
        found = self._neighborhoods(self._scaled(source[rows]), k, rows.start if queries is None else None)
        if found is not None:
            return work(found._replace(first_query=rows.start))
        middle = (rows.start + rows.stop) // 2
        halves = (slice(rows.start, middle), slice(middle, rows.stop))
        return np.concatenate([self._map_block(work, queries, k, half) for half in halves])

    def nearest(self, queries: Array | None, k: int) -> tuple[Array, Array]:
        """The k nearest rows of each query and their distances (or similarities). A tie goes to the earlier row."""
        k = min(k, len(self.points) - (queries is None))

        def leading(found: Neighborhoods) -> Array:
            places = found.starts[:, None] + np.arange(k)
            return np.stack([found.row[places], found.distance[places]], axis=1)

        both = self.map(leading, queries, k)
        values = -both[:, 1] * self.unit**2 if self.similarity else np.sqrt(both[:, 1]) * self.unit
        return both[:, 0].astype(np.int64), values

    def within(self, queries: Array | None, radius: float) -> Iterator[tuple[Array, Array]]:
        """Queries and rows, among which are all that lie within the radius. None pairs each row with the later ones."""
        source = self.points if queries is None else queries
        dtype = self._rows.dtype

        def block(start: int) -> tuple[Array, Array]:
            scaled = self._scaled(source[start : start + QUERY_BLOCK])
            lengths = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
            floor = (0.5 * (lengths**2 - (radius / self.unit) ** 2) - self._margin(lengths)).astype(dtype)
            extended = np.hstack([scaled, np.ones((len(scaled), 1))], dtype=dtype)
            found = []
            for first in range(start if queries is None else 0, len(self._rows), TILE):
                scores = extended @ self._rows[first : first + TILE].T
                active = np.flatnonzero(scores.max(axis=1) >= floor)
                query, row = np.nonzero(scores[active] >= floor[active, None])
                found.append((start + active[query], first + row))
            query, row = map(np.concatenate, zip(*found, strict=True))
            return (query[query < row], row[query < row]) if queries is None else (query, row)

        return map_in_order(block, range(0, len(source), QUERY_BLOCK))

    def _margin(self, lengths: Array) -> Array:
        """The rounding of a sum of p + 1 products, and the tie tolerance, for queries of these lengths."""
        if not lengths.max() < 1e30:
            raise InputError("a row is too far from the training rows to measure; is one of its values a code?")
        rounding = (np.sqrt(self.points.shape[1]) + 4) * np.finfo(self._rows.dtype).eps
        return rounding * self._longest * (lengths + self._longest) + TIE_TOLERANCE * (lengths + self._longest) ** 2

    def _neighborhoods(self, queries: Array, k: int, own: int | None) -> Neighborhoods | None:
        candidates = self._candidates(queries, k, own)
        if candidates is None:
            return None
        query, row = candidates
        distance = np.empty(len(query))
        step = max(1, (1 << 18) // queries.shape[1])
        for start in range(0, len(query), step):
            part = slice(start, start + step)
            first = queries[query[part]]
            second = self._scaled(self.points[row[part]])
            if self.similarity:
                distance[part] = -np.einsum("ij,ij->i", first, second)
            else:
                first -= second
                distance[part] = np.einsum("ij,ij->i", first, first)
        order = np.lexsort((row, distance, query))
        query = query[order]
        distance = distance[order]
        numbers = np.arange(len(queries))
        edge = distance[np.searchsorted(query, numbers) + k - 1]
        slack = TIE_TOLERANCE * (np.einsum("ij,ij->i", queries, queries) + np.abs(edge))
        within = distance <= (edge + slack)[query]
        query = query[within]
        distance = distance[within]
        inside = distance < (edge - slack)[query]
        share = (k - np.bincount(query, inside)) / np.bincount(query, ~inside)
        return Neighborhoods(
            query=query,
            row=row[order][within],
            distance=distance,
            weight=np.where(inside, 1.0, share[query]),
            starts=np.searchsorted(query, numbers),
            slack=slack,
        )

    def _candidates(self, queries: Array, k: int, own: int | None) -> tuple[Array, Array] | None:
        """Pairs of a query and a row, among which are all the nearest. None if they are too many to hold."""
        n_queries, p = queries.shape
        dtype = self._rows.dtype
        lengths = np.sqrt(np.einsum("ij,ij->i", queries, queries))
        margin = self._margin(lengths)
        extended = np.ones((n_queries, p + 1), dtype)
        extended[:, :p] = queries
        tile = max(TILE, 2 * k + 2)
        scores = np.empty((n_queries, min(tile, len(self._rows))), dtype)
        floor = np.empty(n_queries, dtype)  # a row that scores less is not among the nearest
        found: list[tuple[Array, Array, Array]] = []
        n_new = 0
        for start in range(0, len(self._rows), tile):
            rows = self._rows[start : start + tile]
            block = np.matmul(extended, rows.T, out=scores if len(rows) == scores.shape[1] else None)
            if own is not None:
                selves = np.arange(max(own, start), min(own + n_queries, start + len(rows)))
                block[selves - own, selves - start] = -np.inf
            if start == 0:
                floor[:] = np.partition(block, len(rows) - k, axis=1)[:, len(rows) - k] - margin
            active = np.flatnonzero(block.max(axis=1) >= floor)
            block = block if len(active) == n_queries else block[active]
            query, row = np.divmod(np.flatnonzero(block >= floor[active, None]), len(rows))
            found.append((active[query], start + row, block[query, row]))
            n_new += len(query) if start else 0
            if n_new > k * n_queries:
                found = [_raise_floor(found, floor, margin, k)]
                n_new = 0
            if len(found[0][0]) > MAX_CANDIDATES and n_queries > 1:
                return None
        return (found[0] if len(found) == 1 else _raise_floor(found, floor, margin, k))[:2]


def _raise_floor(
    found: list[tuple[Array, Array, Array]], floor: Array, margin: Array, k: int
) -> tuple[Array, Array, Array]:
    query, row, score = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((-score, query))
    floor[:] = score[order[np.searchsorted(query[order], np.arange(len(floor))) + k - 1]] - margin
    kept = score >= floor[query]
    return query[kept], row[kept], score[kept]


class FaissIndex(Index):
    """Approximate search: faiss's inverted file proposes the candidates. `recall` says what that costs."""

    def __init__(self, points: Array, similarity: bool = False) -> None:
        faiss = import_faiss()
        super().__init__(points, similarity)
        rows = np.ascontiguousarray(self._rows[:, :-1], dtype=np.float32)
        n_lists = max(1, min(int(np.sqrt(len(rows))), len(rows) // 40))
        metric = faiss.METRIC_INNER_PRODUCT if similarity else faiss.METRIC_L2
        self._faiss = faiss.index_factory(rows.shape[1], f"IVF{n_lists},Flat", metric)
        self._faiss.cp.min_points_per_centroid = 1
        self._faiss.cp.max_points_per_centroid = 64
        self._faiss.train(rows)
        self._faiss.add(rows)
        self._faiss.nprobe = max(8, n_lists // 16)

    def _candidates(self, queries: Array, k: int, own: int | None) -> tuple[Array, Array] | None:
        rows = self._faiss.search(queries.astype(np.float32), k + 1)[1]
        found = rows >= 0
        if own is not None:
            found &= rows != own + np.arange(len(queries))[:, None]
        if found.sum(axis=1).min() < k:
            return super()._candidates(queries, k, own)
        return np.nonzero(found)[0], rows[found]

    def recall(self, queries: Array, k: int) -> float:
        """The share of the k nearest rows that it finds, on a sample of the queries."""
        some = queries[:: -(-len(queries) // RECALL_QUERIES)]
        sign = -1.0 if self.similarity else 1.0
        edge = sign * Index(self.points, self.similarity).nearest(some, k)[1][:, -1:]
        return float(np.mean(sign * self.nearest(some, k)[1] <= edge + 1e-9 * np.abs(edge)))


def import_faiss() -> Any:
    try:
        import faiss
    except ImportError:
        raise InputError("`search: faiss` needs faiss; install it with: pip install faiss-cpu") from None
    return faiss


SEARCHES: dict[str, type[Index]] = {"exact": Index, "faiss": FaissIndex}


SAMPLE_ROWS = 2000
LEAST_AXES = 16
# Measuring one pair again costs about as much as so many pairs in a matrix product.
CHECK_COST = 100


def pairs_within(points: Array, others: Array | None, radius: float) -> Iterator[tuple[Array, Array, Array]]:
    """Rows of `points`, rows of `others` (or later rows of `points`), and their distances, a block at a time."""
    if radius < 0:
        return
    targets = points if others is None else others
    axes = _leading_axes(points, targets, radius)
    index = Index(targets if axes is None else targets @ axes)
    queries = None if others is None else points if axes is None else points @ axes
    step = max(1, (1 << 20) // points.shape[1])
    # The slack covers the rounding of the projection.
    for first, second in index.within(queries, radius + 1e-4 * (radius + index.unit)):
        for start in range(0, len(first), step):
            a = first[start : start + step]
            b = second[start : start + step]
            gaps = points[a].astype(np.float64) - targets[b]
            lengths = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
            is_near = lengths <= radius
            yield a[is_near], b[is_near], lengths[is_near]


def _leading_axes(points: Array, targets: Array, radius: float) -> Array | None:
    """As many principal axes as make the search cheapest on a sample; None if it is small anyway."""
    p = points.shape[1]
    if len(points) * len(targets) < 10 * SAMPLE_ROWS**2 or not 2 * LEAST_AXES < p <= SAMPLE_ROWS:
        return None
    rng = np.random.default_rng(0)
    left, right = (rows[rng.integers(len(rows), size=SAMPLE_ROWS)].astype(np.float64) for rows in (points, targets))
    axes = np.linalg.eigh(np.cov(np.vstack([left, right]), rowvar=False))[1][:, ::-1]
    left = left[:500] @ axes
    right = right @ axes
    squares = np.zeros((len(left), len(right)))
    costs = {}
    for start in range(0, p, LEAST_AXES):
        a, b = (rows[:, start : start + LEAST_AXES] for rows in (left, right))
        squares += np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T
        costs[start + LEAST_AXES] = start + CHECK_COST * p * np.mean(squares <= radius**2)
    return axes[:, : min(costs, key=costs.__getitem__)].astype(points.dtype)
