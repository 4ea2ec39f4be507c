"""Blocks of delimited text to pages, by Arrow. Only one with an odd row in it is read twice."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.options import TableOptions
from sparsedist.ingest.streams import Lines, refuse_encoding
from sparsedist.ingest.strings import is_empty
from sparsedist.ingest.tabular import cells, decimals
from sparsedist.ingest.tabular.columns import Columns
from sparsedist.ingest.tabular.header import Wanted
from sparsedist.ingest.tabular.layout import Layout
from sparsedist.ingest.tabular.page import FOOTER_ROWS, Page
from sparsedist.ingest.tabular.repeats import RepeatedHeaders

_TAIL_BYTES = 2**16


class Parser:
    def __init__(
        self,
        name: str,
        options: TableOptions,
        wanted: Wanted,
        layout: Layout,
        separator: str,
        quotes: bool,
    ) -> None:
        self._name, self._separator, self._quotes = name, separator, quotes
        self._options = options.model_copy(update={"decimal": layout.decimal})
        self._fields, self._repeats = list(map(str, range(layout.width))), RepeatedHeaders(layout)
        found = layout.header.locate(wanted)
        texts = set(found.values() if options.thousands else map(found.get, wanted.texts))
        # Numbers come first, as they are the quickest to show that a row is not odd.
        read = sorted(set(found.values()), key=lambda at: (at in texts, at))
        self._types = {str(at): pa.string() if at in texts else pa.float64() for at in read}
        order = {at: place for place, at in enumerate(read)}
        self._positions = {column: order[at] for column, at in found.items()}
        numbers = (found[name] for name in wanted.numbers if name in found)
        self._doubted = list(map(str, numbers)) if layout.doubts_points else []
        self._gaps = cells.GAPS + [each for each in options.missing if isinstance(each, str)]

    def page(self, block: Lines, strays: list[int]) -> Page:
        if strays:
            reason = (
                "a quoted field is not closed properly (if quotes are text, set `quotes: false`)"
            )
            self._options.report_bad(len(strays), self._place(strays[0]), reason)
        with suppress(pa.ArrowInvalid):
            table = self._read(
                block.text,
                csv.ConvertOptions(
                    check_utf8=not block.text.isascii(),
                    column_types=self._types,
                    include_columns=list(self._types),
                    null_values=self._gaps,
                    decimal_point=self._options.decimal,
                ),
            )
            if not (_all_blank(table).any() or len(self._repeats.suspects(table))):
                if self._doubted and b"." in block.text:
                    as_text = dict.fromkeys(self._doubted, pa.string())
                    only = csv.ConvertOptions(column_types=as_text, include_columns=list(as_text))
                    self._check_points(self._read(block.text, only))
                # Line numbers cost a second reading, so they wait until a row is found to be bad.
                return self._page(
                    block, table, lambda row: self._read_as_text(block)[1][row], len(strays)
                )
        table, lines, misfits = self._read_as_text(block)
        for field in () if block.text.isascii() else self._types:
            if pc.any(pc.match_substring(table[field], "\ufffd")).as_py():
                refuse_encoding(self._name, block)
        self._check_points(table)
        if misfits:
            line, n_fields = misfits[0]
            reason = (
                f"expected {len(self._fields)} fields and found {n_fields} "
                "(check `separator`, `decimal` for decimal commas, and `skip_rows` for a title)"
            )
            self._options.report_bad(len(misfits), self._place(line), reason)
        if repeats := self._repeats.find(table):
            for row, is_in_order in repeats.items():
                if not is_in_order:  # to skip it would mix up the columns below it
                    raise InputError(
                        f"{self._place(lines[row])} is the header again, with the columns in "
                        "another order: keep the files apart that were joined here"
                    )
            reason = (
                "the header comes again, as in files that were joined (if it is a row, give "
                "other names as `header: [...]`, with `skip_rows`)"
            )
            self._options.report_bad(len(repeats), self._place(lines[min(repeats)]), reason)
            kept = np.delete(np.arange(len(table)), list(repeats))
            table, lines = table.take(kept), lines[kept]
        table = table.select(list(self._types))
        return self._page(block, table, lines.item, len(strays) + len(misfits) + len(repeats))

    def _check_points(self, table: Any) -> None:
        if self._doubted:
            text = cells.to_text(pa.concat_arrays([table[field] for field in self._doubted]))
            decimals.refuse_grouping_points(text, len(self._doubted), self._separator, self._name)

    def _page(self, block: Lines, table: Any, line_of: Callable[[int], int], skipped: int) -> Page:
        columns = Columns(table, self._positions)
        tail = block.text[-_TAIL_BYTES:].decode(errors="replace")
        blank = f' \t\r\n"{self._separator}'
        lines = tail.rstrip(blank).rsplit("\n", 2 * FOOTER_ROWS)
        filled = [line for line in lines if line.strip(blank)][-FOOTER_ROWS:]
        last = [cell for line in filled for cell in line.split(self._separator)]
        return Page(columns, self._options, lambda row: self._place(line_of(row)), skipped, last)

    def _place(self, line: int) -> str:
        return f"{self._name}, line {line}"

    def _read(self, text: bytes, convert: Any, **parse: Any) -> Any:
        """The text as one record batch."""
        table = csv.read_csv(
            pa.py_buffer(text or b"\n"),
            csv.ReadOptions(column_names=self._fields, use_threads=False, block_size=len(text) + 1),
            csv.ParseOptions(
                delimiter=self._separator, quote_char=self._quotes and b'"' in text and '"', **parse
            ),
            convert,
        )
        return table.to_batches()[0] if len(table) else pa.RecordBatch.from_pylist([], table.schema)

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
        filled = ~_all_blank(table)
        if len(self._fields) == 1:  # where `""` is how a gap is written
            texts = block.text.split(b"\n")
            for row in np.flatnonzero(~filled):
                filled[row] = b'"' in texts[min(lines[fits][row] - block.first, len(texts) - 1)]
        return table.filter(filled), lines[fits][filled], misfits


def _all_blank(table: Any) -> Array:
    """Which rows have nothing in any of the columns."""
    blank: Any = np.True_
    for column in table.itercolumns():
        if column.type == pa.string():
            blank &= is_empty(cells.to_text(column))
        else:
            blank &= bool(column.null_count) and column.is_null().to_numpy(zero_copy_only=False)
        if not blank.any():
            break
    return np.asarray(blank)
