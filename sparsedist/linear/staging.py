"""Bring a row, wherever and however it is stored, into the one form that the kernel learns from."""

from typing import Any, NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline
from sparsedist.kernels.simd import prefetch, splat, store
from sparsedist.linear.intrinsics import pointer, prefetch_address

# A row by reference, so that rows of many blocks can be shuffled together without being copied.
# `columns` is 0 for a dense row. Whoever holds these must keep the blocks alive.
ROW = np.dtype(
    [("values", "i8"), ("columns", "i8"), ("length", "i8"), ("target", "f8"), ("weight", "f8")]
)


class Transform(NamedTuple):
    """x̃ⱼ = xⱼ·factorⱼ + shiftⱼ, where only the `centred` columns have a shift."""

    factors: Array  # (d,), or empty if all are 1
    centred: Array  # (c,) column numbers
    shifts: Array  # (c,)
    places: Array  # (d,) a column's place in `centred` or −1; empty if c = 0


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
    if single:
        count = _stage(row, pointer(row.values, np.float32), transform, table, columns, values)
    else:
        count = _stage(row, pointer(row.values, np.float64), transform, table, columns, values)
    store(values, count, splat(values, 0.0))
    return count


@inline
def _stage(
    row: Any, given: Any, transform: Transform, table: Array, columns: Array, values: Array
) -> int:
    indices, factors = pointer(row.columns, np.uint32), transform.factors
    length: int = row.length
    if row.columns and not len(transform.centred):
        for j in range(length):
            columns[j], values[j] = indices[j], given[j]
        for j in range(length):
            prefetch(table, 2 * np.int64(indices[j]))
        if len(factors):
            for j in range(length):
                values[j] *= factors[indices[j]]
        return length
    # A centred column is non-zero even where the row has no entry, so these always come first.
    n_centred = len(transform.centred)
    for j in range(n_centred):
        columns[j], values[j] = transform.centred[j], transform.shifts[j]
    count = np.uint64(n_centred)
    for j in range(length):
        column = indices[j] if row.columns else np.uint32(j)
        value = given[j] * factors[column] if len(factors) else np.float64(given[j])
        if n_centred and transform.places[column] >= 0:
            values[np.uint32(transform.places[column])] += value
        else:
            prefetch(table, 2 * np.int64(column))
            columns[count], values[count] = column, value
            count += np.uint64(value != 0)
    return np.int64(count)  # type: ignore[return-value]
