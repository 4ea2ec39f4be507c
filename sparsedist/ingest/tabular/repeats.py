"""Catch the header where it comes again among the rows, as in files joined with `cat`."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsedist.arrays import Array
from sparsedist.ingest.strings import string_parts
from sparsedist.ingest.tabular import cells
from sparsedist.ingest.tabular.layout import Layout


class RepeatedHeaders:
    """The tables given to it have some of a file's columns, each named by its position."""

    def __init__(self, layout: Layout) -> None:
        names = [name if isinstance(name, str) else "" for name in layout.header.names]
        self._given = names + [""] * (layout.width - len(names))
        self._has_words = any(name and not cells.is_number(name) for name in names)
        # One number, or one name that the file never gave, may well be a row.
        self._is_telling = sum(map(bool, names)) > 1 or (self._has_words and layout.n_lines > 0)

    def suspects(self, table: Any) -> Array:
        """The rows that hold only names."""
        rows = np.arange(len(table) if self._is_telling else 0)
        for at in range(table.num_columns):
            if not len(rows):
                return rows
            rows = rows[self._holds_name(table if at == 0 else table.select([at]).take(rows))]
        if self._has_words or not len(rows):
            return rows
        # Among small whole numbers, 0,1,2 is a row like any other.
        counts = (self._holds_name(table.select([at])).sum() for at in range(table.num_columns))
        return rows if len(rows) in counts else rows[:0]

    def find(self, table: Any) -> dict[int, bool]:
        """The rows of a table of text that hold all of the names, and whether in their order."""
        if not len(rows := self.suspects(table)):
            return {}
        names = _bare(pa.array(self._given)).to_pylist()
        columns = (_bare(column) for column in table.take(rows).columns)
        orders = map(list, zip(*(column.to_pylist() for column in columns), strict=True))
        found = zip(rows.tolist(), orders, strict=True)
        return {row: order == names for row, order in found if sorted(order) == sorted(names)}

    def _holds_name(self, table: Any) -> Array:
        """For each cell of the table's first column."""
        column, own = table.column(0), self._given[int(table.field(0).name)]
        if column.type != pa.string():
            values = column.to_numpy(zero_copy_only=False)
            number = float(own) if re.match(cells.NUMBER, own) else np.nan
            return np.asarray(np.isnan(values) if own in cells.GAPS else values == number)
        return _is_among(cells.to_text(column), self._given if self._has_words else [own])


def _bare(text: Any) -> Any:
    """Without what spellings of a name differ in. Behind a byte-order mark, quotes are text."""
    return pc.replace_substring_regex(pc.utf8_lower(cells.to_text(text)), '[\\s_#"\ufeff-]', "")


def _is_among(text: Any, names: list[str]) -> Array:
    bare, (offsets, data) = _bare(pa.array(names)), string_parts(text)
    # Few cells begin as a name does, and only those are worth a regular expression.
    initials = {name[:1] for name in bare.to_pylist()}
    may_begin = np.array(
        [chr(byte).lower() in initials or not bytes([byte]).isalnum() for byte in range(256)]
    )
    found = may_begin[np.append(data, np.uint8(0))[offsets[:-1]]] | (offsets[1:] == offsets[:-1])
    found[found] = pc.is_in(_bare(text.filter(found)), bare).to_numpy(zero_copy_only=False)
    return np.asarray(found)
