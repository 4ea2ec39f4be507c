"""Parquet, NPY and NPZ files as pages."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib import format as npy

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.options import Column, TableOptions
from sparsedist.ingest.streams import BLOCK_BYTES, open_stored, shown, signature
from sparsedist.ingest.tabular.columns import Columns
from sparsedist.ingest.tabular.header import Header, Wanted
from sparsedist.ingest.tabular.page import Page
from sparsedist.storage.files import SourceFile

_PAGE_VALUES = BLOCK_BYTES // 4
# Each column of a page has a fixed cost, so a wide table gets larger pages.
_FEWEST_ROWS = 4096
_PEEK_ROWS = 1000


class _BinaryFile:
    def __init__(self, file: SourceFile, options: TableOptions, wanted: Wanted) -> None:
        self._file, self._options, self._wanted, self._name = file, options, wanted, shown(file)

    def _page(self, batch: Any, positions: dict[Column, int], start: int) -> Page:
        columns = Columns(batch, positions)
        return Page(columns, self._options, lambda row: f"{self._name}, row {start + row + 1}")


class ParquetFile(_BinaryFile):
    def header(self) -> Header:
        with open_stored(self._file) as stream:
            return self._header(pq.read_schema(stream))

    def pages(self, *, peek: bool = False) -> Iterator[Callable[[], Page]]:
        with open_stored(self._file) as stream:
            metadata = (file := pq.ParquetFile(stream)).metadata
            header = self._header(file.schema_arrow)
            names = {key: header.names[at] for key, at in header.locate(self._wanted).items()}
            read = {name: at for at, name in enumerate(dict.fromkeys(names.values()))}
            if metadata.num_row_groups == 0:
                return
            group = metadata.row_group(0)
            leaves = map(group.column, range(group.num_columns))
            leaves_read = [each for each in leaves if _is_among(each, read)]
            rows = _page_rows(leaves_read, group.num_rows)
            rows = min(rows, _PEEK_ROWS) if peek else rows
            file = pq.ParquetFile(
                stream,
                metadata=metadata,
                read_dictionary=[
                    each.path_in_schema for each in leaves_read if _is_coded(each, rows)
                ],
                buffer_size=2**20,  # unbuffered, a whole row group would be in memory at once
                pre_buffer=False,
                page_checksum_verification=True,
            )
            start, positions = 0, {key: read[name] for key, name in names.items()}
            for batch in file.iter_batches(rows, columns=list(read)):
                yield partial(self._page, batch.select(list(read)), positions, start)
                start += len(batch)

    def _header(self, schema: Any) -> Header:
        return Header(schema.names, self._name)


def _is_among(leaf: Any, names: Container[Column]) -> bool:
    return leaf.path_in_schema in names or leaf.path_in_schema.split(".")[0] in names


def _page_rows(leaves: list[Any], n_rows: int) -> int:
    """The rows of a page, from the columns of a row group. Eight bytes of text count as a value."""
    values = sum(max(each.num_values, each.total_uncompressed_size // 8) for each in leaves)
    rows = max(1, _PAGE_VALUES * n_rows // values) if values else _FEWEST_ROWS
    return max(rows, min(4 * rows, _FEWEST_ROWS))


def _is_coded(leaf: Any, n_rows: int) -> bool:
    """Whether a text column has a dictionary so small that a page's rows repeat its values."""
    return bool(
        leaf.physical_type == "BYTE_ARRAY"
        and "." not in leaf.path_in_schema
        and leaf.has_dictionary_page
        and leaf.data_page_offset - leaf.dictionary_page_offset < 2 * n_rows
    )


class NumpyFile(_BinaryFile):
    """Each array is a column, of vectors if it has several axes. That of an NPY file is `X`."""

    def header(self) -> Header:
        with self._arrays() as arrays:
            return Header(list(arrays), self._name)

    def pages(self, *, peek: bool = False) -> Iterator[Callable[[], Page]]:
        with self._arrays() as streams, ExitStack() as stack:
            positions = Header(list(streams), self._name).locate(self._wanted)
            arrays = {
                at: _Rows(list(streams.values())[at], self._name, stack)
                for at in set(positions.values())
            }
            if len(lengths := {array.shape[0] for array in arrays.values()}) > 1:
                raise InputError(f"the arrays of {self._name} differ in length: {sorted(lengths)}")
            rows = max(1, _PAGE_VALUES // sum(array.width for array in arrays.values()))
            rows = min(rows, _PEEK_ROWS) if peek else rows
            in_batch = {key: list(arrays).index(at) for key, at in positions.items()}
            for start in range(0, lengths.pop(), rows):
                read = [_column(array.read(start, rows)) for array in arrays.values()]
                batch = pa.record_batch(read, list(map(str, arrays)))
                yield partial(self._page, batch, in_batch, start)

    @contextmanager
    def _arrays(self) -> Iterator[dict[str, Any]]:
        with open_stored(self._file) as stream, ExitStack() as stack:
            if signature(stream) == "npy":
                yield {"X": stream}
                return
            archive = stack.enter_context(zipfile.ZipFile(stream))
            yield {
                name.removesuffix(".npy"): stack.enter_context(archive.open(name))
                for name in archive.namelist()
            }


class _Rows:
    """An NPY stream that is read from front to back. Nothing in it is ever unpickled."""

    def __init__(self, stream: Any, name: str, stack: ExitStack) -> None:
        try:
            short = npy.read_magic(stream) == (1, 0)
            header = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(stream)
        except ValueError as error:
            raise InputError(f"{name} is damaged: {error}") from None
        self.shape, by_columns, self._dtype = header
        self.width, self._stream, self._mapped = math.prod(self.shape[1:]), stream, None
        if self._dtype.kind not in "biufU" or not self.shape or not self.width:
            raise InputError(
                f"{name} holds {self._dtype} of shape {self.shape}, not rows of numbers"
            )
        if by_columns and self.shape[0]:
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, copy)
            if copy.tell() < self.shape[0] * self.width * self._dtype.itemsize:
                raise EOFError("the array ends early")
            self._mapped = np.memmap(copy, self._dtype, "r", shape=self.shape, order="F")

    def read(self, start: int, count: int) -> Array:
        if self._mapped is not None:
            return np.array(self._mapped[start : start + count], order="C")
        shape = min(count, self.shape[0] - start), *self.shape[1:]
        content = self._stream.read(size := math.prod(shape) * self._dtype.itemsize)
        if len(content) < size:
            raise EOFError("the array ends early")
        return np.frombuffer(content, self._dtype).reshape(shape)


def _column(rows: Array) -> Any:
    flat = pa.array(rows.astype(rows.dtype.newbyteorder("="), copy=False).reshape(-1))
    return flat if len(flat) == len(rows) else pa.FixedSizeListArray.from_arrays(flat, rows[0].size)
