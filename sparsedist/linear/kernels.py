"""The pass over rows that all solvers share, and the sparse deltas that join parallel passes.

A *table* is the (d + 1, 2) float64 state of one weight vector: a pair for each feature, side by
side so that it costs one cache miss, and a last one for the intercept.
"""

import math

import numpy as np

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import lanes, largest, load, splat, store, store_first, total
from sparsedist.linear.intrinsics import add_pair, gather_pairs
from sparsedist.linear.losses import slope
from sparsedist.linear.rules import Rule, changes_of, moment_at, weights_of
from sparsedist.linear.staging import Transform, request, stage

# Rows are requested, and later staged, this far ahead of the one being learnt. Staging in turn
# requests the row's pairs, so that nothing waits for memory.
_REQUEST_AHEAD, _STAGE_AHEAD, _RING = 10, 3, 4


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
    width = (width + len(transform.centred)) // 8 * 8 + 16
    columns, values = np.zeros((_RING, width), np.uint32), np.zeros((_RING, width))
    counts, scratch = np.zeros(_RING, np.int64), np.zeros((3, width))
    _learn(rows, single, transform, table, rule, t, boost, scores, columns, values, counts, scratch)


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
    columns: Array,
    values: Array,
    counts: Array,
    scratch: Array,
) -> None:
    for i in range(-_STAGE_AHEAD, len(rows)):
        if i + _REQUEST_AHEAD < len(rows):
            request(rows[i + _REQUEST_AHEAD], single)
        if i + _STAGE_AHEAD < len(rows):
            at, row = (i + _STAGE_AHEAD) % _RING, rows[i + _STAGE_AHEAD]
            counts[at] = stage(row, single, transform, table, columns[at], values[at])
        if i >= 0:
            at, row = i % _RING, rows[i]
            entries = columns[at], values[at], counts[at]
            scores[i] = _learn_row(entries, row.target, row.weight, table, rule, t, boost, scratch)
            t += boost * row.weight


@inline
def _learn_row(
    entries: tuple[Array, Array, int],
    target: float,
    importance: float,
    table: Array,
    rule: Rule,
    t: float,
    boost: float,
    scratch: Array,
) -> float:
    columns, x, count = entries
    firsts, seconds, weights = scratch[0], scratch[1], scratch[2]
    now, unpenalised, last = moment_at(rule, t, 1.0), moment_at(rule, t, 0.0), len(table) - 1

    bias_pair = splat(x, table[last, 0]), splat(x, table[last, 1])
    bias = weights_of(rule, unpenalised, *bias_pair)
    products = bias * (1 / lanes(x))
    for j in range(0, count, lanes(x)):
        first, second = gather_pairs(table, columns, j)
        weight = weights_of(rule, now, first, second)
        products += weight * load(x, j)
        store(firsts, j, first)
        store(seconds, j, second)
        store(weights, j, weight)
    score: float = total(products)
    if boost == 0:
        return score

    if not math.isnan(rule.positive):
        target = 1.0 if target == rule.positive else -1.0
    pull = importance * slope(rule.loss, rule.epsilon, score, target)
    for j in range(0, count, lanes(x)):
        pair, gradient = (load(firsts, j), load(seconds, j)), load(x, j) * pull
        first, second = changes_of(rule, now, *pair, load(weights, j), gradient, boost)
        store(firsts, j, first)
        store(seconds, j, second)
    for j in range(count):
        add_pair(table, columns[j], firsts[j], seconds[j])
    if rule.intercept:
        first, second = changes_of(rule, unpenalised, *bias_pair, bias, splat(x, pull), boost)
        add_pair(table, last, largest(first), largest(second))
    return score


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
        # Always writing, and advancing only on a change, avoids a branch that cannot be predicted.
        touched[count], local[count, 0], local[count, 1] = row, first / boost, second / boost
        count += np.uint64((first != 0) | (second != 0))
    return int(count)


@kernel
def add_delta(table: Array, touched: Array, changes: Array) -> None:
    for i in range(len(touched)):
        add_pair(table, touched[i], changes[i, 0], changes[i, 1])
