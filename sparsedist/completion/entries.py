"""A block's observed entries as sparse rows, and their split into learnt and held out."""

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.engine import Accepts, Block
from sparsedist.kernels.hashing import GOLDEN, scramble
from sparsedist.kernels.jit import kernel

ACCEPTS = Accepts(sparse="sorted", nan=True)


def observed_entries(block: Block) -> Csr:
    """A sparse block's stored entries, or a dense block's cells, apart from those that are NaN."""
    X = block.X
    if isinstance(X, Csr):
        return keep_entries(X, ~np.isnan(X.data)) if block.has_nan else X
    # One slot to spare, for the write that follows the last entry.
    size = X.size - np.count_nonzero(np.isnan(X)) + 1
    data, indices, indptr = _blank(size, len(X), X.dtype)
    _compress_dense(read_only(X), data, indices, indptr)
    return Csr(data[:-1], indices[:-1], indptr, X.shape[1])


def keep_entries(X: Csr, wanted: Array) -> Csr:
    """The entries of X at which `wanted` is true."""
    data, indices, indptr = _blank(int(np.count_nonzero(wanted)) + 1, X.shape[0], X.dtype)
    _compress_sparse(*read_only((X.data, X.indices, X.indptr, wanted)), data, indices, indptr)
    return Csr(data[:-1], indices[:-1], indptr, X.n_columns)


def touched_columns(X: Csr) -> tuple[Csr, Array]:
    """X without its empty columns, and where the others were."""
    touched = np.zeros(X.n_columns, bool)
    _touch(read_only(X.indices), touched)
    columns = np.flatnonzero(touched)
    if len(columns) == X.n_columns:
        return X, columns
    indices, numbers = np.empty_like(X.indices), np.cumsum(touched, dtype=np.int32) - 1
    _renumber(read_only(X.indices), numbers, indices)
    return Csr(X.data, indices, X.indptr, len(columns)), columns


def is_held_out(X: Csr, row_keys: Array, column_keys: Array, share: float) -> Array:
    """Mark about `share` of the entries, by a hash of their rows' and columns' uint64 keys."""
    held = np.empty(len(X.data), bool)
    _mark(*read_only((X.indices, X.indptr, row_keys, column_keys)), int(share * 2**32), held)
    return held


def rows_of_entries(X: Csr) -> Array:
    """The row that each entry is in."""
    return np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))


def _blank(size: int, n_rows: int, dtype: np.dtype[np.floating]) -> tuple[Array, Array, Array]:
    return np.empty(size, dtype), np.empty(size, np.int32), np.zeros(n_rows + 1, np.int32)


@kernel
def _compress_dense(X: Array, data: Array, indices: Array, indptr: Array) -> None:
    # Always writing, and moving on only past an entry, beats a branch that cannot be predicted.
    count = 0
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            data[count], indices[count] = X[i, j], j
            count += X[i, j] == X[i, j]
        indptr[i + 1] = count


@kernel
def _compress_sparse(
    values: Array,
    columns: Array,
    starts: Array,
    wanted: Array,
    data: Array,
    indices: Array,
    indptr: Array,
) -> None:
    count = 0
    for i in range(len(starts) - 1):
        for k in range(starts[i], starts[i + 1]):
            data[count], indices[count] = values[k], columns[k]
            count += wanted[k]
        indptr[i + 1] = count


@kernel
def _touch(indices: Array, touched: Array) -> None:
    for k in range(len(indices)):
        touched[np.uint32(indices[k])] = True


@kernel
def _renumber(indices: Array, numbers: Array, out: Array) -> None:
    for k in range(len(indices)):
        out[k] = numbers[np.uint32(indices[k])]


@kernel
def _mark(
    indices: Array, indptr: Array, row_keys: Array, column_keys: Array, limit: int, held: Array
) -> None:
    """Stored models rely on the hash to stay as it is."""
    for i in range(len(indptr) - 1):
        for k in range(indptr[i], indptr[i + 1]):
            bits = scramble(row_keys[i] * GOLDEN + column_keys[indices[k]])
            held[k] = bits >> np.uint64(32) < np.uint64(limit)
