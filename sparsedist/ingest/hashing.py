"""Categories, words and crosses as indicator columns, placed by a hash.

With h(text, seed) for MurmurHash3, a value of column `a` goes to h(value, h("a", 0)), and a pair
of values of the cross (a, b) to h(value_b, h(value_a, h("a*b", 0))), both modulo 2^bits.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from sparsedist.arrays import Array
from sparsedist.ingest.murmur import hash_strings
from sparsedist.ingest.options import Column
from sparsedist.ingest.strings import is_empty
from sparsedist.ingest.tabular import Page
from sparsedist.ingest.tabular.header import plain
from sparsedist.ingest.transpose import transposed
from sparsedist.ingest.words import split_words
from sparsedist.kernels.jit import kernel

# The slot of an empty value. It sorts after all others.
ABSENT = 2**31 - 1


class Tokens(NamedTuple):
    """The values, or words, that some columns of a page hold."""

    slots: Array  # int32: the hash of each, modulo 2^bits
    rows: Array | None  # the row of each; None if there is one a row, column after column
    spell: Callable[[Array], Any]  # the readable names of those at some positions


def categories(page: Page, columns: Sequence[Column], bits: int) -> Tokens:
    """All categorical columns at once, so that a wide table costs no more a value."""
    values, counts, picks = page.coded_categories(columns)
    seeds, prefixes = _seeds_and_prefixes(tuple(columns))
    slots = _slots([values], np.repeat(seeds, counts), bits)

    def spell(at: Array) -> Any:
        return _joined(
            prefixes.take(at // page.n_rows), values.take(at if picks is None else picks[at])
        )

    return Tokens(slots if picks is None else slots.take(picks), None, spell)


def cross(page: Page, columns: Sequence[Column], bits: int) -> Tokens:
    parts = [page.categories(column) for column in columns]

    def spell(at: Array) -> Any:
        pairs = zip(columns, parts, strict=True)
        named = (_joined(f"{column}=", part.take(at)) for column, part in pairs)
        return pc.binary_join_element_wise(*named, " & ")

    seed = _seeds(["*".join(str(plain(column)) for column in columns)])
    return Tokens(_slots(parts, seed, bits), None, spell)


def words(page: Page, column: Column, bits: int) -> Tokens:
    found, rows = split_words(page.text(column))
    slots = _slots([found], _seeds([f"{plain(column)}:"]), bits)
    return Tokens(slots, rows, lambda at: _joined(f"{column}:", found.take(at)))


def sparse_rows(numbers: Array, tokens: list[Tokens], bits: int) -> Any:
    """CSR rows: `numbers` (n, d), without zeros and gaps, and then 2^bits indicator columns."""
    n_rows, n_numbers = numbers.shape
    slots, starts = _sorted_by_row(tokens, n_rows)
    data, indices = (np.empty(len(slots) + numbers.size, each) for each in (np.float32, np.int32))
    indptr = np.zeros(n_rows + 1, np.int32)
    end = _merge(np.array(numbers, np.float32, order="C"), slots, starts, data, indices, indptr)
    shape = n_rows, n_numbers + 2**bits
    return scipy.sparse.csr_array((data[:end], indices[:end], indptr), shape=shape)


def rows_of(tokens: Tokens, n_rows: int) -> Array:
    return np.resize(np.arange(n_rows), len(tokens.slots)) if tokens.rows is None else tokens.rows


def _sorted_by_row(tokens: list[Tokens], n_rows: int) -> tuple[Array, Array]:
    """All slots, ascending within each row, and where each row starts."""
    slots = tokens[0].slots if len(tokens) == 1 else np.concatenate([each.slots for each in tokens])
    if n_rows and all(each.rows is None for each in tokens):
        # NumPy sorts a short row inside its vector registers.
        grid = transposed(slots.reshape(-1, n_rows))
        grid.sort()
        return grid.reshape(-1), np.arange(n_rows + 1) * grid.shape[1]
    keys = np.concatenate([rows_of(each, n_rows) for each in tokens], dtype=np.int64)
    starts = np.cumsum(np.bincount(keys, minlength=n_rows))
    keys <<= 32
    keys |= slots
    keys.sort()
    return keys.astype(np.int32), np.r_[0, starts]


@lru_cache(8)
def _seeds_and_prefixes(columns: tuple[Column, ...]) -> tuple[Array, Any]:
    prefixes = pa.array([f"{column}=" for column in columns])
    return _seeds([str(plain(column)) for column in columns]), prefixes


def _seeds(names: list[str]) -> Array:
    return hash_strings(pa.array(names))


def _slots(parts: list[Any], hashes: Array, bits: int) -> Array:
    for part in parts:
        hashes = hash_strings(part, hashes)
    hashes &= np.uint32(2**bits - 1)
    for part in parts:
        hashes[is_empty(part)] = ABSENT
    return hashes.view(np.int32)


def _joined(prefix: Any, text: Any) -> Any:
    return pc.binary_join_element_wise(prefix, text, "")


@kernel
def _merge(
    numbers: Array, slots: Array, starts: Array, data: Array, indices: Array, indptr: Array
) -> int:
    """Fill CSR rows from dense `numbers` and sorted `slots`, each slot once. Returns the count."""
    end = np.uint64(0)
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            data[end], indices[end] = numbers[row, column], column
            end += np.uint64(abs(numbers[row, column]) > 0)  # false for NaN too
        previous = np.int32(ABSENT)
        for at in range(starts[row], starts[row + 1]):
            slot = slots[np.uint64(at)]
            data[end], indices[end] = 1, slot + numbers.shape[1]
            end += np.uint64((slot != previous) & (slot != ABSENT))
            previous = slot
        indptr[row + 1] = end
    return int(end)
