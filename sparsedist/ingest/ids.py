"""Number text ids in the order in which they first appear."""

from typing import Any

import numpy as np
import pyarrow as pa

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.murmur import hash_strings
from sparsedist.ingest.tabular.cells import string_parts
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import prefetch

_u64 = np.uint64
# An id of up to this many bytes is its own key, so that finding it costs one cache miss.
_SHORT = 7
_SPREAD = _u64(0x9E3779B97F4A7C15)


def keys_of(ids: Any) -> Array:
    """A non-zero uint64 for each id, to pass to `IdMap.number`. Any thread can work these out."""
    offsets, data = string_parts(ids)
    any_long = np.diff(offsets).max(initial=0) > _SHORT
    keys = hash_strings(ids).astype(_u64) if any_long else np.empty(len(ids), _u64)
    _fill_keys(offsets, data, keys)
    return keys


class IdMap:
    """An open-addressing hash table. Arrow's would have to be built again for every page."""

    def __init__(self) -> None:
        self._slots = np.zeros((1, 2), _u64)  # key (0 if free), number
        self._offsets, self._data = np.zeros(1, np.int64), np.zeros(0, np.uint8)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def number(self, ids: Any, keys: Array) -> Array:
        """The int32 number of each id. New ids get the next numbers."""
        offsets, data = string_parts(ids)
        numbers, done = np.empty(len(ids), np.int32), 0
        while done < len(ids):
            self._make_room(len(data))
            table = self._slots, self._offsets, self._data
            done, self._count = _number(*table, self._count, offsets, data, keys, numbers, done)
        return numbers

    def ids(self) -> Any:
        """Every id, in the order of their numbers, as an Arrow array."""
        buffers = pa.py_buffer(self._offsets), pa.py_buffer(self._data)
        return pa.LargeStringArray.from_buffers(self._count, *buffers)

    def _make_room(self, n_bytes: int) -> None:
        if (needed := self._offsets[self._count] + n_bytes) > len(self._data):
            self._data = np.pad(self._data, (0, 2 * needed - len(self._data)))
        if self._count == len(self._offsets) - 1:
            if self._count >= 2**30:
                raise InputError(f"there are more than {2**30:,} different ids")
            capacity = max(1024, 2 * self._count)
            self._offsets = np.pad(self._offsets, (0, capacity - self._count))
            old, self._slots = self._slots, np.zeros((4 * capacity, 2), _u64)
            _move(old, self._slots)


@kernel
def _fill_keys(offsets: Array, data: Array, keys: Array) -> None:
    """A short id's bytes and length; for a long one, the hash that is in `keys` and the top bit."""
    for row in range(len(keys)):
        start, length = _u64(offsets[row]), _u64(offsets[row + 1] - offsets[row])
        if length > _SHORT:
            keys[row] |= _u64(1) << _u64(63)
            continue
        word = _u64(0)
        if start + _u64(8) <= _u64(len(data)):  # a fixed count compiles to one load
            for at in range(8):
                word |= _u64(data[start + _u64(at)]) << _u64(8 * at)
        else:
            for at in range(length):
                word |= _u64(data[start + _u64(at)]) << _u64(8 * at)
        keys[row] = word & ((_u64(1) << _u64(8) * length) - _u64(1)) | (length + _u64(1)) << _u64(
            56
        )


@inline
def _home(key: Any, mask: Any) -> Any:
    return ((key ^ (key >> _u64(29))) * _SPREAD >> _u64(32)) & mask


@kernel
def _move(old: Array, slots: Array) -> None:
    mask = _u64(len(slots) - 1)
    for row in range(len(old)):
        if old[row, 0]:
            slot = _home(old[row, 0], mask)
            while slots[slot, 0]:
                slot = (slot + _u64(1)) & mask
            slots[slot, 0], slots[slot, 1] = old[row, 0], old[row, 1]


@inline
def _same(known: Array, first: int, last: int, data: Array, start: int, stop: int) -> bool:
    if last - first != stop - start:
        return False
    differences = 0
    for at in range(stop - start):
        differences |= known[_u64(first + at)] ^ data[_u64(start + at)]
    return differences == 0


@kernel
def _number(
    slots: Array,
    ends: Array,
    known: Array,
    count: int,
    offsets: Array,
    data: Array,
    keys: Array,
    numbers: Array,
    done: int,
) -> tuple[int, int]:
    """Fill `numbers[done:]` until the table is full. Returns how far it got, and the new count."""
    mask = _u64(len(slots) - 1)
    for row in range(done, len(keys)):
        prefetch(slots, _home(keys[min(row + 16, len(keys) - 1)], mask) * _u64(2))
        key, start, stop = keys[row], offsets[row], offsets[row + 1]
        slot = _home(key, mask)
        while slots[slot, 0]:
            found = np.int64(slots[slot, 1])
            if slots[slot, 0] == key and (
                stop - start <= _SHORT
                or _same(known, ends[found], ends[found + 1], data, start, stop)
            ):
                break
            slot = (slot + _u64(1)) & mask
        else:
            if count == len(ends) - 1:
                return row, count
            for at in range(stop - start):
                known[ends[count] + at] = data[start + at]
            ends[count + 1] = ends[count] + stop - start
            slots[slot, 0], slots[slot, 1] = key, count
            count += 1
        numbers[row] = slots[slot, 1]
    return len(keys), count
