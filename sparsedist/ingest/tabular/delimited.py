"""CSV and its relatives, cut into blocks of whole records that any thread can parse."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from sparsedist.errors import InputError
from sparsedist.ingest.options import TableOptions, logger
from sparsedist.ingest.streams import Lines, after_line, read_lines, refuse_encoding, shown
from sparsedist.ingest.tabular.header import Header, Wanted
from sparsedist.ingest.tabular.layout import Layout, find_layout
from sparsedist.ingest.tabular.page import Page
from sparsedist.ingest.tabular.parser import Parser
from sparsedist.ingest.tabular.quoting import has_stray_quote, whole_records
from sparsedist.storage.files import SourceFile

# Arrow takes a separator of one character.
_STAND_IN = "\x1f"
_FILLED = re.compile(rb"[^\s,;]")
_NOT_TEXT = re.compile(
    rb"(?s).{0,15}\0|MATLAB \d\.\d MAT|\x89HDF|\xd0\xcf\x11\xe0"
)  # the last is XLS
_PEEK_BYTES = 2**18


class DelimitedFile:
    def __init__(self, file: SourceFile, options: TableOptions, wanted: Wanted) -> None:
        self._file, self._options, self._wanted, self._name = file, options, wanted, shown(file)

    def header(self) -> Header | None:
        layout, _ = self._open(None)
        return layout.header if layout else None

    def pages(self, hasher: Any = None, *, peek: bool = False) -> Iterator[Callable[[], Page]]:
        layout, blocks = self._open(hasher)
        if layout is None:
            logger.warning("%s is empty", self._name)
            return
        blocks = (
            Lines(_tidy(text, layout), first) for text, first in blocks if _FILLED.search(text)
        )
        top = next(blocks, Lines(b"", 0))
        separator = _STAND_IN if len(layout.separator) > 1 else layout.separator
        quotes = self._options.quotes
        if quotes is None:  # many programs write tab-separated text with no quoting at all
            quotes = separator in ",;" or not has_stray_quote(top.text, separator)
        parser = Parser(self._name, self._options, self._wanted, layout, separator, quotes)
        blocks = chain(top.cut(_PEEK_BYTES) if peek else [top], blocks)
        records = whole_records(blocks, separator) if quotes else ((each, []) for each in blocks)
        yield from (partial(parser.page, *each) for each in records)

    def _open(self, hasher: Any) -> tuple[Layout | None, Iterator[Lines]]:
        options = self._options
        blocks = after_line(options.skip_rows, read_lines(self._file, options.encoding, hasher))
        for top in blocks:
            if _NOT_TEXT.match(top.text):
                raise InputError(f"{self._name} is not text, Parquet or NPY; or set `encoding`")
            if layout := find_layout(top.text, options, self._wanted, self._name):
                if any("\ufffd" in str(name) for name in layout.header.names):
                    refuse_encoding(self._name, top)
                return layout, after_line(top.first - 1 + layout.n_lines, chain([top], blocks))
        return None, blocks


def _tidy(text: bytes, layout: Layout) -> bytes:
    """The text with the separators that Arrow cannot take made plain."""
    separator = layout.separator.encode()
    if separator == b" ":
        text = text.replace(b"\t", b" ")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        return (
            text.replace(b" \r", b"\r").replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")
        )
    if len(separator) > 1:
        return text.replace(separator, _STAND_IN.encode())
    if layout.padded and separator + b' "' in text:
        field = rb'("[^"]*")|(?<=%s) +(?=")' % re.escape(separator)
        return re.sub(field, rb"\1", text)
    return text
