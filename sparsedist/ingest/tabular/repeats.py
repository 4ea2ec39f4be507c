"""Catch the header where it comes again among the rows, as in files joined with `cat`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsedist.arrays import Array
from sparsedist.ingest.tabular import cells
from sparsedist.ingest.tabular.layout import Layout


class RepeatedHeaders:
    def __init__(self, layout: Layout) -> None:
        names = [name if isinstance(name, str) else "" for name in layout.header.names]
        self.names = names + [""] * (layout.width - len(names))
        # A header of numbers alone, or one name that the file never gave, may well be a row.
        is_telling = any(name and not cells.is_number(name) for name in names)
        is_telling &= layout.width > 1 or layout.n_lines > 0
        # Each of the files may have begun with a byte-order mark, behind which quotes are text.
        self._name_of = {
            spelling: name
            for name in (self.names if is_telling else ())
            for spelling in (name, f"\ufeff{name}", f'\ufeff"{name}"')
        }
        self._spellings = pa.array(list(self._name_of), pa.string())

    def is_name(self, column: Any) -> Array:
        """Which cells of a text column hold one of the header's names."""
        found = pc.is_in(cells.to_text(column.combine_chunks()), self._spellings)
        return np.asarray(found.to_numpy(zero_copy_only=False))

    def find(self, table: Any) -> dict[int, list[str]]:
        """The rows of a table of text that hold all of the names, in any order, and that order."""
        rows = np.arange(len(table))
        for column in table.columns:
            if not len(rows := rows[self.is_name(column.take(rows))]):
                return {}
        texts = [
            cells.to_text(each.take(rows).combine_chunks()).to_pylist() for each in table.columns
        ]
        orders = ([self._name_of[cell] for cell in row] for row in zip(*texts, strict=True))
        return {
            row: order
            for row, order in zip(rows.tolist(), orders, strict=True)
            if sorted(order) == sorted(self.names)
        }
