"""A k-d tree, searched for a vector of neighbouring queries at a time.

Each lane holds one query and its list. A point enters all the lists at once, without a branch that
depends on any one of them. Row numbers ride in the lanes as floats, so must be below 2²⁴.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import (
    Vector,
    aligned_zeros,
    bits,
    lane_count,
    lanes,
    load,
    maximum,
    smallest,
    splat,
    store,
    total,
    where,
)

_LEAF_ROWS = 24
_PIVOT_SAMPLES = 15


class Tree(NamedTuple):
    """Node 0 is the root, and a node's two children lie side by side."""

    columns: Array  # (d + 1, n): the coordinates, and last the rows' numbers
    nodes: Array  # (nodes, 3): the start and stop of its points, and its first child or 0
    boxes: Array  # (nodes, 2, d + 1): the least and the greatest of each column


def build(X: Array) -> Tree:
    columns = np.empty((X.shape[1] + 1, len(X)), X.dtype)
    columns[:-1], columns[-1] = X.T, np.arange(len(X))
    # Pages that are never written cost nothing, so there is room for a leaf a row.
    boxes = np.empty((2 * len(X), 2, len(columns)), X.dtype)
    tree = Tree(columns, np.empty((len(boxes), 3), np.int64), boxes)
    scratch = (
        np.empty(len(X), np.uint32),
        np.empty(len(X), X.dtype),
        np.empty(_PIVOT_SAMPLES, X.dtype),
    )
    count = _grow(tree, *scratch)
    return Tree(columns, tree.nodes[:count], tree.boxes[:count])


def nearest(tree: Tree, start: int, stop: int, k: int) -> tuple[Array, Array]:
    """Squared distances and row numbers of the k nearest others, for the points `start:stop`."""
    dtype = tree.columns.dtype
    queries, best = (
        aligned_zeros((n, lane_count(dtype)), dtype) for n in (len(tree.columns), 2 * k)
    )
    squared, ids = np.empty((stop - start, k), dtype), np.empty((stop - start, k), np.int32)
    _search(
        read_only(tree), start, queries, best, np.empty(len(tree.nodes), np.int64), squared, ids
    )
    return squared, ids


@kernel
def _grow(tree: Tree, places: Array, moved: Array, sample: Array) -> int:
    """Split across the longest side, near the median; equal points by their row numbers."""
    columns, nodes, boxes = tree
    nodes[0, 0], nodes[0, 1], node, count = 0, columns.shape[1], 0, 1
    while node < count:
        start, stop = nodes[node, 0], nodes[node, 1]
        axis, longest = len(columns) - 1, 0.0
        for j in range(len(columns)):
            low, high = _extent(columns[j, start:stop])
            boxes[node, 0, j], boxes[node, 1, j] = low, high
            if j < len(columns) - 1 and high - low > longest:
                axis, longest = j, high - low
        nodes[node, 2] = count if stop - start > _LEAF_ROWS else 0
        if stop - start > _LEAF_ROWS:
            values = columns[axis, start:stop]
            pivot = _median_of_some(values, sample)
            if pivot == boxes[node, 0, axis]:
                pivot = np.nextafter(np.float64(pivot), np.inf)
            middle = start + _places(values, pivot, places)
            for j in range(len(columns)):
                _move(columns[j, start:stop], places, moved)
            nodes[count, 0], nodes[count, 1] = start, middle
            nodes[count + 1, 0], nodes[count + 1, 1] = middle, stop
            count += 2
        node += 1
    return count


@inline
def _extent(values: Array) -> tuple[float, float]:
    if len(values) < lanes(values):
        low = high = values[0]
        for value in values:
            low, high = min(low, value), max(high, value)
        return low, high
    negated = highs = splat(values, -np.inf)
    for at in range(0, len(values), lanes(values)):
        some = load(values, min(at, len(values) - lanes(values)))
        negated, highs = maximum(negated, 0 - some), maximum(highs, some)
    return smallest(0 - negated), -smallest(0 - highs)


@inline
def _median_of_some(values: Array, sample: Array) -> float:
    for i in range(len(sample)):
        sample[i] = values[i * len(values) // len(sample)]
    median = np.inf
    for value in sample:
        rank = 0
        for i in range(len(sample)):
            rank += sample[i] <= value
        median = min(median, value if 2 * rank > len(sample) else np.inf)
    return median


@inline
def _places(values: Array, pivot: float, places: Array) -> int:
    """Where each value goes if those below the pivot come first; and how many these are."""
    count = 0
    for i in range(len(values)):
        count += values[i] < pivot
    below = 0
    for i in range(len(values)):
        is_below = values[i] < pivot
        places[i] = below if is_below else count + i - below
        below += is_below
    return count


@inline
def _move(values: Array, places: Array, moved: Array) -> None:
    for i in range(len(values)):
        moved[places[i]] = values[i]
    for i in range(len(values)):
        values[i] = moved[i]


@kernel
def _search(
    tree: Tree, start: int, queries: Array, best: Array, pending: Array, squared: Array, ids: Array
) -> None:
    """Rows 2i and 2i + 1 of `best` hold each query's i-th squared distance and row number."""
    columns, nodes, boxes = tree
    d, k, width = len(columns) - 1, squared.shape[1], lanes(best)
    for first in range(0, len(squared), width):
        for j in range(d + 1):
            for lane in range(width):
                queries[j, lane] = columns[j, start + min(first + lane, len(squared) - 1)]
        for place in range(2 * k):
            store(best, (place, 0), splat(best, np.inf))
        pending[0], depth = 0, 1
        while depth > 0:
            depth -= 1
            node = pending[depth]
            if not bits(_beats(_to_box(queries, boxes, node), boxes[node, 0, d], best, k - 1)):
                continue
            child = nodes[node, 2]
            if child > 0:
                left, right = _to_box(queries, boxes, child), _to_box(queries, boxes, child + 1)
                nearer = np.int64(total(right) < total(left))
                pending[depth], pending[depth + 1] = child + 1 - nearer, child + nearer
                depth += 2
            else:
                for point in range(nodes[node, 0], nodes[node, 1]):
                    _offer(queries, columns, point, best)
        for lane in range(min(width, len(squared) - first)):
            for place in range(k):
                squared[first + lane, place] = best[2 * place, lane]
                ids[first + lane, place] = np.int32(best[2 * place + 1, lane])


@inline
def _to_box(queries: Array, boxes: Array, node: int) -> Vector:
    squared = splat(queries, 0)
    for j in range(len(queries) - 1):
        at = load(queries, (j, 0))
        outside = maximum(maximum(boxes[node, 0, j] - at, at - boxes[node, 1, j]), 0)
        squared += outside * outside
    return squared


@inline
def _beats(squared: Vector, row: float, best: Array, place: int) -> Vector:
    """Ties go to the lower row number."""
    held = load(best, (2 * place, 0))
    return (squared < held) | ((squared == held) & (load(best, (2 * place + 1, 0)) > row))


@inline
def _offer(queries: Array, columns: Array, point: int, best: Array) -> None:
    d, place = len(queries) - 1, len(best) // 2 - 1
    squared, row = splat(queries, 0), columns[d, point]
    for j in range(d):
        difference = load(queries, (j, 0)) - columns[j, point]
        squared += difference * difference
    squared = where(load(queries, (d, 0)) == row, np.inf, squared)
    enters = _beats(squared, row, best, place)
    if not bits(enters):
        return
    # From the back: an entry moves down where the point beats it, and the point lands behind it.
    while place > 0:
        passes = _beats(squared, row, best, place - 1)
        _shift(best, 2 * place, passes, where(enters, squared, load(best, (2 * place, 0))))
        _shift(best, 2 * place + 1, passes, where(enters, row, load(best, (2 * place + 1, 0))))
        enters, place = passes, place - 1
        if place % 16 == 15 and not bits(enters):
            return
    store(best, (0, 0), where(enters, squared, load(best, (0, 0))))
    store(best, (1, 0), where(enters, row, load(best, (1, 0))))


@inline
def _shift(best: Array, at: int, moves: Vector, otherwise: Vector) -> None:
    store(best, (at, 0), where(moves, load(best, (at - 2, 0)), otherwise))
