"""Write dense and sparse arrays as Zarr v3."""

import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import dask
import dask.array as da
import dask.threaded
import numpy as np
import scipy.sparse
import zarr
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.task_spec import Task

from sparsedist.arrays import Array, Csr, Matrix
from sparsedist.errors import InputError
from sparsedist.parallel import in_threads
from sparsedist.regroup import regroup
from sparsedist.storage import places
from sparsedist.storage.encoding import is_text
from sparsedist.storage.nodes import chunk_rows, create_array, create_group
from sparsedist.storage.outputs import staged
from sparsedist.storage.reading import sources_of

# Results that pass through the driver: the chunks of one request, and the requests under way.
_BATCH, _REQUESTS = 2, 3
# Readers cut sparse rows anywhere and decode the chunks at a cut twice, so these are smaller.
_SPARSE_CHUNKS_IN_ONE = 4
# The chunks that a `RowWriter` compresses and stores at a time.
_WRITES = min(CPU_COUNT, 8)


def write_zarr(array: Matrix, url: places.Url) -> None:
    """Write a NumPy, SciPy sparse or Dask array to `url`; a sparse one as an anndata CSR group.

    An earlier result of ours at `url` stays until the new one is complete. Anything else there is
    refused, as is a path that overlaps a store that `array` reads.
    """
    places.refuse_overlap(url, sources_of(array))
    with staged(url) as staging:
        write_array(array, staging)


def write_array(array: Matrix, url: places.Url) -> None:
    """Write straight to `url`, which must be new: a staging folder or a draft version."""
    if not isinstance(array, da.Array):
        if scipy.sparse.issparse(array):
            return write_csr([array], url, array.shape[1], array.dtype)
        array = np.asarray(array)
        return _write_rows(create_array(url, array.shape, array.dtype), 0, array)
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    if scipy.sparse.issparse(array._meta):
        bands = [array.blocks[index] for index in range(array.numblocks[0])]
        return write_csr(in_order(bands), url, array.shape[1], array.dtype)
    if array.ndim == 0 or array.size == 0:
        return write_array(array.compute(), url)
    return _write_lazily(array.rechunk(dict.fromkeys(range(1, array.ndim), -1)), url)


def in_order(parts: Sequence[Any]) -> Iterator[Any]:
    """Compute Dask collections a few at a time, and yield their values in order."""
    batches = (parts[start : start + _BATCH] for start in range(0, len(parts), _BATCH))
    for values in in_threads(lambda batch: dask.compute(*batch), batches, _REQUESTS):
        yield from values


def write_csr(parts: Iterable[Matrix], url: places.Url, n_columns: int, dtype: Any) -> None:
    """Write consecutive bands of sparse rows as a CSR group, holding few of them in memory."""
    with CsrWriter(url, dtype, np.int32 if n_columns < 2**31 else np.int64) as writer:
        for part in parts:
            writer.append(part if isinstance(part, Csr) else Csr.of(part))
        writer.close(n_columns)


class RowWriter:
    """Append rows to a new array whose length is not known beforehand, and then `close` it.

    Full chunks are stored on other threads. Use it in a `with` block, so that after an error none
    is still being written while the folder is cleared away.
    """

    def __init__(
        self, url: places.Url, dtype: Any, row_shape: tuple[int, ...] = (), split: int = 1
    ) -> None:
        n_rows = max(1, chunk_rows((0, *row_shape), dtype) // split)
        self._url, self._chunk = url, np.empty((n_rows, *row_shape), dtype)
        self._array: Any = None
        self._pool = ThreadPoolExecutor(_WRITES)
        self._under_way: deque[tuple[Future[None], Array]] = deque()
        self._written = self.n_rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def append(self, rows: Array) -> None:
        while len(rows):
            room = self._chunk[self.n_rows - self._written :]
            count = min(len(room), len(rows))
            room[:count], rows = rows[:count], rows[count:]
            self.n_rows += count
            if count == len(room):
                self._store()
                is_busy = len(self._under_way) > _WRITES
                self._chunk = self._oldest_chunk() if is_busy else np.empty_like(self._chunk)

    def close(self) -> None:
        self._store()
        while self._under_way:
            self._oldest_chunk()
        if self._array.shape[0] != self.n_rows:
            self._array.resize((self.n_rows, *self._chunk.shape[1:]))

    def _store(self) -> None:
        rows = self._chunk[: self.n_rows - self._written]
        if self._array is None:
            self._array = create_array(self._url, rows.shape, rows.dtype, len(rows))
        # The stored shape is brought up to date only at the end.
        grown = self._array.metadata.update_shape((self.n_rows, *rows.shape[1:]))
        target = zarr.Array(zarr.AsyncArray(grown, self._array.store_path))
        stored = self._pool.submit(_write_rows, target, self._written, rows)
        self._under_way.append((stored, self._chunk))
        self._written = self.n_rows

    def _oldest_chunk(self) -> Array:
        stored, chunk = self._under_way.popleft()
        stored.result()
        return chunk


class CsrWriter:
    """Append sparse rows to a new CSR group."""

    def __init__(self, url: places.Url, dtype: Any, index_dtype: Any = np.int32) -> None:
        self._url = url
        self._data = RowWriter(f"{url}/data", dtype, split=_SPARSE_CHUNKS_IN_ONE)
        self._indices = RowWriter(f"{url}/indices", index_dtype, split=_SPARSE_CHUNKS_IN_ONE)
        self._indptr = RowWriter(f"{url}/indptr", np.int64)
        self._indptr.append(np.zeros(1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for writer in (self._data, self._indices, self._indptr):
            writer.__exit__()

    def append(self, rows: Csr) -> None:
        self._indptr.append(rows.indptr[1:].astype(np.int64) + self._data.n_rows)
        self._data.append(rows.data[: rows.indptr[-1]])
        self._indices.append(rows.indices[: rows.indptr[-1]])

    def close(self, n_columns: int) -> None:
        for writer in (self._data, self._indices, self._indptr):
            writer.close()
        anndata = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0"}
        create_group(self._url, {}, shape=[self._indptr.n_rows - 1, int(n_columns)], **anndata)


def _write_lazily(array: Matrix, url: places.Url) -> None:
    target = create_array(url, array.shape, array.dtype)
    # Two tasks writing parts of one chunk would corrupt it silently.
    bounds = [*range(0, array.shape[0], target.chunks[0]), array.shape[0]]
    tasks, ranges = regroup(array, bounds)
    name = f"write-zarr-{uuid.uuid4().hex}"
    keys = [(name, start) for start in bounds[:-1]]
    for key, rows in zip(keys, ranges, strict=True):
        tasks[key] = Task(key, _write_rows, target, key[1], rows)
    (get_scheduler() or dask.threaded.get)(tasks, keys)


def _write_rows(target: Any, start: int, rows: Array) -> None:
    if isinstance(rows, np.ma.MaskedArray):
        rows = rows.filled(np.nan)
    if rows.dtype.kind == "O" and not all(isinstance(item, str) for item in rows.flat):
        raise InputError("an array of Python objects can be stored only if they are all text")
    # A pickled array forgets this setting.
    target = target.with_config({"write_empty_chunks": True})
    where = slice(start, start + len(rows)) if rows.ndim else ...
    target[where] = rows.astype("T", copy=False) if is_text(rows) else rows
