"""Categories, words and crosses as indicator columns, placed by a hash.

With h(text, seed) for MurmurHash3, a value of column `a` goes to h(value, h("a", 0)), and a pair
of values of the cross (a, b) to h(value_b, h(value_a, h("a*b", 0))), both modulo 2^bits.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from sparsedist.arrays import Array
from sparsedist.ingest.murmur import hash_strings
from sparsedist.ingest.options import Column
from sparsedist.ingest.stored import write_texts
from sparsedist.ingest.tabular.cells import string_parts
from sparsedist.ingest.tabular.header import plain
from sparsedist.kernels.jit import kernel
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.writing import write_array

MAX_NAMES = 2**20
_NAME_LENGTH = 100
# Lower-cases ASCII letters, and turns the rest of ASCII apart from digits into spaces.
_FOLD = bytes(
    byte if byte > 127 else ord(chr(byte).lower() if chr(byte).isalnum() else " ")
    for byte in range(256)
)


class Field(NamedTuple):
    """The tokens that one column or cross gives for a page."""

    prefixes: list[str]  # what stands before each part in a readable name
    parts: list[Any]  # Arrow strings, one array for each column
    rows: Array | None  # the row of each token; None if there is one a row
    hashes: Array
    present: Array  # false where a part is empty


def categories(columns: Sequence[Column], values: list[Any]) -> Field:
    """One categorical column, or the cross of several."""
    prefixes = [f"{' & ' * (at > 0)}{column}=" for at, column in enumerate(columns)]
    return _field("*".join(str(plain(column)) for column in columns), prefixes, values, None)


def words(column: Column, text: Any) -> Field:
    """The runs of letters and digits in each row, in lower case."""
    if string_parts(text)[1].max(initial=0) > 127:
        text = pc.replace_substring_regex(pc.utf8_lower(text), r"[^\pL\pN\pM[:ascii:]]", " ")
    offsets, data = string_parts(text)
    folded = pa.py_buffer(data.tobytes().translate(_FOLD))
    lists = pc.ascii_split_whitespace(
        pa.StringArray.from_buffers(len(text), pa.py_buffer(offsets), folded)
    )
    rows = pc.list_parent_indices(lists).to_numpy()
    return _field(f"{plain(column)}:", [f"{column}:"], [lists.flatten()], rows)


def _field(name: str, prefixes: list[str], parts: list[Any], rows: Array | None) -> Field:
    hashes, present = hash_strings(pa.array([name])), np.ones(len(parts[0]), bool)
    for part in parts:
        hashes, offsets = hash_strings(part, hashes), string_parts(part)[0]
        present &= offsets[1:] != offsets[:-1]
    return Field(prefixes, parts, rows, hashes, present)


def sparse_rows(numbers: Array, fields: list[Field], bits: int) -> Any:
    """CSR rows: `numbers` (n, d), without zeros and gaps, and then 2^bits indicator columns."""
    n_rows, n_numbers = numbers.shape
    keys, end = np.empty(sum(len(field.hashes) for field in fields), np.uint64), 0
    every_row = np.arange(n_rows)
    every_row.flags.writeable = False  # as Arrow's are, so that the kernel is compiled once
    for field in fields:
        rows = every_row if field.rows is None else field.rows
        end = _add_keys(rows, field.hashes, field.present, 2**bits - 1, keys, end)
    keys = keys[:end]
    keys.sort()
    data, indices = (np.empty(end + numbers.size, dtype) for dtype in (np.float32, np.int32))
    indptr = np.zeros(n_rows + 1, np.int32)
    end = _merge(np.array(numbers, np.float32, order="C"), keys, data, indices, indptr)
    shape = n_rows, n_numbers + 2**bits
    return scipy.sparse.csr_array((data[:end], indices[:end], indptr), shape=shape)


def new_names(
    fields: list[Field], bits: int, named: Array, good: Array | None
) -> tuple[Array, Any] | None:
    """The hashes, modulo 2^bits, that are not flagged in `named`, and a name for each."""
    found, names = [], []
    for field in fields:
        slots = field.hashes & np.uint32(2**bits - 1)
        new = field.present & ~named.take(slots)
        if good is not None:
            new &= good if field.rows is None else good[field.rows]
        if len(tokens := np.flatnonzero(new)):
            found.append(slots[tokens])
            pairs = zip(field.prefixes, field.parts, strict=True)
            pieces = [each for prefix, part in pairs for each in (prefix, part.take(tokens))]
            names.append(pc.binary_join_element_wise(*pieces, ""))
    return (np.concatenate(found), pa.concat_arrays(names)) if found else None


class FeatureNames:
    """Readable names for the numeric columns, and for the first hashed ones that turn up."""

    def __init__(self, numeric: list[str], bits: int, previous: Dataset | None) -> None:
        self.named, self._first = np.zeros(2**bits, bool), len(numeric)
        columns, names = np.arange(len(numeric)), numeric
        if previous:
            columns, stored = (
                previous.arrays[member].compute(scheduler="sync")
                for member in ("feature_index", "feature_names")
            )
            names = stored.tolist()
        self._columns, self._names = [columns], [pa.array(names, pa.string())]
        self.named[columns[self._first :] - self._first] = True
        self._room = MAX_NAMES + self._first - len(columns)

    def add(self, slots: Array, names: Any) -> None:
        new = np.flatnonzero(~self.named[slots])
        first = new[np.unique(slots[new], return_index=True)[1]][: self._room]
        self._columns.append(slots[first].astype(np.int64) + self._first)
        self._names.append(pc.utf8_slice_codeunits(names.take(first), 0, _NAME_LENGTH))
        self._room -= len(first)
        self.named[slots[first] if self._room else ...] = True

    def write(self, url: str) -> None:
        columns = np.concatenate(self._columns)
        order = np.argsort(columns)
        write_array(columns[order], f"{url}/feature_index")
        write_texts(pa.concat_arrays(self._names).take(order), f"{url}/feature_names")


@kernel
def _add_keys(rows: Array, hashes: Array, present: Array, mask: int, keys: Array, end: int) -> int:
    """Append row · 2³² + column for each token that is present."""
    for token in range(len(hashes)):
        keys[np.uint64(end)] = rows[token] << 32 | hashes[token] & mask
        end += present[token]
    return end


@kernel
def _merge(numbers: Array, keys: Array, data: Array, indices: Array, indptr: Array) -> int:
    """Fill CSR rows from dense `numbers` and sorted `keys`, each key once. Returns the count."""
    one = np.uint64(1)
    end, at, previous = np.uint64(0), np.uint64(0), ~np.uint64(0)
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            data[end], indices[end] = numbers[row, column], column
            end += np.uint64(abs(numbers[row, column]) > 0)  # false for NaN too
        while at < len(keys) and keys[at] >> np.uint64(32) == np.uint64(row):
            data[end], indices[end] = 1, np.int32(keys[at]) + numbers.shape[1]
            end += np.uint64(keys[at] != previous)
            previous = keys[at]
            at += one
        indptr[row + 1] = end
    return int(end)
