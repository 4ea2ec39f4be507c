"""Open and create Zarr arrays and groups, the same way everywhere."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore, StorePath, WrapperStore

from sparsedist.arrays import Array
from sparsedist.errors import StoreError
from sparsedist.storage import places
from sparsedist.storage.encoding import is_text

FORMAT = 1
# The attribute that marks a node as ours, and holds its format version.
MARK = "sparsedist"
CHUNK_BYTES = 16 * 2**20
_TEXT_BYTES = 32


class _EveryChunkStore(WrapperStore[Any]):
    """We write every chunk, so in our arrays an absent one is damage and not the fill value."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if (value := await self._store.get(key, prototype, byte_range)) is None:
            raise ValueError("it is missing")
        return value


def open_node(url: places.Url) -> Any:
    """The array or group at `url`, read-only, or None if there is none."""
    try:
        return zarr.open(_store(url, read_only=True), mode="r")
    except (FileNotFoundError, NotADirectoryError, zarr.errors.NodeNotFoundError):
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(f"the Zarr metadata of {places.redact(url)} is damaged: {error}") from None


def check_format(found: Any, place: Any) -> None:
    if not isinstance(found, int) or found > FORMAT:
        raise StoreError(
            f"{places.redact(str(place))} has format {found}, and this release reads formats up "
            f"to {FORMAT}: upgrade sparsedist"
        )


def guarded(array: Any) -> Any:
    """`array`, made to refuse missing chunks if it is one of ours."""
    if MARK not in array.attrs:
        return array
    check_format(array.attrs[MARK].get("format"), array.store_path)
    path = StorePath(_EveryChunkStore(array.store), array.path)
    return zarr.Array(zarr.AsyncArray(array.metadata, path))


def read_rows(array: Any, start: int = 0, stop: int | None = None) -> Array:
    """`array[start:stop]`, with an error that names the chunk if one is damaged."""
    try:
        return np.asarray(array[start:stop] if array.ndim else array[...])
    except (ValueError, RuntimeError) as error:
        store = getattr(array.store, "_store", array.store)
        place = places.redact(str(StorePath(store, array.path)))
        raise StoreError(
            f"cannot read {_culprit(array, start, stop)} of {place}: {error}"
        ) from None


def chunk_rows(shape: Sequence[int], dtype: Any) -> int:
    """The rows of one chunk: a power of two, so that the engine's blocks hold whole chunks."""
    item_bytes = _TEXT_BYTES if np.dtype(dtype).kind in "OTU" else np.dtype(dtype).itemsize
    fitting = CHUNK_BYTES // max(1, item_bytes * math.prod(shape[1:]))
    return int(1 << max(0, fitting.bit_length() - 1))


def create_array(url: places.Url, shape: Sequence[int], dtype: Any, rows: int | None = None) -> Any:
    """An empty array in our layout. One task must write each chunk, of `rows` rows."""
    rows = rows or (min(chunk_rows(shape, dtype), shape[0]) if shape else 1)
    name = places.absolute(url).rpartition("/")[2]
    return zarr.create_array(
        _store(url, read_only=False),
        shape=tuple(shape),
        chunks=tuple(max(1, size) for size in (rows, *shape[1:])[: len(shape)]),
        dtype=str if is_text(np.empty(0, dtype)) else np.dtype(dtype).newbyteorder("="),
        compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()],
        config={"write_empty_chunks": True},
        # xarray opens a group only if its arrays name their axes.
        dimension_names=[f"{name}_{axis}" for axis in range(len(shape))],
        attributes={MARK: {"format": FORMAT}},
        zarr_format=3,
    )


def create_group(url: places.Url, content: Mapping[str, Any], **attributes: Any) -> None:
    """Write a group's metadata, with `content` under our mark. Do so after its members."""
    attributes[MARK] = {"format": FORMAT, **content}
    zarr.create_group(_store(url, read_only=False), attributes=attributes, zarr_format=3)


def _store(url: places.Url, *, read_only: bool) -> Any:
    if places.is_local(url):
        return LocalStore(places.absolute(url), read_only=read_only)
    places.locate(url)
    return FsspecStore.from_url(places.absolute(url), places.storage_options(url), read_only)


def _culprit(array: Any, start: int, stop: int | None) -> str:
    sizes = array.shards or array.chunks
    ranges = [range(0, length, size) for length, size in zip(array.shape, sizes, strict=True)]
    if ranges:
        ranges[0] = range(start - start % sizes[0], stop or array.shape[0], sizes[0])
    for corner in product(*ranges):
        try:
            array[tuple(slice(at, at + size) for at, size in zip(corner, sizes, strict=True))]
        except (ValueError, RuntimeError):
            position = tuple(at // size for at, size in zip(corner, sizes, strict=True))
            return f"chunk {array.metadata.encode_chunk_key(position)}"
    return f"rows {start} to {stop}"
