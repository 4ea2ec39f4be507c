"""MurmurHash3 (x86, 32 bits) of Arrow strings. Stored models depend on it never changing."""

from typing import Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.ingest.tabular.cells import string_parts
from sparsedist.kernels.jit import inline, kernel

_u32, _u64 = np.uint32, np.uint64


def hash_strings(strings: Any, seeds: Array | int = 0) -> Array:
    """The uint32 hash of each string, under one seed or a seed each."""
    hashes = np.empty(len(strings), np.uint32)
    hashes[:] = seeds
    _hash_all(*string_parts(strings), hashes)
    return hashes


@inline
def _rotated(word: Any, bits: int) -> Any:
    return _u32((word << _u32(bits)) | (word >> _u32(32 - bits)))


@inline
def _scrambled(word: Any) -> Any:
    return _u32(_rotated(_u32(word * _u32(0xCC9E2D51)), 15) * _u32(0x1B873593))


@inline
def _word_at(data: Array, at: Any) -> Any:
    low = _u32(data[at]) | _u32(data[at + _u64(1)]) << _u32(8)
    return _u32(low | _u32(data[at + _u64(2)]) << _u32(16) | _u32(data[at + _u64(3)]) << _u32(24))


@inline
def _tail(data: Array, at: Any, length: Any) -> Any:
    # Loading a whole word and masking it spares a branch on the length, which is unpredictable.
    if at + _u64(4) <= _u64(len(data)):
        return _u32(_word_at(data, at) & ((_u64(1) << _u64(8) * length) - _u64(1)))
    word = _u32(0)
    for offset in range(length):
        word = _u32(word | _u32(data[at + _u64(offset)]) << _u32(8 * offset))
    return word


@kernel
def _hash_all(offsets: Array, data: Array, hashes: Array) -> None:
    """Replace each seed in `hashes` by the hash of its string."""
    for row in range(len(hashes)):
        at, stop = _u64(offsets[row]), _u64(offsets[row + 1])
        length, state = stop - at, hashes[row]
        while at + _u64(4) <= stop:
            state = _rotated(_u32(state ^ _scrambled(_word_at(data, at))), 13)
            state = _u32(state * _u32(5) + _u32(0xE6546B64))
            at += _u64(4)
        state = _u32(state ^ _scrambled(_tail(data, at, stop - at)) ^ length)
        state = _u32((state ^ (state >> _u32(16))) * _u32(0x85EBCA6B))
        state = _u32((state ^ (state >> _u32(13))) * _u32(0xC2B2AE35))
        hashes[row] = state ^ (state >> _u32(16))
