"""Shuffle the points once, into parts of nearby districts. A part is what one task holds."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np

from sparsedist.arrays import Array
from sparsedist.embedding.cells import Cells, divide
from sparsedist.embedding.districts import Districts, Queries, locate, plan_districts
from sparsedist.embedding.lists import Wanted, make_keys, positions_of
from sparsedist.embedding.points import Points, Source, runs, select, stable_order, stack
from sparsedist.embedding.stowing import opened, stow, wait_for_paused
from sparsedist.engine import Graph, Held, Ref, Workers, nested

T = TypeVar("T")

_PART_BYTES = 40 * 2**20
# The points from other parts that one task holds beside its own.
GUEST_BYTES = 16 * 2**20
# Every pair of parts costs a few tasks, so beyond this many the parts grow instead.
MOST_PARTS = 256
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
    parts: Sequence[Held]  # each a `Part`, or one that is stowed
    bounds: Array  # part i holds the positions bounds[i]:bounds[i + 1]
    row_bytes: float  # of a point with its list
    room: float  # the bytes of points that may be under way between parts


class PartGraph(Graph):
    """A graph whose tasks go to their parts. Left to itself, Dask would often move the parts."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.workers)
        self._layout = layout
        self._places: dict[Any, Held] = {}

    def at(self, part: int, function: Callable[..., Any], *args: Any) -> Ref:
        """Add the call `function(the part, *args)`."""
        ref = self.call(function, nested(opened, self._layout.parts[part]), *args)
        self._places[ref.key] = self._layout.parts[part]
        return ref

    def run(self, *args: Any, **options: Any) -> tuple[list[Any], list[Held]]:
        if (client := self._layout.workers.client) is None:
            return super().run(*args, **options)
        wait_for_paused(client)
        holders = client.who_has(self._layout.parts)
        homes = {key: list(holders.get(held.key, ())) for key, held in self._places.items()}
        with dask.annotate(workers=defaultdict(list, homes).__getitem__, allow_other_workers=True):
            return super().run(*args, **options)


def batches(items: Iterable[T], sizes: Iterable[float], limit: float) -> Iterator[list[T]]:
    """Consecutive items whose sizes add up to at most `limit`, or else one."""
    batch: list[T] = []
    used = 0.0
    for item, size in zip(items, sizes, strict=True):
        if batch and used + size > limit:
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += size
    if batch:
        yield batch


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
    destinations = _pack(counts, min(n_parts, MOST_PARTS), GUEST_BYTES / row_bytes)
    bounds = np.cumsum([0, *np.bincount(destinations[counts > 0], counts[counts > 0])], dtype=int)

    holds = np.array(
        [((destinations == p) & (counts > 0)).any(axis=0) for p in range(len(bounds) - 1)]
    )
    # The shuffle holds the points twice, and later as many again may be visiting.
    room = rows.workers.cache_room() / 2
    on_disk = source.n_points * row_bytes > room
    parts = _shuffle(source, homes, np.where(counts > 0, destinations, -1), bounds, on_disk, rng)
    room = max(room / 2, 2 * GUEST_BYTES * rows.workers.threads())
    return Layout(rows.workers, Atlas(districts, holds), parts, bounds, row_bytes, room)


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


def _shuffle(
    source: Source,
    homes: list[Held],
    destinations: Array,
    bounds: Array,
    on_disk: bool,
    rng: np.random.Generator,
) -> list[Held]:
    """Block b's points of district d go to part `destinations[b, d]`, which ascends with d."""
    workers, graph = source.rows.workers, source.rows.graph()

    def kept(graph: Graph, calls: list[tuple[Any, ...]], together: int = 1) -> list[Held]:
        refs = [
            graph.call(stow, nested(*c), together) if on_disk else graph.call(*c) for c in calls
        ]
        return graph.run(keep=refs, spread=True)[1]

    pairs = zip(source.blocks(graph, nest=True), homes, strict=True)
    # A run of blocks lies with one worker. From disk, each thread takes one part at a time.
    run, n_parts, parts = workers.run_length(len(homes)), len(bounds) - 1, []
    blocks = kept(graph, [(_by_district, *pair) for pair in pairs], run)
    seeds, step = rng.integers(2**31, size=n_parts), workers.threads() if on_disk else n_parts
    for first in range(0, n_parts, step):
        graph, batch = Graph(workers), range(first, min(first + step, n_parts))
        picks = {
            (part, at): graph.call(_pick, blocks[at : at + run], sent)
            for part in batch
            for at in range(0, len(blocks), run)
            if (sent := destinations[at : at + run] == part).any()
        }
        wait_for_paused(workers.client)
        # A run of its own, so that pieces are cut where the blocks are.
        pieces: dict[int, list[Held]] = {part: [] for part in batch}
        for (part, _), held in zip(picks, graph.run(keep=list(picks.values()))[1], strict=True):
            pieces[part].append(held)
        calls = [(make_part, pieces.pop(i), int(bounds[i]), int(seeds[i])) for i in batch]
        parts += kept(Graph(workers), calls)
        del calls, held
    return parts


def _by_district(points: Points, homes: Array) -> Points:
    return select(points._replace(classes=homes), stable_order(homes))


def _pick(blocks: list[Any], sent: Array) -> Points:
    """The points of the districts that each block has `sent`, by district."""
    pieces = []
    for points, districts in zip(map(opened, blocks), map(np.flatnonzero, sent), strict=True):
        if len(districts):
            span = slice(*np.searchsorted(points.classes, (districts[0], districts[-1] + 1)))
            pieces.append(Points._make(column[span] for column in points))
    if len(pieces) == 1:
        return pieces[0]
    points = stack(pieces)
    return select(points, stable_order(points.classes))


def _count(source: Source, row_bytes: int) -> int:
    """Enough to share out and to fit in memory, yet few enough that pairs grow only as n."""
    if source.n_points**2 * (source.rows.n_features + 16) < 2e8:
        return 1
    for_speed = 2 * math.ceil(math.sqrt(source.n_points) / 180)
    return max(for_speed, math.ceil(source.n_points * row_bytes / _PART_BYTES))


def _pack(counts: Array, n_parts: int, bulky: float) -> Array:
    """(blocks, districts): the part for each block's points of each district.

    Districts fill the parts in order. Only one larger than a part, or than `bulky`, is cut.
    """
    totals, size = counts.sum(axis=0), counts.sum() / n_parts
    within = np.where(totals > min(size, bulky), np.cumsum(counts, axis=0) - counts / 2, totals / 2)
    parts = ((np.cumsum(totals) - totals + within) // size).astype(np.int64)
    renumbered: Array = np.searchsorted(np.unique(parts[counts > 0]), parts)
    return renumbered


def _tally(homes: Array, n_districts: int) -> Array:
    return np.bincount(homes, minlength=n_districts)
