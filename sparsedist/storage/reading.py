"""Zarr arrays and CSR groups, ours or anyone's, as Dask arrays chunked by rows."""

import math
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
import zarr
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from zarr.storage import LocalStore

from sparsedist.arrays import Array, Matrix
from sparsedist.errors import StoreError
from sparsedist.regroup import StoredRanges
from sparsedist.storage import places
from sparsedist.storage.nodes import CHUNK_BYTES, MARK, guarded, open_node, read_rows
from sparsedist.storage.versions import VersionedStore

# Stored chunks are read whole unless a row of them is larger than this.
_MAX_READ_BYTES = 256 * 2**20
_CF_ATTRIBUTES = ("scale_factor", "add_offset", "missing_value", "_FillValue", "_Unsigned")


class _ReadLayer(MaterializedLayer):  # type: ignore[misc]
    """Remembers its source, so that nothing derived from it is written over that source."""

    url: str | None = None
    ranges: StoredRanges | None = None


def read_zarr(source: Any) -> Matrix:
    """A Dask array over a path, an fsspec URL, or an open Zarr array or group.

    The source may be a v2 or v3 array, an anndata-style CSR group (read as CSR blocks), a group
    with one data variable, or an ingested data set (its current X). What xarray wrote is decoded
    as xarray would: scaled, and with NaN for gaps.
    """
    if isinstance(source, zarr.Array | zarr.Group):
        node, local = source, isinstance(source.store, LocalStore)
        url = str(source.store_path) if local else None
    elif VersionedStore.kind_at(source) is not None:
        url = places.absolute(source)
        node = open_node(f"{VersionedStore(url, 'dataset').get().url}/X")
    else:
        url = places.absolute(source)
        node = open_node(url)
    if node is None:
        raise StoreError(f"there is no Zarr array at {places.redact(source)}")
    if isinstance(node, zarr.Group) and node.attrs.get("encoding-type") == "csr_matrix":
        return _read_csr(node, url)
    array = _only_variable(node) if isinstance(node, zarr.Group) else node
    return _decode_xarray(array, _read_dense(array, url))


def sources_of(array: Matrix) -> list[str]:
    """The URLs that computing `array` would read through `read_zarr`."""
    layers = getattr(getattr(array, "dask", None), "layers", {}).values()
    return [layer.url for layer in layers if isinstance(layer, _ReadLayer) and layer.url]


def _only_variable(group: Any) -> Any:
    arrays = dict(group.arrays())
    coordinates = {axis for array in arrays.values() for axis in _axis_names(array)} | {
        name for array in arrays.values() for name in array.attrs.get("coordinates", "").split()
    }
    variables = sorted(set(arrays) - coordinates)
    if len(variables) == 1:
        return arrays[variables[0]]
    place = places.redact(str(group.store_path))
    if group.attrs.get("encoding-type") == "csc_matrix":
        raise StoreError(f"{place} is stored by columns (CSC): convert it to CSR")
    members = ", ".join(sorted(group)) or "none"
    raise StoreError(f"{place} is a group: add the name of one of its members ({members})")


def _axis_names(array: Any) -> Sequence[str]:
    names = getattr(array.metadata, "dimension_names", None)
    return list(names or array.attrs.get("_ARRAY_DIMENSIONS", ()))


def _read_dense(array: Any, url: str | None) -> Matrix:
    if array.ndim == 0:
        return da.from_array(read_rows(guarded(array)))
    row_bytes = max(1, array.dtype.itemsize * math.prod(array.shape[1:]))
    rows = (array.shards or array.chunks)[0]
    rows *= max(1, CHUNK_BYTES // 2 // (rows * row_bytes))
    rows = min(rows, max(1, _MAX_READ_BYTES // row_bytes))
    bounds = [*range(0, max(1, array.shape[0]), rows), array.shape[0]]
    meta = np.empty((0,) * array.ndim, array.dtype)
    source = _shared(guarded(array))
    return _lazy(
        partial(Task, None, read_rows, TaskRef(source.key)), source, bounds, array.shape, meta, url
    )


def _read_csr(group: Any, url: str | None) -> Matrix:
    place = places.redact(str(group.store_path))
    try:
        data, indices, pointers = (guarded(group[name]) for name in ("data", "indices", "indptr"))
        n_rows, n_columns = group.attrs["shape"]
    except KeyError as error:
        raise StoreError(f"the CSR group {place} lacks {error}") from None
    indptr = read_rows(pointers).astype(np.int64, copy=False)
    complete = len(indptr) == n_rows + 1 and indptr[-1] <= min(data.shape[0], indices.shape[0])
    if not complete or indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise StoreError(f"the indptr of {place} does not fit its shape and its data")
    # Cut just before stored chunks end, every few of them, so that few are read twice.
    step = data.chunks[0] * max(1, 2 * CHUNK_BYTES // (data.chunks[0] * data.dtype.itemsize))
    cuts = np.searchsorted(indptr, np.arange(step, indptr[-1], step), "right") - 1
    bounds = [0, *sorted(set(cuts.tolist()) - {0}), n_rows]
    meta = scipy.sparse.csr_array((0, 0), dtype=data.dtype)
    source = _shared((data, indices, n_columns))
    read = partial(_csr_task, TaskRef(source.key), indptr)
    X = _lazy(read, source, bounds, (n_rows, n_columns), meta, url)
    X.dask.layers[X.name].ranges = StoredRanges(read, int(indptr[-1]) / data.chunks[0])
    # Lets the engine balance its blocks without reading the data first.
    X.indptr = indptr
    return X


def _csr_task(source: Any, indptr: Array, start: int, stop: int) -> Any:
    # These travel through the scheduler each time the rows are read: mostly one byte a row.
    lengths = np.diff(indptr[start : stop + 1])
    lengths = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
    return Task(None, _read_csr_rows, source, int(indptr[start]), lengths)


def _read_csr_rows(source: tuple[Any, Any, int], first: int, lengths: Array) -> Matrix:
    data, indices, n_columns = source
    indptr = np.append(0, np.cumsum(lengths, dtype=np.int64))
    last = first + int(indptr[-1])
    columns = read_rows(indices, first, last)
    # SciPy does not check, and would write out of bounds.
    if len(columns) and not 0 <= columns.min() <= columns.max() < n_columns:
        raise StoreError(f"{places.redact(str(indices.store_path))} has an index out of bounds")
    index_type = np.int32 if max(last - first, n_columns) < 2**31 else np.int64
    structure = columns.astype(index_type, copy=False), indptr.astype(index_type)
    shape = len(indptr) - 1, n_columns
    return scipy.sparse.csr_array((read_rows(data, first, last), *structure), shape=shape)


def _shared(source: Any) -> Any:
    # A fresh name, or a long-lived cluster would serve what the store held before a rewrite.
    return DataNode(f"source-{uuid.uuid4().hex}", source)


def _lazy(
    read: Callable[[int, int], Any],
    source: Any,
    bounds: list[int],
    shape: tuple[int, ...],
    meta: Matrix,
    url: str | None,
) -> Matrix:
    name, tasks = f"read-zarr-{uuid.uuid4().hex}", {source.key: source}
    for index, (start, stop) in enumerate(pairwise(bounds)):
        key = (name, index, *(0 for _ in shape[1:]))
        task = read(start, stop)
        if len(bounds) == 2:
            # Dask would fuse the source into its only reader, and give one key two meanings.
            task = task.substitute({source.key: DataNode(None, source.value)})
        tasks[key] = Task(key, task.func, *task.args)
    layer = _ReadLayer(tasks)
    layer.url = url
    chunks = (tuple(np.diff(bounds).tolist()), *((size,) for size in shape[1:]))
    return da.Array(HighLevelGraph({name: layer}, {name: set()}), name, chunks, meta=meta)


def _decode_xarray(array: Any, raw: Matrix) -> Matrix:
    if MARK in array.attrs or not (axes := _axis_names(array)) or raw.dtype.kind not in "iuf":
        return raw
    import xarray
    from xarray.backends.zarr import FillValueCoder

    encoding = {key: array.attrs[key] for key in _CF_ATTRIBUTES if key in array.attrs}
    if array.metadata.zarr_format == 2 and array.fill_value is not None:
        encoding["_FillValue"] = array.fill_value
    elif "_FillValue" in encoding:
        encoding["_FillValue"] = FillValueCoder.decode(encoding["_FillValue"], raw.dtype)
    return xarray.decode_cf(xarray.Dataset({"values": (axes, raw, encoding)}))["values"].data
