"""Bring a row, wherever and however it is stored, into the one form that the kernel learns from."""

from typing import Any, NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline
from sparsedist.kernels.simd import convert, lanes, load_first, prefetch, splat, store
from sparsedist.linear.intrinsics import array_at, prefetch_address

# A row by reference, so that rows of many blocks can be shuffled together without being copied.
# `columns` is 0 for a dense row. Whoever holds these must keep the blocks alive.
ROW = np.dtype(
    [("values", "i8"), ("columns", "i8"), ("length", "i8"), ("target", "f8"), ("weight", "f8")]
)
# Staging writes whole vectors, and so up to this many entries beyond a row's end.
SLACK = 16


class Transform(NamedTuple):
    """x̃ = x·factor + shift. Each column has a *kind*, and only the first c kinds have a shift."""

    kinds: Array  # by column; all columns beyond its end are of the same kind as its last entry
    factors: Array  # by kind
    centred: Array  # (c,) the column of each kind that has a shift
    shifts: Array  # (c,)
    by_column: Array  # for dense rows, the same as (2, d): the factors, then the shifts


@inline
def request(row: Any, single: bool) -> None:
    """Start fetching a row that will soon be staged: in shuffled order, no hardware foresees it."""
    length = min(row.length, 128)
    for offset in range(0, length * (4 if single else 8) + 63, 64):
        prefetch_address(row.values + offset)
    if row.columns:
        for offset in range(0, length * 4 + 63, 64):
            prefetch_address(row.columns + offset)


@inline
def stage(
    row: Any, single: bool, transform: Transform, table: Array, columns: Array, values: Array
) -> int:
    """Write a row's transformed entries, then a vector of zeros, and return how many there are."""
    first, length, factor = 0, row.length, 1.0
    if row.columns:
        first = len(transform.centred)
        factor = transform.factors[0] if len(transform.factors) == 1 else 1.0
    if single:
        _copy_values(array_at(row.values, length, np.float32), factor, values, first)
    else:
        _copy_values(array_at(row.values, length, np.float64), factor, values, first)
    count: int = first + length
    if row.columns:
        given = array_at(row.columns, length, np.uint32)
        for j in range(0, length, lanes(columns)):
            store(columns, first + j, load_first(given, j, length - j))
        for j in range(length):
            prefetch(table, 2 * np.int64(given[j]))
        if len(transform.factors) > 1:
            count = _transform_sparse(transform, columns, values, count)
    else:
        for j in range(length):
            columns[j] = j
        for j in range(length):
            values[j] = values[j] * transform.by_column[0, j] + transform.by_column[1, j]
    store(values, count, splat(values, 0.0))
    return count


@inline
def _copy_values(given: Array, factor: float, values: Array, first: int) -> None:
    for j in range(0, len(given), lanes(given)):
        store(values, first + j, convert(load_first(given, j, len(given) - j), values) * factor)


@inline
def _transform_sparse(transform: Transform, columns: Array, values: Array, count: int) -> int:
    """A centred column is non-zero even where the row has no entry: these fill the first places."""
    kinds, factors, centred, shifts, _ = transform
    for kind in range(len(centred)):
        columns[kind], values[kind] = centred[kind], shifts[kind]
    first = end = np.uint64(len(centred))
    for at in range(first, np.uint64(count)):
        column = columns[at]
        own = np.uint64(kinds[min(np.uint64(column), np.uint64(len(kinds) - 1))])
        value = values[at] * factors[own]
        # Always writing, and advancing or not, avoids a branch that cannot be predicted.
        columns[end], values[end] = column, 0.0
        values[own if own < first else end] += value
        end += np.uint64(own >= first)
    return int(np.int64(end))
