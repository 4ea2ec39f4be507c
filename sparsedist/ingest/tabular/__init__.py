"""Delimited text, Parquet and NumPy files, all read as pages of named columns."""

from collections.abc import Callable, Iterator
from typing import Any

from sparsedist.ingest.options import TableOptions
from sparsedist.ingest.streams import BLOCK_BYTES, format_of, open_stored
from sparsedist.ingest.tabular.binary import NumpyFile, ParquetFile
from sparsedist.ingest.tabular.delimited import DelimitedFile
from sparsedist.ingest.tabular.header import Header, Wanted
from sparsedist.ingest.tabular.page import Page
from sparsedist.ingest.tabular.totals import refusing_totals
from sparsedist.storage.files import SourceFile

__all__ = ["Header", "Page", "Wanted", "peek", "read_header", "read_pages"]

_BINARY: dict[str, type[ParquetFile | NumpyFile]] = {
    "parquet": ParquetFile,
    "npy": NumpyFile,
    "npz": NumpyFile,
}


def read_header(file: SourceFile, options: TableOptions, wanted: Wanted) -> Header | None:
    """The file's columns, or None if it is empty."""
    return _BINARY.get(format_of(file) or "", DelimitedFile)(file, options, wanted).header()


def peek(file: SourceFile, options: TableOptions, wanted: Wanted) -> Page | None:
    """The file's first few rows, or None if it has none."""
    table = _BINARY.get(format_of(file) or "", DelimitedFile)(file, options, wanted)
    return next((page for load in table.pages(peek=True) if (page := load()).n_rows), None)


def read_pages(
    file: SourceFile, options: TableOptions, wanted: Wanted, hasher: Any = None
) -> Iterator[Callable[[], Page]]:
    """The file's pages, each as a call that any thread can make. `hasher` is fed the content."""
    binary = _BINARY.get(format_of(file) or "")
    if binary is None:
        text = DelimitedFile(file, options, wanted)
        yield from refusing_totals(text.pages(hasher), text.pages, wanted.numbers)
        return
    read = binary(file, options, wanted).pages
    yield from refusing_totals(read(), read, wanted.numbers)
    if hasher:
        with open_stored(file) as stream:
            while piece := stream.read(BLOCK_BYTES):
                hasher.update(piece)
