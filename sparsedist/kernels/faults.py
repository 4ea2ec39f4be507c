"""Scans that find the first value a kernel must not be given."""

from sparsedist.arrays import Array
from sparsedist.kernels.jit import kernel


@kernel
def scan_values(values: Array, limit: float) -> tuple[bool, bool]:
    """Whether any of the 1-D `values` is NaN, and whether any is beyond ±`limit`."""
    has_nan = too_large = False
    for i in range(len(values)):
        has_nan |= values[i] != values[i]
        too_large |= abs(values[i]) > limit
    return has_nan, too_large


@kernel
def scan_structure(indices: Array, indptr: Array, n_columns: int) -> tuple[int, bool]:
    """The first CSR row that points out of bounds (or −1), and whether every row ascends."""
    ascends = True
    for row in range(len(indptr) - 1):
        if not 0 <= indptr[row] <= indptr[row + 1] <= len(indices):
            return row, False
        columns = indices[indptr[row] : indptr[row + 1]]
        outside = False
        for i in range(len(columns)):
            outside |= (columns[i] < 0) | (columns[i] >= n_columns)
        for i in range(len(columns) - 1):
            ascends &= columns[i] < columns[i + 1]
        if outside:
            return row, False
    return -1, ascends
