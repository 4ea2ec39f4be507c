"""Number text ids in the order in which they first appear."""

from typing import Any

import numpy as np
import pyarrow as pa

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.murmur import hash_strings
from sparsedist.ingest.strings import first_bytes, string_parts, word_at
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import prefetch

_u64 = np.uint64
# An id of up to this many bytes is its own key, so that finding it costs one cache miss.
_SHORT = 7
_SPREAD = _u64(0x9E3779B97F4A7C15)
# Ids that are plain numbers below this are looked up by value, in a table that stays in the cache.
_PLAIN_LIMIT = 2**25


def keys_of(ids: Any) -> Array:
    """What `IdMap.number` finds text or integer ids by. Any thread can work these out.

    They are the int32 values if all ids are plain numbers, and otherwise a non-zero uint64 each.
    """
    if pa.types.is_integer(ids.type):
        values = ids.to_numpy()
        if values.min(initial=0) >= 0 and values.max(initial=0) < _PLAIN_LIMIT:
            return np.array(values, np.int32)
        return _text_keys(ids.cast(pa.string()))
    values = np.empty(len(ids), np.int32)
    return values if _read_plain_numbers(*string_parts(ids), values) else _text_keys(ids)


def _text_keys(ids: Any) -> Array:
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
        self._by_value = np.zeros(0, np.int32)  # number + 1, or 0 if not yet met as a plain number
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def number(self, ids: Any, keys: Array) -> Array:
        """The int32 number of each id. New ids get the next numbers."""
        if keys.dtype == _u64:
            return self._number_text(ids.cast(pa.string()), keys)
        if (largest := int(keys.max(initial=-1))) >= len(self._by_value):
            self._by_value = np.pad(
                self._by_value, (0, 2 ** largest.bit_length() - len(self._by_value))
            )
        numbers = _look_up(self._by_value, keys)
        if len(new := np.flatnonzero(numbers < 0)):
            text = ids.take(new).cast(pa.string())
            numbers[new] = self._number_text(text, _text_keys(text))
            self._by_value[keys[new]] = numbers[new] + 1
        return numbers

    def _number_text(self, ids: Any, keys: Array) -> Array:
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
        else:
            keys[row] = first_bytes(word_at(data, start), length) | (length + _u64(1)) << _u64(56)


@kernel
def _read_plain_numbers(offsets: Array, data: Array, values: Array) -> bool:
    """Fill `values`, if each id is a number below the limit with no sign and no leading zero."""
    for row in range(len(values)):
        start, length = _u64(offsets[row]), _u64(offsets[row + 1] - offsets[row])
        # All digits at once: a byte each, then joined in pairs, in fours and in eights.
        digits = word_at(data, start) ^ _u64(0x3030303030303030)
        is_padded = (digits & _u64(0xFF) == 0) & (length > 1)
        digits <<= (_u64(64) - _u64(8) * length) & _u64(63)
        above_nine = (digits | (digits + _u64(0x7676767676767676))) & _u64(0x8080808080808080)
        digits = (digits * _u64(10) + (digits >> _u64(8))) & _u64(0x00FF00FF00FF00FF)
        digits = (digits * _u64(100) + (digits >> _u64(16))) & _u64(0x0000FFFF0000FFFF)
        value = (digits * _u64(10_000) + (digits >> _u64(32))) & _u64(0xFFFFFFFF)
        if is_padded | (above_nine != 0) | (length - _u64(1) > 7) | (value >= _PLAIN_LIMIT):
            return False
        values[row] = value
    return True


@kernel
def _look_up(by_value: Array, values: Array) -> Array:
    numbers = np.empty(len(values), np.int32)
    for row in range(len(values)):
        numbers[row] = by_value[np.uint32(values[row])] - 1
    return numbers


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
