"""The inner loop: compare queries with the points of the cells that they reach.

The few pairs that pass the screen are measured from their differences, so that a distance does not
depend on the cell, the part or the direction in which it was found.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.embedding.cells import Cells
from sparsedist.embedding.districts import Queries
from sparsedist.embedding.screen import (
    BATCH_ROWS,
    SLAB_ROWS,
    Screen,
    distance_limit,
    fill_slab,
    round_rows,
    score_limit,
    score_panel,
)
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import (
    bits,
    lanes,
    load_first,
    load_wide,
    lowest_bit,
    minimum,
    prefetch,
    smallest,
    splat,
    splat_wide,
    store,
    total,
    where,
    wide_lanes,
)
from sparsedist.kernels.topk import offer

_LINE_BYTES = 64


class Table(NamedTuple):
    """The best so far for each query, ascending. The last column bounds what can still enter."""

    squared: Array
    keys: Array


def scan(
    points: Queries,
    cells: Cells,
    queries: Queries,
    rows: Array,
    gaps: Array,
    reach: float,
    table: Table,
    screen: Screen,
) -> None:
    """Offer query `rows[i]` the points of each cell c with `gaps[c, i]` < `reach` × its bound."""
    _scan(*read_only((points, cells, queries, rows, gaps)), reach, table, screen)


@kernel
def _scan(
    points: Queries,
    cells: Cells,
    queries: Queries,
    rows: Array,
    gaps: Array,
    reach: float,
    table: Table,
    screen: Screen,
) -> None:
    chosen, chosen_rows = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    reaches = np.empty(len(rows), gaps.dtype)
    for i in range(len(rows)):
        reaches[i] = reach * np.sqrt(table.squared[rows[i], -1])
    for cell in range(len(cells.centres)):
        for start in range(cells.starts[cell], cells.starts[cell + 1], SLAB_ROWS):
            count = _choose(gaps, cell, reaches, chosen)
            if count == 0:
                break
            size = min(SLAB_ROWS, cells.starts[cell + 1] - start)
            scale = fill_slab(points.X, start, start + size, cells.centres[cell], screen)
            for at in range(count):
                chosen_rows[at] = rows[chosen[at]]
            for first in range(0, count, BATCH_ROWS):
                batch = chosen_rows[first : min(first + BATCH_ROWS, count)]
                round_rows(queries.X, batch, cells.centres[cell], screen, screen.queries)
                if table.squared[batch[0], -1] == np.inf:
                    _first_bounds(batch, size, cells.radii[cell], scale, table, screen)
                _prefetch(queries.X, chosen_rows[first + len(batch) : count][:BATCH_ROWS], table)
                _compare(points, start, size, queries, batch, table, screen)
                for b in range(len(batch)):
                    reaches[chosen[first + b]] = reach * np.sqrt(table.squared[batch[b], -1])


@inline
def _choose(gaps: Array, cell: int, reaches: Array, chosen: Array) -> int:
    count = 0
    for at in range(0, len(reaches), lanes(gaps)):
        left = len(reaches) - at
        near = bits(load_first(gaps, (cell, at), left) < load_first(reaches, at, left))
        while near:
            chosen[count] = at + lowest_bit(near)
            count += 1
            near &= near - 1
    return count


@inline
def _prefetch(X: Array, rows: Array, table: Table) -> None:
    for row in rows:
        prefetch(table.squared, (row, table.squared.shape[1] - 1))
        for j in range(0, X.shape[1], _LINE_BYTES // X.itemsize):
            prefetch(X, (row, j))


@kernel
def _first_bounds(
    batch: Array, size: int, radius: float, scale: float, table: Table, screen: Screen
) -> None:
    """Bound the k-th distance before any list is touched, which saves most insertions.

    Each lane's best score belongs to another point. So k points besides the query itself score no
    worse than the (k + 1)-th best lane.
    """
    width, k = wide_lanes(screen.scores), table.squared.shape[1]
    best = np.full((len(batch), width), np.inf, np.float32)
    for p in range((size + width - 1) // width if k < width else 0):
        score_panel(screen, p, len(batch))
        for b in range(len(batch)):
            store(best, (b, 0), minimum(load_wide(best, (b, 0)), load_wide(screen.scores, (b, 0))))
    for b in range(len(batch)):
        scores, ranks = load_wide(best, (b, 0)), splat_wide(best, 0)
        for lane in range(width):
            ranks = where(scores >= best[b, lane], ranks + 1, ranks)
        bound = distance_limit(screen, b, smallest(where(ranks > k, scores, np.inf)), radius, scale)
        for place in range(k if table.squared[batch[b], 0] == np.inf else 0):
            table.squared[batch[b], place] = bound


@kernel
def _compare(
    points: Queries,
    start: int,
    size: int,
    queries: Queries,
    batch: Array,
    table: Table,
    screen: Screen,
) -> None:
    """Screening, measuring and inserting take turns, so that each runs without a wrong branch."""
    width = wide_lanes(screen.scores)
    limits, masks = np.empty(BATCH_ROWS, np.float32), np.empty((2, BATCH_ROWS), np.int64)
    pairs = np.empty((2, BATCH_ROWS * width), np.int64)
    squared = np.empty(BATCH_ROWS * width, table.squared.dtype)
    for b in range(len(batch)):
        limits[b] = score_limit(screen, b, table.squared[batch[b], -1])
    for p in range((size + width - 1) // width):
        score_panel(screen, p, len(batch))
        n_masks = n_pairs = 0
        for b in range(len(batch)):
            passed = bits(load_wide(screen.scores, (b, 0)) < limits[b])
            masks[0, n_masks], masks[1, n_masks] = b, passed
            n_masks += passed != 0
        for m in range(n_masks):
            b, passed = masks[0, m], masks[1, m]
            prefetch(table.keys, (batch[b], 0))
            prefetch(table.keys, (batch[b], table.keys.shape[1] - 1))
            while passed:
                pairs[0, n_pairs], pairs[1, n_pairs] = b, start + p * width + lowest_bit(passed)
                n_pairs += 1
                passed &= passed - 1
        n_near = 0
        for at in range(n_pairs):
            b, point = pairs[0, at], pairs[1, at]
            measured = _squared_distance(queries.X, batch[b], points.X, point)
            pairs[0, n_near], pairs[1, n_near], squared[n_near] = b, point, measured
            n_near += (measured <= table.squared[batch[b], -1]) & (
                points.keys[point] != queries.keys[batch[b]]
            )
        for at in range(n_near):
            offer(
                table.squared,
                table.keys,
                batch[pairs[0, at]],
                squared[at],
                points.keys[pairs[1, at]],
            )
        for m in range(n_masks):
            b = masks[0, m]
            limits[b] = score_limit(screen, b, table.squared[batch[b], -1])


@inline
def _squared_distance(Q: Array, row: int, X: Array, point: int) -> float:
    sums = splat(X, 0)
    for j in range(0, X.shape[1], lanes(X)):
        left = X.shape[1] - j
        difference = load_first(Q, (row, j), left) - load_first(X, (point, j), left)
        sums += difference * difference
    squared: float = total(sums)
    return squared
