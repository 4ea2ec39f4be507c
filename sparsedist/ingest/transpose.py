"""Turn columns into rows."""

import numpy as np

from sparsedist.arrays import Array
from sparsedist.kernels.jit import kernel

_BAND = 8


def transposed(columns: Array) -> Array:
    """`columns.T`, C-contiguous. NumPy and Arrow take several times as long over it."""
    rows = np.empty(columns.shape[::-1], columns.dtype)
    columns = np.ascontiguousarray(columns).view()
    columns.flags.writeable = False  # as Arrow's are, so that the kernel is compiled once
    _transpose(columns, rows)
    return rows


@kernel
def _transpose(columns: Array, rows: Array) -> None:
    """A few columns and a few hundred rows at a time, so that both sides stay in the cache."""
    n_rows, width = rows.shape
    whole = width - width % _BAND
    for start in range(0, n_rows, 256):
        stop = min(start + 256, n_rows)
        for first in range(0, whole, _BAND):
            for row in range(start, stop):
                for step in range(_BAND):
                    here = np.uint64(row), np.uint64(first + step)
                    rows[here] = columns[here[1], here[0]]
        for column in range(whole, width):
            for row in range(start, stop):
                rows[np.uint64(row), np.uint64(column)] = columns[np.uint64(column), np.uint64(row)]
