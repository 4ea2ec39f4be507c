"""Neighbour lists: a `Csr` of squared distances and keys, with each row's nearest first.

A key holds a point's id above its position among the sorted points. So ties go to the lower id,
and a neighbour's coordinates can be found without a look-up table.
"""

from collections.abc import Sequence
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


def bounds_of(lists: Csr, wanted: Wanted, rows: Array | slice = slice(None)) -> Array:
    """For each of the `rows`, the squared distance beyond which no point can join its list."""
    starts, stops = lists.indptr[:-1][rows], lists.indptr[1:][rows]
    bounds = np.full(len(starts), wanted.ball, lists.dtype)
    if wanted.k is not None:
        full = stops - starts == wanted.k
        bounds[full] = lists.data[stops[full] - 1]
    return bounds


def merge(lists: Csr, additions: Sequence[tuple[Array, Csr]], wanted: Wanted) -> Csr:
    """Add to `lists` each pair of distinct rows and their further lists. No key may come twice."""
    if not any(len(others.data) for _, others in additions):
        return lists
    counts = np.diff(lists.indptr)
    for rows, others in additions:
        counts[rows] += np.diff(others.indptr)
    indptr = np.zeros_like(lists.indptr)
    np.cumsum(counts.clip(max=wanted.k or MAX_ROWS), out=indptr[1:])
    merged = Csr(np.empty(indptr[-1], lists.dtype), np.empty(indptr[-1], np.int64), indptr, 0)
    filled = np.zeros(len(counts), np.int64)
    for addition in (np.arange(len(counts)), lists), *additions:
        _insert(*read_only(addition), filled, merged)
    return merged


def merge_all(parts: list[Csr], wanted: Wanted) -> Csr:
    """Merge sets of lists for the same rows."""
    rows = np.arange(parts[0].shape[0])
    return merge(parts[0], [(rows, others) for others in parts[1:]], wanted)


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
def _insert(rows: Array, new: Csr, filled: Array, out: Csr) -> None:
    """Merge from the back into the `filled` first places of each list; what overflows is lost."""
    for i in range(len(rows)):
        first, stop = out.indptr[rows[i]], out.indptr[rows[i] + 1]
        a, b = first + filled[rows[i]] - 1, new.indptr[i + 1] - 1
        at = a + new.indptr[i + 1] - new.indptr[i]
        filled[rows[i]] = min(at + 1, stop) - first
        while b >= new.indptr[i]:
            squared, key = new.data[b], new.indices[b]
            if a >= first and (squared, key) < (out.data[a], out.indices[a]):
                squared, key = out.data[a], out.indices[a]
                a -= 1
            else:
                b -= 1
            if at < stop:
                out.data[at], out.indices[at] = squared, key
            at -= 1
