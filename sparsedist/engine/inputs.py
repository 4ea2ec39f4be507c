"""Turn whatever a user passes into one of three forms: NumPy, SciPy CSR or Dask."""

from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
import zarr
from sklearn.utils.validation import check_array

from sparsedist.arrays import Matrix
from sparsedist.errors import InputError
from sparsedist.storage import read_zarr


def is_lazy(X: Matrix) -> bool:
    return isinstance(X, da.Array)


def is_sparse(X: Matrix) -> bool:
    return bool(scipy.sparse.issparse(X._meta if is_lazy(X) else X))


def working_dtype(dtype: Any) -> np.dtype[Any]:
    """float32 for floats of up to 32 bits, and float64 for everything else."""
    dtype = np.dtype(dtype)
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def as_array(values: Any) -> Matrix:
    """Zarr, xarray and Dask input as a Dask array of known chunk sizes; the rest unchanged."""
    if isinstance(values, zarr.Array | zarr.Group):
        return read_zarr(values)
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    if hasattr(values, "dims") and is_lazy(getattr(values, "data", None)):
        values = values.data
    if is_lazy(values) and np.isnan(values.shape).any():
        return values.copy().compute_chunk_sizes()
    return values


def as_matrix(X: Any) -> Matrix:
    """X as a numeric 2-D matrix, not copied if avoidable. Values are checked block by block."""
    X = as_array(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(working_dtype(X.dtype)), np.nan)
    if not is_lazy(X):
        try:
            return check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        except ValueError as error:
            raise InputError(str(error)) from error
    if X.ndim != 2:
        raise InputError(f"X must be 2-D, with a row for each sample, but has shape {X.shape}")
    if 0 in X.shape:
        raise InputError(f"X has no {'columns' if X.shape[0] else 'rows'}: its shape is {X.shape}")
    if X.dtype.kind not in "biuf":
        raise InputError(f"X must hold real numbers, not {X.dtype}")
    return X if X.numblocks[1] == 1 else _join_columns(X)


def as_column(values: Any, name: str, n_rows: int, *, max_ndim: int = 1) -> Matrix:
    """Labels or weights as a NumPy or Dask array with one entry a row; None stays None."""
    if values is None:
        return None
    values = as_array(values)
    values = values if is_lazy(values) else np.asarray(values)
    if values.shape[:1] != (n_rows,) or values.ndim > max_ndim:
        raise InputError(f"{name} has shape {values.shape}, but X has {n_rows} rows")
    return _join_columns(values) if is_lazy(values) and values.ndim == 2 else values


def _join_columns(X: Matrix) -> Matrix:
    if not is_sparse(X):
        return X.rechunk({1: -1})
    joined = da.blockwise(scipy.sparse.hstack, "i", X, "ij", format="csr", dtype=X.dtype)
    return joined.map_blocks(
        scipy.sparse.csr_array, new_axis=1, chunks=(X.chunks[0], (X.shape[1],)), meta=X._meta
    )
