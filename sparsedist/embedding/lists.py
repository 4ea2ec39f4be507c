"""Neighbour lists: a `Csr` of squared distances and keys, with each row's nearest first.

A key holds a point's id above its position among the sorted points. So ties go to the lower id,
and a neighbour's coordinates can be found without a look-up table.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.kernels.jit import kernel

MAX_ROWS = 2**31 - 1
MAX_NEIGHBORS = 4096
NO_KEY = np.iinfo(np.int64).max


class Wanted(NamedTuple):
    """The `k` nearest points, or else all within a squared distance of `ball`."""

    k: int | None
    ball: float = np.inf


def make_keys(ids: Array, positions: Array | int) -> Array:
    keys: Array = ids << 32 | positions
    return keys


def ids_of(keys: Array) -> Array:
    return keys >> 32


def positions_of(keys: Array) -> Array:
    return keys & 0xFFFFFFFF


def row_of_each(lists: Csr) -> Array:
    return np.repeat(np.arange(lists.shape[0]), np.diff(lists.indptr))


def from_table(squared: Array, keys: Array) -> Csr:
    """Lists from (rows, width) tables whose unused places hold `NO_KEY`."""
    squared, keys, indptr = squared.copy(), keys.copy(), np.zeros(len(keys) + 1, np.int64)
    _close_gaps(squared.reshape(-1), keys.reshape(-1), keys.shape[1], indptr)
    used = slice(indptr[-1])
    return Csr(squared.reshape(-1)[used], keys.reshape(-1)[used], indptr, 0)


def bounds_of(lists: Csr, wanted: Wanted) -> Array:
    """For each row, the squared distance beyond which no point can join its list."""
    bounds = np.full(lists.shape[0], wanted.ball, lists.dtype)
    if wanted.k is not None:
        full = np.diff(lists.indptr) == wanted.k
        bounds[full] = lists.data[lists.indptr[1:][full] - 1]
    return bounds


def merge(lists: Csr, others: Csr, rows: Array, wanted: Wanted) -> Csr:
    """Add `others`, which has a list for each of the ascending `rows` and no key of `lists`."""
    if not len(others.data):
        return lists
    counts = np.diff(lists.indptr)
    counts[rows] += np.diff(others.indptr)
    indptr = np.zeros_like(lists.indptr)
    np.cumsum(counts.clip(max=wanted.k or MAX_ROWS), out=indptr[1:])
    merged = Csr(np.empty(indptr[-1], lists.dtype), np.empty(indptr[-1], np.int64), indptr, 0)
    _merge(*read_only((lists, others, rows)), merged)
    return merged


def merge_all(parts: list[Csr], wanted: Wanted) -> Csr:
    """Merge sets of lists for the same rows."""
    rows = np.arange(parts[0].shape[0])
    return reduce(lambda lists, others: merge(lists, others, rows, wanted), parts)


@kernel
def _close_gaps(squared: Array, keys: Array, width: int, indptr: Array) -> None:
    used = 0
    for row in range(len(indptr) - 1):
        for at in range(row * width, (row + 1) * width):
            key = keys[at]
            squared[used], keys[used] = squared[at], key
            used += key != NO_KEY
        indptr[row + 1] = used


@kernel
def _merge(ours: Csr, theirs: Csr, rows: Array, out: Csr) -> None:
    visited = 0
    for row in range(len(out.indptr) - 1):
        a, a_stop, b, b_stop = ours.indptr[row], ours.indptr[row + 1], 0, 0
        if visited < len(rows) and rows[visited] == row:
            b, b_stop = theirs.indptr[visited], theirs.indptr[visited + 1]
            visited += 1
        for at in range(out.indptr[row], out.indptr[row + 1]):
            if b == b_stop or (
                a < a_stop and (ours.data[a], ours.indices[a]) < (theirs.data[b], theirs.indices[b])
            ):
                out.data[at], out.indices[at] = ours.data[a], ours.indices[a]
                a += 1
            else:
                out.data[at], out.indices[at] = theirs.data[b], theirs.indices[b]
                b += 1
