"""MurmurHash3 (x86, 32 bits) of Arrow strings. Stored models depend on it never changing.

scikit-learn's, which the tests compare with, takes one Python string at a time and holds the GIL.
"""

from typing import Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.ingest.strings import first_bytes, string_parts, word_at
from sparsedist.kernels.jit import inline, kernel

_u32, _u64 = np.uint32, np.uint64


def hash_strings(strings: Any, seeds: Array | int = 0) -> Array:
    """The uint32 hash of each string, under one seed or a seed each."""
    hashes = np.full(len(strings), seeds, np.uint32)
    _hash_all(*string_parts(strings), hashes)
    return hashes


@inline
def _rotated(word: Any, bits: int) -> Any:
    return _u32((word << _u32(bits)) | (word >> _u32(32 - bits)))


@inline
def _scrambled(word: Any) -> Any:
    return _u32(_rotated(_u32(_u32(word) * _u32(0xCC9E2D51)), 15) * _u32(0x1B873593))


@inline
def _mixed(state: Any, word: Any) -> Any:
    """The state after the low four bytes of `word`."""
    return _u32(_rotated(_u32(state ^ _scrambled(word)), 13) * _u32(5) + _u32(0xE6546B64))


@kernel
def _hash_all(offsets: Array, data: Array, hashes: Array) -> None:
    """Replace each seed in `hashes` by the hash of its string."""
    for row in range(len(hashes)):
        at, stop = _u64(offsets[row]), _u64(offsets[row + 1])
        length, state = stop - at, hashes[row]
        while at + _u64(8) <= stop:
            word = word_at(data, at)
            state = _mixed(_mixed(state, word), word >> _u64(32))
            at += _u64(8)
        # Up to seven bytes are left. Masks spare a branch on how many, which is unpredictable.
        word, four = first_bytes(word_at(data, at), stop - at), length & _u64(4)
        state ^= (state ^ _mixed(state, word)) & _u32(_u64(0) - (four >> _u64(2)))
        hashes[row] = state ^ _scrambled(word >> _u64(8) * four) ^ length
    for row in range(len(hashes)):  # in a loop of its own, this is vectorised
        state = _u32((hashes[row] ^ (hashes[row] >> _u32(16))) * _u32(0x85EBCA6B))
        state = _u32((state ^ (state >> _u32(13))) * _u32(0xC2B2AE35))
        hashes[row] = state ^ (state >> _u32(16))
