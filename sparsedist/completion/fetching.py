"""Bring a finished solution to the driver: the one time that its factors are whole."""

import numpy as np

from sparsedist.arrays import Array
from sparsedist.completion.low_rank import Problem
from sparsedist.completion.observed import Entries
from sparsedist.completion.scaling import RowEffects
from sparsedist.completion.shards import Factor
from sparsedist.completion.sparse_products import turned
from sparsedist.engine import PerBlock


def fetch_rows(problem: Problem, left: PerBlock | None, turn: Array) -> tuple[Array, RowEffects]:
    """`left @ turn` in the data's precision, and the rows' biases and scales."""
    rows = problem.data.rows
    graph = rows.graph()
    shared = graph.value(turn)
    results = [
        problem.data.call(graph, index, _row_results, shared, left and left.parts[index])
        for index in range(rows.n_blocks)
    ]
    factors, *effects = zip(*graph.run(results)[0], strict=True)
    return np.concatenate(factors, dtype=rows.dtype), RowEffects(*map(np.concatenate, effects))


def fetch_columns(problem: Problem, right: Factor) -> Array:
    """`right.T`, in the data's precision."""
    rows, work = problem.data.rows, problem.round()
    shards = [shard[:, : right.width].T for shard in rows.fetch(*work.run(work.turned(right)))]
    return np.concatenate(shards, axis=1, out=np.empty((right.width, rows.n_features), rows.dtype))


def _row_results(entries: Entries, turn: Array, left: Array | None) -> tuple[Array, ...]:
    assert entries.effects is not None
    return turned(left, turn, entries.learnt.shape[0])[:, : turn.shape[1]], *entries.effects
