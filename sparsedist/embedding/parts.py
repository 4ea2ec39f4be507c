"""Shuffle the points once, into parts of nearby districts. A part is what one task holds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.embedding.cells import Cells, divide
from sparsedist.embedding.districts import Districts, Queries, locate, plan_districts
from sparsedist.embedding.lists import make_keys
from sparsedist.embedding.points import Points, Source, runs, select, stack
from sparsedist.engine import Graph, Workers
from sparsedist.engine.graph import Held

_PART_BYTES = 64 * 2**20
# Every pair of parts costs a few tasks, so beyond this many the parts grow instead.
MOST_PARTS = 256
_PARTS_A_THREAD = 6


class Part(NamedTuple):
    """Points sorted by district and cell."""

    points: Queries
    cells: dict[int, Cells]  # by district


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
    n_bytes: int


def lay_out(source: Source, part_rows: int | None, rng: np.random.Generator) -> Layout:
    rows, districts = source.rows, plan_districts(source, rng)
    graph = rows.graph()
    shared = graph.value(districts)
    located = [graph.call(locate, points, shared) for points in source.blocks(graph)]
    tallies = [graph.call(_tally, each, len(districts.classes)) for each in located]
    tallied, homes = graph.run(tallies, located)

    counts = np.array(tallied)
    n_parts = math.ceil(source.n_points / part_rows) if part_rows else _count_parts(source)
    destinations = _pack(counts, min(n_parts, MOST_PARTS))
    bounds = np.cumsum([0, *np.bincount(destinations[counts > 0], counts[counts > 0])], dtype=int)

    sent = [(destinations == part) & (counts > 0) for part in range(len(bounds) - 1)]
    parts = _assemble(rows.workers, _cut(source, homes, sent), bounds, rng)
    atlas = Atlas(districts, np.array([each.any(axis=0) for each in sent]))
    return Layout(rows.workers, atlas, parts, bounds, rows.n_bytes)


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


def _cut(source: Source, homes: list[Held], sent: list[Array]) -> list[list[Held]]:
    """For each part, its piece of each block.

    This is a run of its own: otherwise Dask would work part by part, and load every block for each.
    """
    graph = source.rows.graph()
    picks = {
        (part, block): graph.call(_pick, points, homes[block], districts[block])
        for block, points in enumerate(source.blocks(graph))
        for part, districts in enumerate(sent)
        if districts[block].any()
    }
    pieces: list[list[Held]] = [[] for _ in sent]
    for (part, _), piece in zip(picks, graph.run(keep=list(picks.values()))[1], strict=True):
        pieces[part].append(piece)
    return pieces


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


def _count_parts(source: Source) -> int:
    """Enough to share out and to fit in memory, yet few enough that pairs grow only as n."""
    if source.n_points**2 * (source.rows.n_features + 16) < 2e8:
        return 1
    for_speed = 2 * math.ceil(math.sqrt(source.n_points) / 180)
    return max(for_speed, math.ceil(source.rows.n_bytes / _PART_BYTES))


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


def _pick(points: Points, homes: Array, sent: Array) -> Points:
    rows = np.flatnonzero(sent[homes])
    order = np.argsort(homes[rows].astype(np.min_scalar_type(len(sent))), kind="stable")
    return select(points._replace(classes=homes), rows[order])
