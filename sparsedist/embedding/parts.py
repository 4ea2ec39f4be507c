"""Shuffle the points once, into parts of nearby districts. A part is what one task holds."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from sparsedist.arrays import Array
from sparsedist.embedding.cells import Cells, divide
from sparsedist.embedding.districts import Districts, Queries, locate, plan_districts
from sparsedist.embedding.lists import Wanted, make_keys, positions_of
from sparsedist.embedding.points import Points, Source, runs, stack
from sparsedist.embedding.shuffle import shuffle
from sparsedist.engine import Graph, Held, Ref, Workers

K = TypeVar("K")

_PART_BYTES = 48 * 2**20
# The points from other parts that one task holds beside its own.
GUEST_BYTES = 16 * 2**20
# Parts up to this share of the workers' memory stay in it, with as much again for their guests.
_RESIDENT_SHARE = 0.2
# Every pair of parts costs a few tasks, so beyond this many the parts grow instead.
MOST_PARTS = 256
_PARTS_A_THREAD = 6
_USUAL_BALL = 32


class Part(NamedTuple):
    """Points sorted by district and cell."""

    points: Queries
    cells: dict[int, Cells]  # by district

    def rows_at(self, positions: Array) -> tuple[Array, Array]:
        """The part's rows at those `positions` that it holds, and which positions these are."""
        rows = positions - positions_of(self.points.keys[0])
        inside = np.flatnonzero((rows >= 0) & (rows < len(self.points.keys)))
        return rows[inside], inside


class Atlas(NamedTuple):
    """Where everything is, small enough for every task to have."""

    districts: Districts
    holds: Array  # (parts, districts): whether the part has points of the district

    def members(self, part: int) -> Array:
        return np.flatnonzero(self.holds[part])


class Layout(NamedTuple):
    """The driver's view of the parts, which stay with the workers."""

    workers: Workers
    atlas: Atlas
    parts: Sequence[Held]
    bounds: Array  # part i holds the positions bounds[i]:bounds[i + 1]
    row_bytes: float  # of a point with its list
    memory: int  # of all workers together

    @property
    def spills(self) -> bool:
        """Whether most parts will have to come back from the workers' disks."""
        n_bytes = self.row_bytes * self.bounds[-1]
        return self.workers.client is not None and bool(n_bytes > _RESIDENT_SHARE * self.memory)

    @property
    def room_for_guests(self) -> float:
        """The bytes of queries that may be under way, in memory or else on disk."""
        return (
            2 * self.row_bytes * self.bounds[-1] if self.spills else _RESIDENT_SHARE * self.memory
        )

    def settled(self, graph: Graph, pieces: dict[K, Ref]) -> dict[K, Ref]:
        """Pieces of parts, cut now if parts spill: else Dask would read each for every piece."""
        if not self.spills:
            return pieces
        return dict(zip(pieces, graph.run(keep=list(pieces.values()))[1], strict=True))


def lay_out(
    source: Source, wanted: Wanted, part_rows: int | None, rng: np.random.Generator
) -> Layout:
    rows, districts = source.rows, plan_districts(source, rng)
    graph = rows.graph()
    shared = graph.value(districts)
    located = [graph.call(locate, points, shared) for points in source.blocks(graph, nest=True)]
    tallies = [graph.call(_tally, each, len(districts.classes)) for each in located]
    tallied, homes = graph.run(tallies, located)

    counts = np.array(tallied)
    size = rows.dtype.itemsize
    row_bytes = rows.n_features * size + (wanted.k or _USUAL_BALL) * (size + 8)
    n_parts = math.ceil(source.n_points / part_rows) if part_rows else _count(source, row_bytes)
    destinations = _pack(counts, min(n_parts, MOST_PARTS))
    bounds = np.cumsum([0, *np.bincount(destinations[counts > 0], counts[counts > 0])], dtype=int)

    sent = [(destinations == part) & (counts > 0) for part in range(len(bounds) - 1)]
    parts = _assemble(rows.workers, shuffle(source, homes, destinations, counts), bounds, rng)
    atlas = Atlas(districts, np.array([each.any(axis=0) for each in sent]))
    return Layout(rows.workers, atlas, parts, bounds, row_bytes, rows.workers.memory())


def make_part(pieces: list[Points], start: int, seed: int) -> Part:
    """Layout points whose `classes` are their districts, and number them from position `start`."""
    rng, cells = np.random.default_rng(seed), {}
    sizes = np.bincount(np.concatenate([piece.classes for piece in pieces]))
    homes = np.repeat(np.arange(len(sizes)), sizes)
    X, ids = np.empty((len(homes), pieces[0].X.shape[1]), pieces[0].X.dtype), np.empty_like(homes)
    spans = [dict(runs(piece.classes)) for piece in pieces]
    for district, rows in runs(homes):
        found = [(p, s[district]) for p, s in zip(pieces, spans, strict=True) if district in s]
        members = stack([Points._make(column[span] for column in piece) for piece, span in found])
        cells[district], order = divide(members.X, rows.start, rng)
        # With the default mode, `take` would fill a buffer first.
        members.X.take(order, axis=0, out=X[rows], mode="clip")
        ids[rows] = members.ids[order]
    return Part(Queries(X, make_keys(ids, start + np.arange(len(ids))), homes), cells)


def _assemble(
    workers: Workers, pieces: list[list[Held]], bounds: Array, rng: np.random.Generator
) -> list[Held]:
    """Make the parts a few at a time, and let go of their pieces, so as not to hold all twice."""
    parts: list[Held] = []
    while pieces:
        graph = Graph(workers)
        starts = bounds[len(parts) : -1][: _PARTS_A_THREAD * workers.threads()].tolist()
        made = [graph.call(make_part, pieces.pop(0), at, int(rng.integers(2**31))) for at in starts]
        parts += graph.run(keep=made)[1]
    return workers.spread(parts)


def _count(source: Source, row_bytes: int) -> int:
    """Enough to share out and to fit in memory, yet few enough that pairs grow only as n."""
    if source.n_points**2 * (source.rows.n_features + 16) < 2e8:
        return 1
    for_speed = 2 * math.ceil(math.sqrt(source.n_points) / 180)
    return max(for_speed, math.ceil(source.n_points * row_bytes / _PART_BYTES))


def _pack(counts: Array, n_parts: int) -> Array:
    """(blocks, districts): the part for each block's points of each district.

    Districts fill the parts in order. Only one that is larger than a part is cut, between blocks.
    """
    totals, size = counts.sum(axis=0), counts.sum() / n_parts
    within = np.where(totals > size, np.cumsum(counts, axis=0) - counts / 2, totals / 2)
    parts = ((np.cumsum(totals) - totals + within) // size).astype(np.int64)
    renumbered: Array = np.searchsorted(np.unique(parts[counts > 0]), parts)
    return renumbered


def _tally(homes: Array, n_districts: int) -> Array:
    return np.bincount(homes, minlength=n_districts)
