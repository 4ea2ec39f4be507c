"""A block of rows in the one form that kernels see, checked value by value."""

from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse

from sparsedist.arrays import Array, Csr, Matrix, read_only
from sparsedist.engine.inputs import working_dtype
from sparsedist.errors import InputError
from sparsedist.kernels.faults import scan_structure, scan_values

# Beyond these, sums of squares overflow.
_LARGEST = {np.dtype(np.float32): 1e16, np.dtype(np.float64): 1e150}


class Accepts(NamedTuple):
    """The input an algorithm can work on."""

    # Sparse blocks are made dense one at a time, kept with ascending unique columns, or kept as is.
    sparse: Literal["densify", "sorted", "any"] = "densify"
    nan: bool = False
    # Off only for a kernel whose results show bad values, so that it need not read them twice.
    scan: bool = True


class Block(NamedTuple):
    """Consecutive rows: C-contiguous float32 or float64, or a `Csr` with int32 indices."""

    X: Matrix
    y: Array | None = None
    weight: Array | None = None
    start: int = 0
    has_nan: bool = False

    @property
    def weights(self) -> Array:
        """`weight`, or ones if there is none."""
        return np.ones(self.X.shape[0]) if self.weight is None else self.weight


def make_block(X: Matrix, y: Matrix, weight: Matrix, start: int, accepts: Accepts) -> Block:
    """Convert and check the rows that begin at row `start` of the input."""
    if scipy.sparse.issparse(X):
        X = Csr.of(X)
    if isinstance(X, Csr):
        X = _clean_sparse(X, start, accepts)
    else:
        dtype = working_dtype(X.dtype)
        X = np.ma.filled(X.astype(dtype), np.nan) if isinstance(X, np.ma.MaskedArray) else X
        X = np.require(X, dtype, ["C", "A", "E"])
    has_nan = accepts.scan and _check_values(X, start, accepts.nan)
    if y is not None:
        y = np.ascontiguousarray(y, y.dtype.newbyteorder("=") if y.dtype.kind in "iuf" else None)
        if y.dtype.kind == "f":
            _require(np.isfinite(y), "y must not be NaN or infinite", y, start)
    if weight is not None:
        weight = np.ascontiguousarray(weight, np.float64)
        valid = np.isfinite(weight) & (weight >= 0)
        _require(valid, "sample_weight must be finite and not negative", weight, start)
    return Block(X, y, weight, start, has_nan)


def _clean_sparse(X: Csr, start: int, accepts: Accepts) -> Matrix:
    bad_row, ascends = scan_structure(*read_only((X.indices, X.indptr)), X.n_columns)
    if bad_row >= 0:
        raise InputError(f"sparse X has an index out of bounds in row {start + bad_row}")
    X = Csr(
        np.ascontiguousarray(X.data, working_dtype(X.dtype)),
        np.ascontiguousarray(X.indices, np.int32),
        np.ascontiguousarray(X.indptr, np.int32),
        X.n_columns,
    )
    if accepts.sparse == "densify":
        return X.to_scipy().toarray()
    if accepts.sparse == "sorted" and not ascends:
        copy = X.to_scipy().copy()
        copy.sum_duplicates()
        return Csr.of(copy)
    return X


def _check_values(X: Matrix, start: int, allow_nan: bool) -> bool:
    """Refuse the first unusable value by its place, and say whether any value is NaN."""
    values = read_only(X.data if isinstance(X, Csr) else X.reshape(-1))
    limit = _LARGEST[values.dtype]
    has_nan, too_large = scan_values(values, values.dtype.type(limit))
    if not too_large and (allow_nan or not has_nan):
        return has_nan
    at = int(np.argmax(np.abs(values) > limit if too_large else np.isnan(values)))
    if isinstance(X, Csr):
        row, column = int(np.searchsorted(X.indptr, at, "right")) - 1, X.indices[at]
    else:
        row, column = divmod(at, X.shape[1])
    found = "infinity" if np.isinf(values[at]) else "NaN"
    if np.isfinite(values[at]):
        found = f"{values[at]:g}, too large for {values.dtype} (the limit is {limit:g}),"
    raise InputError(f"X contains {found} at row {start + row}, column {column}")


def _require(valid: Array, rule: str, values: Any, start: int) -> None:
    if not valid.all():
        row = int(np.argwhere(~valid)[0, 0])
        raise InputError(f"{rule}, but is {values[row]} at row {start + row}")
