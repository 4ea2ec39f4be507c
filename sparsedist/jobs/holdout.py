"""A permanent hold-out of dense rows, chosen by a hash of their values."""

import uuid
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import Task

from sparsedist.arrays import Array, Matrix, read_only
from sparsedist.engine import Accepts, Graph, Workers, as_matrix, is_sparse
from sparsedist.engine.blocks import make_block
from sparsedist.errors import InputError
from sparsedist.kernels.hashing import GOLDEN, scramble
from sparsedist.kernels.jit import kernel
from sparsedist.regroup import regroup
from sparsedist.storage.datasets import Dataset

# Fewer rows than this cannot tell two models apart, so small data sets are learnt whole.
_FEWEST = 200
_MOST = 20_000
_MOST_VALUES = 2**22
_ANY_ROWS = Accepts(nan=True)
_PER_ROW = ("y", "weight", "row_ids")
_INFINITY, _PI = np.array([np.inf, np.pi], np.float32).view(np.uint32)


class HeldOut(NamedTuple):
    X: Array
    hashes: Array  # of each row, in [0, 1)
    below: float  # no version with this threshold has learnt a row that hashes below it


def hold_out_rows(
    data: Dataset, share: float, accepts: Accepts = _ANY_ROWS
) -> tuple[Dataset, HeldOut | None]:
    """The data without its held-out rows, and those rows in memory.

    The last rows move into the gaps. Every other row keeps its number, so blocks still begin where
    stored chunks do, and the fit names a bad value by its place in the user's input.
    """
    if data.X.ndim != 2 or is_sparse(data.X) or data.X.shape[0] * share < _FEWEST:
        return data, None
    X = as_matrix(data.X)
    below = min(share, max(_FEWEST, min(_MOST, _MOST_VALUES / X.shape[1])) / len(X))
    indices, hashes, rows = _rows_below(X, below, accepts)
    if len(indices) < _FEWEST / 2:
        return data, None
    n_left = len(X) - len(indices)
    arrays = {"X": X} | {name: data.arrays[name] for name in _PER_ROW if name in data.arrays}
    [tails] = da.compute({name: array[n_left:] for name, array in arrays.items()})
    make_block(tails["X"], tails.get("y"), tails.get("weight"), n_left, accepts)
    gaps, held = indices[indices < n_left], indices[indices >= n_left] - n_left
    left = {
        name: _overwritten(array, n_left, gaps, np.delete(tails[name], held, axis=0))
        for name, array in arrays.items()
    }
    return replace(data, X=left.pop("X"), arrays=data.arrays | left), HeldOut(rows, hashes, below)


def row_hashes(X: Array) -> Array:
    """A number in [0, 1) that depends on a row's values alone, the same in every release."""
    with np.errstate(over="ignore"):
        words = np.ascontiguousarray(X, np.float32).view(np.uint32)
    multipliers = scramble(np.arange(1, X.shape[1] + 1, dtype=np.uint64) + GOLDEN) | np.uint64(1)
    return _hash_words(read_only(words), multipliers)


@kernel
def _hash_words(words: Array, multipliers: Array) -> Array:
    """scramble(Σⱼ wordᵢⱼ · multiplierⱼ) / 2⁶⁴, for the bits of float32 rows (n, d)."""
    hashes = np.empty(len(words))
    for i in range(len(words)):
        total = GOLDEN
        for j in range(len(multipliers)):
            # Zero and NaN have several spellings. Infinity counts as the largest number.
            size = np.uint32(words[i, j] & 0x7FFFFFFF)
            word = np.uint32(0 if size == 0 else words[i, j] - (size == _INFINITY))
            total += np.uint64(_PI if size > _INFINITY else word) * multipliers[j]
        hashes[i] = scramble(total) / 2.0**64
    return hashes


def _rows_below(X: Matrix, below: float, accepts: Accepts) -> tuple[Array, Array, Array]:
    """The ascending indices, the hashes and the values of the rows to hold out."""
    bounds = _chunk_bounds(X, len(X))
    tasks, chunks = regroup(X, bounds)
    graph = Graph(Workers(), tasks)
    found = [
        graph.call(_candidates, chunk, start, below, accepts)
        for chunk, start in zip(chunks, bounds, strict=False)
    ]
    indices, hashes, rows = map(np.concatenate, zip(*graph.run(found)[0], strict=True))
    # A repeated row may be a whole mode of the data, which the model must not miss.
    _, group, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    single = np.flatnonzero((counts[group] == 1) & (indices >= 0))
    single = single[np.argsort(indices[single])]
    return indices[single], hashes[single], rows[single]


def _candidates(
    chunk: Array, start: int, below: float, accepts: Accepts
) -> tuple[Array, Array, Array]:
    """The first row of each low hash. Its index is −1 if it is repeated."""
    hashes = row_hashes(chunk)
    low = np.flatnonzero(hashes < below)
    _, first, counts = np.unique(hashes[low], return_index=True, return_counts=True)
    rows = low[first]
    try:
        make_block(chunk[rows], None, None, 0, accepts)
    except InputError:
        # The fit will not see these rows. The whole chunk gives the fault its true place.
        make_block(chunk, None, None, start, accepts)
        raise
    return np.where(counts == 1, start + rows, -1), hashes[rows], chunk[rows]


def _overwritten(array: Matrix, n_rows: int, indices: Array, rows: Array) -> Matrix:
    """`array[:n_rows]` with `rows` at the ascending `indices`: one task a chunk, read and all."""
    name, bounds = f"learnt-{uuid.uuid4().hex}", _chunk_bounds(array, n_rows)
    tasks, chunks = regroup(array, bounds)
    for number, (a, b) in enumerate(pairwise(np.searchsorted(indices, bounds))):
        key = (name, number, *(0 for _ in array.shape[1:]))
        tasks[key] = Task(key, _overwrite, chunks[number], indices[a:b] - bounds[number], rows[a:b])
    sizes = tuple(np.diff(bounds).tolist()), *array.chunks[1:]
    return da.Array(tasks, name, sizes, meta=array._meta)


def _overwrite(chunk: Array, indices: Array, rows: Array) -> Array:
    chunk = chunk.copy()
    chunk[indices] = rows
    return chunk


def _chunk_bounds(array: Matrix, n_rows: int) -> list[int]:
    return sorted({0, *np.minimum(np.cumsum(array.chunks[0]), n_rows).tolist()})
