"""The inner loop: compare queries with the points of the cells that they reach.

Pairs are screened by ‖q‖² + ‖y‖² − 2 q·y in float32, with both centred on the cell and a margin for
rounding. The few that pass are measured again from their differences, so that a distance does not
depend on the cell, the part or the direction in which it was found.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.embedding.cells import Cells
from sparsedist.embedding.districts import Queries
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.products import four_products
from sparsedist.kernels.simd import (
    Vector,
    aligned_zeros,
    bits,
    lane_count,
    lanes,
    load_first,
    load_wide,
    lowest_bit,
    splat,
    store,
    total,
    wide_lanes,
)
from sparsedist.kernels.topk import offer

_SLAB_ROWS = 1024  # the points that are transposed at a time
_BATCH_ROWS = 32  # the queries that stay in the first-level cache beside one panel


class Table(NamedTuple):
    """The best so far for each query, ascending. The last column bounds what can still enter."""

    squared: Array
    keys: Array


class Scratch(NamedTuple):
    panels: Array  # (panels, d, lanes): a slab of centred points
    halves: Array  # ‖y‖²/2 of each, less the margin
    batch: Array  # (queries, d): centred queries
    norms: Array  # ‖q‖² of each, less the margin
    limits: Array  # a pair passes if ‖y‖²/2 − q·y is at most this
    scores: Array
    margin: float

    @classmethod
    def for_width(cls, n_features: int) -> "Scratch":
        width = lane_count(np.float32, wide=True)
        shapes = (
            (_SLAB_ROWS // width, n_features, width),
            (_SLAB_ROWS,),
            (_BATCH_ROWS, n_features),
            *[(_BATCH_ROWS,)] * 2,
            (4, width),
        )
        margin = (n_features + 16) * float(np.finfo(np.float32).eps)
        return cls._make([*(aligned_zeros(shape, np.float32) for shape in shapes), margin])


def scan(
    points: Queries,
    cells: Cells,
    queries: Queries,
    rows: Array,
    gaps: Array,
    reach: float,
    table: Table,
    scratch: Scratch,
) -> None:
    """Offer query `rows[i]` the points of each cell c with `gaps[c, i]` < `reach` × its bound."""
    inputs = points.X, points.keys, cells.starts, cells.centres, queries.X, queries.keys, rows, gaps
    _scan(*read_only(inputs), reach, table, scratch)


@kernel
def _scan(
    X: Array,
    keys: Array,
    starts: Array,
    centres: Array,
    Q: Array,
    query_keys: Array,
    rows: Array,
    gaps: Array,
    reach: float,
    table: Table,
    scratch: Scratch,
) -> None:
    chosen, reaches = np.empty(len(rows) + 1, np.int64), np.empty(len(rows), X.dtype)
    for i in range(len(rows)):
        reaches[i] = reach * np.sqrt(table.squared[rows[i], -1])
    for cell in range(len(centres)):
        for start in range(starts[cell], starts[cell + 1], _SLAB_ROWS):
            count = _choose(gaps, cell, reaches, chosen)
            if count == 0:
                break
            stop = min(start + _SLAB_ROWS, starts[cell + 1])
            _fill_slab(X, start, stop, centres, cell, scratch)
            for first in range(0, count, _BATCH_ROWS):
                batch = chosen[first : min(first + _BATCH_ROWS, count)]
                _fill_batch(Q, rows, batch, centres, cell, table, scratch)
                _compare(X, keys, start, stop, Q, query_keys, rows, batch, table, scratch)
                for i in batch:
                    reaches[i] = reach * np.sqrt(table.squared[rows[i], -1])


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
def _fill_slab(X: Array, start: int, stop: int, centres: Array, cell: int, out: Scratch) -> None:
    width = wide_lanes(out.panels)
    for p in range((stop - start + width - 1) // width):
        first = start + p * width
        for lane in range(width):
            row = min(first + lane, stop - 1)
            for j in range(X.shape[1]):
                out.panels[p, j, lane] = X[row, j] - centres[cell, j]
        norms = load_wide(out.panels, (p, 0, 0)) * 0
        for j in range(X.shape[1]):
            norms += load_wide(out.panels, (p, j, 0)) * load_wide(out.panels, (p, j, 0))
        store(out.halves, p * width, norms * (0.5 - 0.5 * out.margin))
        for lane in range(stop - first, width):
            out.halves[p * width + lane] = np.nan


@inline
def _fill_batch(
    Q: Array, rows: Array, batch: Array, centres: Array, cell: int, table: Table, out: Scratch
) -> None:
    for b in range(len(batch)):
        row, norm = rows[batch[b]], np.float32(0)
        for j in range(Q.shape[1]):
            value = np.float32(Q[row, j] - centres[cell, j])
            out.batch[b, j] = value
            norm += value * value
        out.norms[b] = norm * (1 - out.margin)
        _set_limit(out, b, table.squared[row, -1])
    for b in range(len(batch), len(out.limits)):
        out.limits[b] = np.nan


@inline
def _set_limit(scratch: Scratch, b: int, bound: float) -> None:
    # The constant lets through whatever underflowed.
    scratch.limits[b] = 0.5 * (bound * (1 + scratch.margin) - scratch.norms[b]) + 1e-36


@inline
def _compare(
    X: Array,
    keys: Array,
    start: int,
    stop: int,
    Q: Array,
    query_keys: Array,
    rows: Array,
    batch: Array,
    table: Table,
    scratch: Scratch,
) -> None:
    width, limits = wide_lanes(scratch.panels), scratch.limits
    for p in range((stop - start + width - 1) // width):
        for b in range(0, len(batch), 4):
            one, two, three, four = four_products(scratch.batch, b, scratch.panels[p], X.shape[1])
            halves = load_wide(scratch.halves, p * width)
            passed = (
                _screen(halves - one, scratch, b, 0),
                _screen(halves - two, scratch, b, 1),
                _screen(halves - three, scratch, b, 2),
                _screen(halves - four, scratch, b, 3),
            )
            if passed[0] | passed[1] | passed[2] | passed[3] == 0:
                continue
            for t in range(4):
                waiting = passed[t]
                while waiting:
                    lane = lowest_bit(waiting)
                    waiting &= waiting - 1
                    row, point = rows[batch[b + t]], start + p * width + lane
                    if scratch.scores[t, lane] <= limits[b + t] and keys[point] != query_keys[row]:
                        squared = _squared_distance(Q, row, X, point)
                        offer(table.squared, table.keys, row, squared, keys[point])
                        _set_limit(scratch, b + t, table.squared[row, -1])


@inline
def _screen(scores: Vector, scratch: Scratch, b: int, t: int) -> int:
    store(scratch.scores, (t, 0), scores)
    passed: int = bits(scores <= scratch.limits[b + t])
    return passed


@inline
def _squared_distance(Q: Array, row: int, X: Array, point: int) -> float:
    sums = splat(X, 0)
    for j in range(0, X.shape[1], lanes(X)):
        left = X.shape[1] - j
        difference = load_first(Q, (row, j), left) - load_first(X, (point, j), left)
        sums += difference * difference
    squared: float = total(sums)
    return squared
