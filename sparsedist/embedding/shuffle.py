"""Send every point from its block to its part, in pieces that a cluster can spill to disk."""

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from sparsedist.arrays import Array
from sparsedist.embedding.points import Points, Source, select, stable_order, stack
from sparsedist.engine import Graph, Held, Ref

T = TypeVar("T")

# A piece for each block and part is a task. Beyond this many, moving the points twice is cheaper.
_MOST_PIECES = 2048


def shuffle(
    source: Source, homes: list[Held], destinations: Array, counts: Array
) -> list[list[Held]]:
    """For each part its pieces, whose `classes` are districts: ascending, and then in input order.

    Block b has `counts[b, d]` points with d among their `homes`, for part `destinations[b, d]`.
    """
    graph, n_parts = source.rows.graph(), int(destinations[counts > 0].max()) + 1
    sizes = np.array(
        [np.bincount(*row, n_parts)[:n_parts] for row in zip(destinations, counts, strict=True)]
    )
    blocks = [
        graph.call(_address, *each)
        for each in zip(source.blocks(graph, nest=True), homes, destinations, strict=True)
    ]
    if np.count_nonzero(sizes) <= _MOST_PIECES or n_parts < 4:
        return _cut(graph, blocks, sizes, 1)
    width = math.isqrt(n_parts)
    groups, graph = _cut(graph, blocks, sizes, width), Graph(source.rows.workers)
    blocks, joined_sizes = [], []
    for group, pieces in enumerate(groups):
        inside = sizes * (np.arange(n_parts) // width == group)
        inside = inside[inside.any(axis=1)]
        for batch in batches(range(len(pieces)), inside.sum(axis=1), sizes.sum(axis=1).max()):
            blocks.append(graph.call(stack, [pieces[at] for at in batch]))
            joined_sizes.append(inside[batch].sum(axis=0))
    return _cut(graph, blocks, np.array(joined_sizes), 1)


def batches(items: Iterable[T], sizes: Iterable[float], limit: float) -> Iterator[list[T]]:
    """Consecutive items whose sizes add up to at most `limit`, or else one. Empty ones drop out."""
    batch: list[T] = []
    used = 0.0
    for item, size in zip(items, sizes, strict=True):
        if batch and used + size > limit:
            yield batch
            batch, used = [], 0
        if size:
            batch.append(item)
            used += size
    if batch:
        yield batch


def _cut(graph: Graph, blocks: list[Ref], sizes: Array, width: int) -> list[list[Held]]:
    """For each run of `width` parts, its piece of each block.

    This is a run of its own: otherwise Dask would work part by part, and load every block for each.
    """
    totals = np.add.reduceat(sizes, np.arange(0, sizes.shape[1], width), axis=1)
    places = np.argwhere(totals).tolist()
    picks = [graph.call(_pick, blocks[block], group, width) for block, group in places]
    pieces: list[list[Held]] = [[] for _ in totals.T]
    for (_, group), piece in zip(places, graph.run(keep=picks)[1], strict=True):
        pieces[group].append(piece)
    return pieces


def _address(points: Points, homes: Array, destinations: Array) -> Points:
    """On the way, a point's class holds its part above its district."""
    return points._replace(classes=destinations[homes] << 32 | homes)


def _pick(points: Points, group: int, width: int) -> Points:
    parts = points.classes >> 32
    rows = np.flatnonzero((group * width <= parts) & (parts < (group + 1) * width))
    if width > 1:
        return select(points, rows)
    homes = points.classes[rows] & 0xFFFFFFFF
    order = stable_order(homes)
    return select(points, rows[order])._replace(classes=homes[order])
