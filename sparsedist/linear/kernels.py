"""The pass over rows that all solvers share, and the sparse deltas that join parallel passes.

A *table* is the (d + 1, 2) float64 state of one weight vector: a pair for each feature, side by
side so that it costs one cache miss, and a last one for the intercept.
"""

import math
from typing import TypeAlias

import numpy as np

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import Vector, lanes, load, splat, store, store_first, total
from sparsedist.linear.intrinsics import add_pair, add_pairs, first_lane, gather_pairs
from sparsedist.linear.losses import slope
from sparsedist.linear.rules import Moment, Rule, changes_of, moment_at, weights_of
from sparsedist.linear.staging import SLACK, Transform, request, stage

# Rows are requested, and later staged, this far ahead of the one being learnt. Staging in turn
# requests the row's pairs, so that nothing waits for memory.
_REQUEST_AHEAD, _STAGE_AHEAD, _RING = 10, 3, 4

# A staged row: its columns, its values, and their number.
Entries: TypeAlias = tuple[Array, Array, int]


@kernel
def learn(
    rows: Array,
    single: bool,
    transform: Transform,
    table: Array,
    rule: Rule,
    t: float,
    boost: float,
    scores: Array,
) -> None:
    """Write each row's score, then learn from it as from `boost` such rows, changing `table`.

    `rows` are `staging.ROW`s, with float32 values if `single`; t rows came before them. With a
    boost of 0 they are only scored, and the table is not written to.
    """
    width = 0
    for i in range(len(rows)):
        width = max(width, rows[i].length)
    width = (width + len(transform.centred)) // SLACK * SLACK + 2 * SLACK
    ring = np.zeros((_RING, width), np.uint32), np.zeros((_RING, width)), np.zeros(_RING, np.int64)
    _learn(rows, single, transform, table, rule, t, boost, scores, ring, np.zeros((3, width)))


@inline
def _learn(
    rows: Array,
    single: bool,
    transform: Transform,
    table: Array,
    rule: Rule,
    t: float,
    boost: float,
    scores: Array,
    ring: tuple[Array, Array, Array],
    scratch: Array,
) -> None:
    columns, values, counts = ring
    last = len(table) - 1
    for i in range(-_STAGE_AHEAD, len(rows)):
        now, unpenalised = moment_at(rule, t, 1.0), moment_at(rule, t, 0.0)
        bias_pair = splat(table, table[last, 0]), splat(table, table[last, 1])
        bias = weights_of(rule, unpenalised, *bias_pair)
        entries, pull = (columns[i % _RING], values[i % _RING], counts[i % _RING]), 0.0
        if i >= 0:
            scores[i] = _score(entries, bias, table, rule, now, scratch)
            target = rows[i].target
            if not math.isnan(rule.positive):
                target = 2.0 * (target == rule.positive) - 1.0
            pull = rows[i].weight * slope(rule.loss, rule.epsilon, scores[i], target)

        # Work on later rows goes here, where the processor would be waiting for `pull`.
        if i + _REQUEST_AHEAD < len(rows):
            request(rows[i + _REQUEST_AHEAD], single)
        later = i + _STAGE_AHEAD
        if later < len(rows):
            at = later % _RING
            counts[at] = stage(rows[later], single, transform, table, columns[at], values[at])

        if i >= 0 and boost > 0:
            if rule.intercept:
                gradient = splat(table, pull)
                first, second = changes_of(rule, unpenalised, *bias_pair, bias, gradient, boost)
                add_pair(table, last, first_lane(first), first_lane(second))
            _update(entries, pull, table, rule, now, boost, scratch)
            t += boost * rows[i].weight


@inline
def _score(
    entries: Entries, bias: Vector, table: Array, rule: Rule, now: Moment, scratch: Array
) -> float:
    """w·x, leaving the row's pairs and weights in `scratch`."""
    columns, x, count = entries
    products = bias * (1 / lanes(x))
    for j in range(0, count, lanes(x)):
        first, second = gather_pairs(table, columns, j)
        weight = weights_of(rule, now, first, second)
        products += weight * load(x, j)
        store(scratch, (0, j), first)
        store(scratch, (1, j), second)
        store(scratch, (2, j), weight)
    score: float = total(products)
    return score


@inline
def _update(
    entries: Entries,
    pull: float,
    table: Array,
    rule: Rule,
    now: Moment,
    boost: float,
    scratch: Array,
) -> None:
    columns, x, count = entries
    for j in range(0, count, lanes(x)):
        pair, weight = (load(scratch, (0, j)), load(scratch, (1, j))), load(scratch, (2, j))
        first, second = changes_of(rule, now, *pair, weight, load(x, j) * pull, boost)
        if count - j >= lanes(x):
            add_pairs(table, columns, j, first, second)
        else:
            store(scratch, (0, j), first)
            store(scratch, (1, j), second)
            for k in range(np.uint64(j), np.uint64(count)):
                add_pair(table, columns[k], scratch[0, k], scratch[1, k])


@kernel
def read_weights(table: Array, rule: Rule, t: float, weights: Array) -> None:
    """Write the d + 1 weights that `table` stands for after t rows."""
    step, last = lanes(weights), len(table) - 1
    consecutive, now = np.zeros(step, np.uint32), moment_at(rule, t, 1.0)
    for start in range(0, last, step):
        for lane in range(step):
            consecutive[lane] = min(start + lane, last)
        first, second = gather_pairs(table, consecutive, 0)
        store_first(weights, start, weights_of(rule, now, first, second), last - start)
    first, second = splat(weights, table[last, 0]), splat(weights, table[last, 1])
    store_first(weights, last, weights_of(rule, moment_at(rule, t, 0.0), first, second), 1)


@kernel
def extract_delta(local: Array, shared: Array, boost: float, touched: Array) -> int:
    """Pack (local − shared)/boost, where it is not zero, into the front of `local`.

    Writes the row numbers to `touched` and returns their count.
    """
    count = np.uint64(0)
    for row in range(len(local)):
        first, second = local[row, 0] - shared[row, 0], local[row, 1] - shared[row, 1]
        touched[count], local[count, 0], local[count, 1] = row, first / boost, second / boost
        count += np.uint64((first != 0) | (second != 0))
    return int(count)


@kernel
def add_delta(table: Array, touched: Array, changes: Array) -> None:
    for i in range(len(touched)):
        add_pair(table, touched[i], changes[i, 0], changes[i, 1])
