"""Decide where blocks begin and end.

The plan follows from the data's shape and the model's cost alone, never from the input's chunks or
the cluster's size. Sums then have one order, and a fit gives the same bits wherever it runs.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Matrix
from sparsedist.engine.blocks import Accepts
from sparsedist.engine.inputs import is_lazy, is_sparse, working_dtype

MAX_BLOCK_BYTES = 32 * 2**20
# A cluster spends a few milliseconds on each task, and threads a tenth of one.
_TASK_SECONDS = 0.05
_WORTH_TWO_THREADS_SECONDS = 0.001
_MOST_BLOCKS_FOR_SPEED = 1024
_ENOUGH_TO_BALANCE = 16


class Plan(NamedTuple):
    bounds: tuple[int, ...]  # block i is rows bounds[i]:bounds[i + 1]
    n_entries: int
    n_bytes: int
    seconds: float  # a rough estimate of one round on one core


def plan_blocks(
    X: Matrix, accepts: Accepts, seconds_per_entry: float, block_rows: int | None = None
) -> Plan:
    """Blocks of equal work, each worth a task and under the memory ceiling."""
    n_rows, n_features = X.shape
    indptr = _indptr(X) if is_sparse(X) and accepts.sparse != "densify" else None
    n_entries = n_rows * n_features if indptr is None else int(indptr[-1])
    n_bytes = n_entries * (working_dtype(X.dtype).itemsize + (0 if indptr is None else 4))
    seconds = n_entries * seconds_per_entry
    count = _count_for_speed(seconds)
    many = count >= _ENOUGH_TO_BALANCE or n_bytes > count * MAX_BLOCK_BYTES
    if block_rows is None and indptr is None and many:
        # A power of two, as in the stores we write, so that no block straddles a chunk's edge.
        block_rows = _power_of_two_below(n_rows / max(count, n_bytes / MAX_BLOCK_BYTES))
    if block_rows is not None:
        starts = np.arange(0, n_rows, block_rows)
    elif indptr is None:
        starts = np.arange(count) * n_rows // count
    else:
        count *= math.ceil(max(n_bytes, 1) / MAX_BLOCK_BYTES / count)
        starts = _equal_work(indptr, count)
    return Plan(tuple(sorted({*starts.tolist(), n_rows})), n_entries, n_bytes, seconds)


def _equal_work(indptr: Array, count: int) -> Array:
    """Where `count` ranges of sparse rows start, if a row costs as much as one more entry."""

    def work_before(row: int) -> int:
        return int(indptr[row]) + row

    rows, total = range(len(indptr)), work_before(len(indptr) - 1)
    return np.array([bisect_left(rows, i * total // count, key=work_before) for i in range(count)])


def _count_for_speed(seconds: float) -> int:
    if seconds < _WORTH_TWO_THREADS_SECONDS:
        return 1
    return min(max(2, _power_of_two_below(seconds / _TASK_SECONDS)), _MOST_BLOCKS_FOR_SPEED)


def _power_of_two_below(value: float) -> int:
    return 1 << max(0, int(value).bit_length() - 1)


def _indptr(X: Matrix) -> Array:
    # SciPy has it at hand, and `read_zarr` attaches it; other Dask arrays take a pass.
    if not is_lazy(X) or hasattr(X, "indptr"):
        return np.asarray(X.indptr)
    counts = X.map_blocks(_row_counts, drop_axis=1, meta=np.empty(0, np.int64)).compute()
    return np.asarray(np.r_[0, np.cumsum(counts)])


def _row_counts(chunk: Matrix) -> Array:
    return np.asarray(np.diff(chunk.tocsr().indptr), np.int64)
