"""Consecutive rows of one file, which know where they came from and which of them are bad."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.options import Column, TableOptions
from sparsedist.ingest.strings import is_empty
from sparsedist.ingest.tabular import cells
from sparsedist.ingest.tabular.columns import Columns
from sparsedist.ingest.tabular.times import Times, to_times
from sparsedist.ingest.transpose import transposed

# A totals row, and the averages or notes below it.
FOOTER_ROWS = 4
_TEXT_TYPES = pa.string(), pa.large_string()
_GAP = pa.array([""])


class Page:
    """Ask for each column as text, numbers or times, and then for the `good_rows`."""

    def __init__(
        self,
        columns: Columns,
        options: TableOptions,
        place: Callable[[int], str],
        skipped: int = 0,
        footer: Sequence[str] = (),
    ) -> None:
        self.columns, self.options, self.place, self.skipped = columns, options, place, skipped
        self.n_rows = columns.n_rows
        self._footer = footer
        self._bad = np.zeros(self.n_rows, bool)
        self._faults: list[tuple[int, str]] = []
        self._advice: dict[Column, str | None] = {}

    def reject(self, bad: Array, name: Column, complaint: str) -> None:
        """Mark rows as bad because of their value in a column."""
        if bad.any():
            row = int(bad.argmax())
            value = self.columns[name][row].as_py()
            shown = "a gap" if value in (None, "") else repr(value)[:60]
            self._faults.append((row, f"{shown} in column {name!r} {complaint}"))
            self._bad |= bad

    def good_rows(self) -> Array | None:
        """A mask of the rows to keep, or None for all. Stops the job unless it skips bad rows."""
        if not self._faults:
            return None
        row, reason = min(self._faults, key=lambda fault: fault[0])
        self.options.report_bad(count := int(self._bad.sum()), self.place(row), reason)
        self.skipped += count
        return ~self._bad

    def text(self, name: Column) -> Any:
        """A column as an Arrow string array."""
        return self._text(self.columns[name], name)

    def categories(self, name: Column) -> Any:
        """A text column in which a boolean is spelt the same, whichever program saved it."""
        return cells.with_plain_booleans(self.text(name))

    def coded_categories(self, names: Sequence[Column]) -> tuple[Any, list[int], Array | None]:
        """Columns of categories, one after another: (values, how many each has, picks).

        The cells are `values[picks]`, or just `values` if no column came as a dictionary.
        """
        columns = self.columns.select(names).columns
        if all(isinstance(each, pa.StringArray) for each in columns):
            values, counts, picks = columns, [self.n_rows] * len(names), None
        else:
            values, counts, picks = [], [], np.empty(len(names) * self.n_rows, np.int64)
            start, places = 0, picks.reshape(len(names), self.n_rows)
            for name, column, place in zip(names, columns, places, strict=True):
                few, codes = cells.coded(column) or (column, np.arange(self.n_rows))
                values += [_GAP, few if few.type == pa.string() else self._text(few, name)]
                counts.append(1 + len(few))
                np.add(codes, start + 1, out=place)
                start += counts[-1]
        return cells.with_plain_booleans(cells.to_text(pa.concat_arrays(values))), counts, picks

    def ids(self, name: Column, *, or_integers: bool = False) -> Any:
        """A text column that must not be empty. `007` is not `7`, and `NA` is a name."""
        column = self.columns[name]
        if or_integers and pa.types.is_integer(column.type) and not column.null_count:
            return column
        text = self._text(column, name)
        self.reject(is_empty(text), name, "is not an id")
        return text

    def footer_cells(self) -> list[str]:
        """The text in the last few rows and, for lines of a file, in their unwanted columns too."""
        texts = (each for each in self.columns.values() if each.type in _TEXT_TYPES)
        last = (cell or "" for each in texts for cell in each[-FOOTER_ROWS:].to_pylist())
        return [*self._footer, *last]

    def is_marked(self, text: Any, also: Sequence[str] = ()) -> Array:
        """Which cells are among the job's `missing` values, or `also`."""
        marks = [
            f"{each:.15g}" if isinstance(each, float) else each for each in self.options.missing
        ]
        found = pc.is_in(text, pa.array([*marks, *also], pa.string()))
        return np.asarray(found.to_numpy(zero_copy_only=False))

    def times(self, name: Column, time_format: str | None) -> Times:
        times = to_times(self.columns[name], time_format)
        complaint = "is not a time that can be read in only one way (set `time_format`)"
        self.reject(
            ~np.isfinite(times.seconds), name, f"is not {time_format}" if time_format else complaint
        )
        return times

    def numbers(self, name: Column, dtype: Any = np.float64, advice: str | None = None) -> Array:
        """A column of single numbers (n,), with NaN for gaps. `advice` is for a cell with text."""
        self._advice[name] = advice
        values = self.matrix([name], dtype)
        if values.shape[1] != 1 and self.n_rows:
            raise InputError(f"{self.place(0)}: column {name!r} holds vectors, not single numbers")
        return values.reshape(-1)

    def widths(self, names: Sequence[Column]) -> list[int]:
        """How many numbers a row has in each column: more than one if it holds vectors."""
        return [_width(self.columns[name]) for name in names]

    def natural_dtype(self, names: Sequence[Column]) -> Literal["float32", "float64"]:
        """float32 if that holds every value of the columns' types exactly."""
        kinds = [getattr(kind := self.columns[name].type, "value_type", kind) for name in names]
        narrow = ("float", "halffloat", "bool", "int8", "uint8", "int16", "uint16")
        return "float32" if all(str(kind) in narrow for kind in kinds) else "float64"

    def matrix(
        self, names: Sequence[Column], dtype: Any, widths: Sequence[int] | None = None
    ) -> Array:
        """Columns of numbers or of vectors side by side (n, Σ widths), with NaN for gaps."""
        widths = self.widths(names) if widths is None else widths
        if self.n_rows == 0 or not names:
            return np.empty((self.n_rows, sum(widths)), dtype)
        values = self._side_by_side(names, widths)
        if marks := [each for each in self.options.missing if isinstance(each, float)]:
            values = np.where(np.isin(values, np.array(marks, values.dtype)), np.nan, values)
        with np.errstate(over="ignore"):
            values = values.astype(dtype, copy=False)
        if (infinite := np.isinf(values)).any():
            for name, part in zip(names, np.hsplit(infinite, np.cumsum(widths)), strict=False):
                self.reject(
                    np.asarray(part.any(axis=1)), name, f"is beyond the range of {values.dtype}"
                )
        return values

    def is_vector(self, name: Column) -> bool:
        return _holds_vectors(self.columns[name])

    def _text(self, column: Any, name: Column) -> Any:
        try:
            return cells.to_text(column)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            place = self.place(0)
            raise InputError(f"{place}: column {name!r} holds {column.type}, not text") from None

    def _side_by_side(self, names: Sequence[Column], widths: Sequence[int]) -> Array:
        if sum(widths) > len(names) or len(names) == 1:
            parts = [self._vectors(name, width) for name, width in zip(names, widths, strict=True)]
            return parts[0] if len(parts) == 1 else np.hstack(parts)
        batch = self.columns.select(names)
        if {kind.id for kind in batch.schema.types} <= {pa.float32().id, pa.float64().id}:
            columns = np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T
        else:
            columns = np.array([self._vectors(name, 1)[:, 0] for name in names])
        return transposed(columns)

    def _vectors(self, name: Column, width: int) -> Array:
        column = self.columns[name]
        if not _holds_vectors(column):
            if width != 1:
                raise InputError(
                    f"{self.place(0)}: column {name!r} lacks vectors of {width} numbers"
                )
            return np.asarray(self._floats(name).to_numpy(zero_copy_only=False))[:, None]
        fits = pc.list_value_length(column).fill_null(-1).to_numpy() == width
        self.reject(~fits, name, f"is not a vector of {width} numbers")
        flat = (column if fits.all() else column.filter(fits)).flatten()
        values = np.asarray(self._cast(flat, name).to_numpy(zero_copy_only=False))
        if fits.all():
            return values.reshape(-1, width)
        padded = np.full((self.n_rows, width), np.nan, values.dtype)
        padded[fits] = values.reshape(-1, width)
        return padded

    def _floats(self, name: Column) -> Any:
        column = self.columns[name]
        if column.type not in _TEXT_TYPES:
            return self._cast(column, name)
        text = self.text(name)
        gaps = self.is_marked(text, cells.GAPS)
        text = pc.if_else(gaps, None, text) if gaps.any() else text
        values = cells.to_numbers(text, self.options.decimal, self.options.thousands)
        bad = values.is_null().to_numpy(zero_copy_only=False) & ~gaps
        if bad.any():
            spelled = cells.is_number(text[int(bad.argmax())].as_py())
            advice = self._advice.get(name) or "check `columns` and `missing`"
            advice = "set `decimal` or `thousands`" if spelled else advice
            self.reject(bad, name, f"is not a number ({advice})")
        return values

    def _cast(self, column: Any, name: Column) -> Any:
        if column.type in (pa.float32(), pa.float64()):
            return column
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.float64(), safe=False)
        raise InputError(
            f"{self.place(0)}: column {name!r} holds {column.type}, not numbers: check `columns`"
        )


def _holds_vectors(column: Any) -> bool:
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def _width(column: Any) -> int:
    if not _holds_vectors(column):
        return 1
    lengths = pc.mode(pc.list_value_length(column))
    return max(1, int(lengths[0]["mode"].as_py())) if len(lengths) else 1
