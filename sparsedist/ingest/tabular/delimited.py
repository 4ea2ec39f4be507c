"""CSV and its relatives, parsed by Arrow a block at a time."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.options import TableOptions, logger
from sparsedist.ingest.streams import MAX_LINE_BYTES, Lines, after_line, read_lines, shown
from sparsedist.ingest.strings import is_empty
from sparsedist.ingest.tabular import cells
from sparsedist.ingest.tabular.columns import Columns
from sparsedist.ingest.tabular.header import Header, Wanted
from sparsedist.ingest.tabular.layout import Layout, find_layout
from sparsedist.ingest.tabular.page import Page
from sparsedist.ingest.tabular.quoting import has_stray_quote, whole_records
from sparsedist.ingest.tabular.repeats import RepeatedHeaders
from sparsedist.storage.files import SourceFile

_TOP_BYTES = 2**20
_TAIL_BYTES = 2**16
# Arrow takes a separator of one character.
_STAND_IN = "\x1f"


class DelimitedFile:
    def __init__(self, file: SourceFile, options: TableOptions, wanted: Wanted) -> None:
        self._file, self._options, self._wanted, self._name = file, options, wanted, shown(file)

    def header(self) -> Header | None:
        layout, _ = self._open(None)
        return layout.header if layout else None

    def pages(self, hasher: Any) -> Iterator[Callable[[], Page]]:
        layout, blocks = self._open(hasher)
        if layout is None:
            logger.warning("%s is empty", self._name)
            return
        blocks = (Lines(_tidy(text, layout), first) for text, first in blocks)
        top = next(blocks, Lines(b"", 0))
        separator = _STAND_IN if len(layout.separator) > 1 else layout.separator
        quotes = self._options.quotes
        if quotes is None:  # many programs write tab-separated text with no quoting at all
            quotes = (
                separator == "," or separator == ";" or not has_stray_quote(top.text, separator)
            )
        parser = _Parser(self._name, self._options, self._wanted, layout, separator, quotes)
        blocks = _without_short_blocks(chain([top], blocks))
        if quotes:
            yield from (partial(parser.page, *each) for each in whole_records(blocks, separator))
        else:
            yield from (partial(parser.page, block, []) for block in blocks)

    def _open(self, hasher: Any) -> tuple[Layout | None, Iterator[Lines]]:
        options = self._options
        blocks = after_line(options.skip_rows, read_lines(self._file, options.encoding, hasher))
        for top in blocks:
            sample = top.text[: top.text.find(b"\n", _TOP_BYTES) + 1 or None]
            if b"\0" in sample[:16]:
                raise InputError(f"{self._name} is not text, Parquet or NPY; or set `encoding`")
            text = sample.decode(errors="replace")
            if layout := find_layout(text, options, self._wanted, self._name):
                if any("\ufffd" in str(name) for name in layout.header.names):
                    _refuse_encoding(self._name, top)
                return layout, after_line(top.first - 1 + layout.n_lines, chain([top], blocks))
        return None, blocks


class _Parser:
    """Turns blocks of one file into pages."""

    def __init__(
        self,
        name: str,
        options: TableOptions,
        wanted: Wanted,
        layout: Layout,
        separator: str,
        quotes: bool,
    ) -> None:
        self._name, self._separator = name, separator
        self._options = options.model_copy(update={"decimal": layout.decimal})
        self._fields = [str(position) for position in range(layout.width)]
        self._field_of = {column: str(at) for column, at in layout.header.locate(wanted).items()}
        self._quotes = quotes
        texts = {self._field_of.get(column) for column in wanted.texts}
        types = {
            field: pa.string() if field in texts or options.thousands else pa.float64()
            for field in self._field_of.values()
        }
        self._types = types
        order = {field: at for at, field in enumerate(types)}
        self._positions = {name: order[field] for name, field in self._field_of.items()}
        self._repeats = RepeatedHeaders(layout)
        # A name among numbers stops the typed reading anyway, and then no column need be watched.
        names = (self._repeats.names[int(at)] for at in types if types[at] != pa.string())
        is_hidden = all(name in cells.GAPS or cells.is_number(name) for name in names)
        self._watched = [at for at in types if is_hidden and types[at] == pa.string()]
        marks = cells.GAPS + [each for each in options.missing if isinstance(each, str)]
        self._typed = {
            is_ascii: csv.ConvertOptions(
                check_utf8=not is_ascii,
                column_types=types,
                include_columns=list(types),
                null_values=marks,
                decimal_point=layout.decimal,
            )
            for is_ascii in (False, True)
        }

    def page(self, block: Lines, strays: list[int]) -> Page:
        if strays:
            reason = (
                "a quoted field is not closed properly (if quotes are text, set `quotes: false`)"
            )
            self._options.report_bad(len(strays), self._place(strays[0]), reason)
        with suppress(pa.ArrowInvalid):
            table = self._read(block.text, self._typed[block.text.isascii()])
            if not (_all_blank(table.itercolumns()).any() or self._may_repeat_header(table)):
                # Line numbers cost a second reading, so they wait until a row is found to be bad.
                return self._page(
                    block, table, lambda row: self._read_as_text(block)[1][row], len(strays)
                )
        table, lines, misfits = self._read_as_text(block)
        for field in () if block.text.isascii() else self._field_of.values():
            if pc.any(pc.match_substring(table[field], "\ufffd")).as_py():
                _refuse_encoding(self._name, block)
        if misfits:
            line, n_fields = misfits[0]
            reason = (
                f"expected {len(self._fields)} fields and found {n_fields} "
                "(check `separator`, and `skip_rows` for a title)"
            )
            self._options.report_bad(len(misfits), self._place(line), reason)
        if repeats := self._repeats.find(table):
            self._report_repeats({int(lines[row]): order for row, order in repeats.items()})
            kept = np.delete(np.arange(len(table)), list(repeats))
            table, lines = table.take(kept), lines[kept]
        return self._page(block, table, lines.item, len(strays) + len(misfits) + len(repeats))

    def _may_repeat_header(self, table: Any) -> bool:
        found = (self._repeats.is_name(table[field]).any() for field in self._watched)
        return bool(self._watched) and all(found)

    def _report_repeats(self, orders: dict[int, list[str]]) -> None:
        for line, order in orders.items():
            if order != self._repeats.names:  # to skip it would mix up the columns below it
                raise InputError(
                    f"{self._place(line)} is the header again, with the columns in another order: "
                    "keep the files apart that were joined here"
                )
        reason = "the header comes again, as in files that were joined"
        self._options.report_bad(len(orders), self._place(min(orders)), reason)

    def _page(self, block: Lines, table: Any, line_of: Callable[[int], int], skipped: int) -> Page:
        table = table.select(list(self._types)).combine_chunks()
        batch = (
            table.to_batches()[0] if len(table) else pa.RecordBatch.from_pylist([], table.schema)
        )
        columns = Columns(batch, self._positions)
        tail = block.text[-_TAIL_BYTES:].decode(errors="replace")
        last = tail.rstrip(f' \t\r\n"{self._separator}').rpartition("\n")[2].split(self._separator)
        return Page(columns, self._options, lambda row: self._place(line_of(row)), skipped, last)

    def _place(self, line: int) -> str:
        return f"{self._name}, line {line}"

    def _read(self, text: bytes, convert: Any, **parse: Any) -> Any:
        return csv.read_csv(
            pa.py_buffer(text or b"\n"),
            csv.ReadOptions(column_names=self._fields, use_threads=False, block_size=len(text) + 1),
            csv.ParseOptions(
                delimiter=self._separator, quote_char=self._quotes and b'"' in text and '"', **parse
            ),
            convert,
        )

    def _read_as_text(self, block: Lines) -> tuple[Any, Array, list[tuple[int, int]]]:
        """Rows that are not blank, their lines, and (line, fields) for any of another width."""
        odd: list[Any] = []

        def set_aside(row: Any) -> str:
            odd.append(row)
            return "skip"

        # Another encoding does no harm in a column that is not wanted.
        table = self._read(
            block.text.decode(errors="replace").encode(),
            csv.ConvertOptions(column_types=dict.fromkeys(self._fields, pa.string())),
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        fits = np.ones(len(table) + len(odd), bool)
        fits[[row.number - 1 for row in odd]] = False
        heights = np.ones(len(fits), int)
        heights[~fits] += np.array([row.text.count("\n") for row in odd], int)
        if b'"' in block.text:
            heights[fits] += sum(
                pc.count_substring(each, "\n").to_numpy() for each in table.columns
            )
        lines = block.first + np.cumsum(heights) - heights
        misfits = [
            (int(lines[row.number - 1]), row.actual_columns)
            for row in odd
            if row.text.strip(f' \t"{self._separator}')
        ]
        filled = ~_all_blank(table.columns)
        if len(self._fields) == 1:  # where `""` is how a gap is written
            texts = block.text.split(b"\n")
            for row in np.flatnonzero(~filled):
                filled[row] = b'"' in texts[min(lines[fits][row] - block.first, len(texts) - 1)]
        return table.filter(filled), lines[fits][filled], misfits


def _without_short_blocks(blocks: Iterator[Lines]) -> Iterator[Lines]:
    """Each scrap joined to the block before it, so that the last row has others to be judged by."""
    held = next(blocks)
    for block in blocks:
        if 8 * len(block.text) < len(held.text) and len(held.text) < MAX_LINE_BYTES:
            held = Lines(held.text + block.text, held.first)
        else:
            yield held
            held = block
    yield held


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


def _joined(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _all_blank(columns: Iterable[Any]) -> Array:
    """Which rows have nothing in any of the columns."""
    blank: Any = np.True_
    for column in columns:
        if column.type == pa.string():
            blank &= is_empty(cells.to_text(_joined(column)))
        else:
            blank &= column.is_null().to_numpy() if column.null_count else np.zeros(1, bool)
        if not blank.any():
            break
    return np.asarray(blank)


def _refuse_encoding(name: str, block: Lines) -> None:
    try:
        block.text.decode()
    except UnicodeDecodeError as error:
        line = block.first + block.text.count(b"\n", 0, error.start)
        raise InputError(
            f"{name}, line {line} is not UTF-8: set `encoding`, to cp1252 if it is from Windows"
        ) from None
