"""A permanent hold-out of dense rows, chosen by a hash of their values."""

from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import numpy as np

from sparsedist.arrays import Array, Matrix
from sparsedist.engine import Accepts, as_matrix, is_sparse
from sparsedist.engine.blocks import make_block
from sparsedist.storage.datasets import Dataset

# Fewer rows than this cannot tell two models apart, so small data sets are learnt whole.
_FEWEST = 200
_MOST = 20_000
_MOST_BYTES = 2**27
_ANY_ROWS = Accepts(nan=True)
_PER_ROW = ("y", "weight", "row_ids")


class HeldOut(NamedTuple):
    X: Array
    hashes: Array  # of each row, in [0, 1)
    below: float  # no version with this threshold has learnt a row that hashes below it


def hold_out_rows(
    data: Dataset, share: float, accepts: Accepts = _ANY_ROWS
) -> tuple[Dataset, HeldOut | None]:
    """The data without its held-out rows, and those rows in memory."""
    if data.X.ndim != 2 or is_sparse(data.X) or data.X.shape[0] * share < _FEWEST:
        return data, None
    X = as_matrix(data.X)
    below = min(share, max(_FEWEST, min(_MOST, _MOST_BYTES / 8 / X.shape[1])) / X.shape[0])
    starts = [0, *accumulate(X.chunks[0])]
    find = dask.delayed(partial(_candidates, below=below, accepts=accepts))
    tasks = map(find, X.to_delayed().ravel(), starts)
    indices, hashes, rows = map(np.concatenate, zip(*dask.compute(*tasks), strict=True))
    # A repeated row may be a whole mode of the data, which the model must not miss.
    _, group, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    unique = (counts[group] == 1) & (indices >= 0)
    if unique.sum() < _FEWEST / 2:
        return data, None
    arrays = {
        name: _without(array, indices[unique]) if name in _PER_ROW else array
        for name, array in data.arrays.items()
    }
    remaining = replace(data, X=_without(X, indices[unique]), arrays=arrays)
    return remaining, HeldOut(rows[unique], hashes[unique], below)


def row_hashes(X: Array) -> Array:
    """A number in [0, 1) that depends on a row's values alone, the same in every release."""
    # Adding zero makes −0.0 plain zero; NaN has many spellings too.
    values = np.nan_to_num(np.asarray(X, np.float32) + np.float32(0), nan=np.pi, copy=False)
    multipliers = _scramble(np.arange(1, X.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    sums = np.einsum("ij,j->i", values.view(np.uint32), multipliers, dtype=np.uint64)
    return np.asarray(_scramble(sums) / 2.0**64)


def _scramble(words: Array) -> Array:
    """The SplitMix64 finaliser."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ words >> np.uint64(31))


def _candidates(
    chunk: Array, start: int, below: float, accepts: Accepts
) -> tuple[Array, Array, Array]:
    """The first row of each low hash. Its index is −1 if it is repeated."""
    # Checked here, while a bad row still has the number that it has in the user's input.
    make_block(chunk, None, None, start, accepts)
    hashes = row_hashes(chunk)
    low = np.flatnonzero(hashes < below)
    _, first, counts = np.unique(hashes[low], return_index=True, return_counts=True)
    rows = low[first]
    return np.where(counts == 1, start + rows, -1), hashes[rows], chunk[rows]


def _without(array: Matrix, indices: Array) -> Matrix:
    indices, edges = np.sort(indices), np.cumsum([0, *array.chunks[0]])
    cuts = np.searchsorted(indices, edges)
    local = [indices[cuts[i] : cuts[i + 1]] - edges[i] for i in range(len(edges) - 1)]
    chunks = (tuple((np.diff(edges) - np.diff(cuts)).tolist()), *array.chunks[1:])
    return array.map_blocks(
        _delete, dask.delayed(local, traverse=False), chunks=chunks, meta=array._meta
    )


def _delete(chunk: Array, local: list[Array], block_id: Any = None) -> Array:
    return np.delete(chunk, local[block_id[0]], axis=0)
