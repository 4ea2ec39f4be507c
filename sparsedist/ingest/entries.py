"""Sort more (row, column, value) entries than memory holds into CSR rows. The latest one wins.

Each run of entries is ordered by groups of rows, and spilled. A band of groups is then one slice
of every run, and is sorted in memory.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import prefetch
from sparsedist.parallel import in_threads

RUN_ENTRIES = 2**21
BAND_ENTRIES = 2**17
# Rows share a group if their numbers agree in the leading bit and in so many after it. So a group
# has at most 1/512 of the rows, however many turn up, and the first rows, often the longest, have
# one each.
_GROUP_BITS = 9
_FIRST_ROWS = np.concatenate(
    [np.arange(2**_GROUP_BITS)]
    + [np.arange(2**_GROUP_BITS, 2 ** (_GROUP_BITS + 1)) << shift for shift in range(22)]
)


def pack(rows: Array, columns: Array, values: Array, times: Array | None) -> Array:
    """Entries as records, which move with one cache miss each."""
    fields = [("row", "i4"), ("column", "i4"), ("value", "f4")]
    entries = np.empty(len(rows), fields if times is None else [*fields, ("time", "f8")])
    entries["row"], entries["column"], entries["value"] = rows, columns, values
    if times is not None:
        entries["time"] = times
    return entries


class EntrySorter:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._starts: list[Array] = []  # where each group begins, in each run
        self._buffer = np.empty(0)
        self.n_entries = 0

    def add(self, parts: Iterator[Array]) -> None:
        """Take packed entries, in the order in which they were written."""
        run: list[Array] = []
        for part in filter(len, parts):
            run.append(part)
            if sum(map(len, run)) >= RUN_ENTRIES:
                self._spill(run)
                run = []
        if run:
            self._spill(run)

    def bands(self, n_rows: int, n_columns: int) -> Iterator[tuple[Csr, Array | None]]:
        """Consecutive rows with sorted, unique columns, and the time of each entry."""
        # Many runs would cut a small band into slices too short to be worth a read.
        size = min(BAND_ENTRIES * (1 + len(self._starts) // 16), 4 * RUN_ENTRIES)
        starts = np.sum(self._starts, axis=0, dtype=np.int64)
        cuts = np.searchsorted(starts, np.arange(size, self.n_entries, size), "right") - 1
        groups = np.unique([0, *cuts, np.searchsorted(_FIRST_ROWS, n_rows)])

        def merge(band: tuple[int, int]) -> tuple[Csr, Array | None]:
            first, stop = np.minimum(_FIRST_ROWS[list(band)], n_rows).tolist()
            return _latest(self._read(*band), first, stop, n_columns)

        return in_threads(merge, pairwise(groups.tolist()))

    def _spill(self, parts: list[Array]) -> None:
        counts = np.zeros(len(_FIRST_ROWS), np.int32)
        for part in parts:
            _count(part, counts)
        starts = np.cumsum(counts, dtype=np.int32) - counts
        if len(self._buffer) < (size := counts.sum()):
            self._buffer = np.empty(size + size // 2, parts[0].dtype)
        places, run = starts.copy(), self._buffer[:size]
        for part in parts:
            _scatter(part, places, run)
        (self._folder / str(len(self._starts))).write_bytes(run.view(np.uint8).data)
        self._starts.append(starts)
        self.n_entries += len(run)

    def _read(self, first: int, stop: int) -> Array:
        """The entries of groups `first:stop`, run after run."""
        ends = np.cumsum([0, *(starts[stop] - starts[first] for starts in self._starts)])
        entries = np.empty(ends[-1], self._buffer.dtype)
        for run, starts in enumerate(self._starts):
            with (self._folder / str(run)).open("rb") as file:
                file.seek(int(starts[first]) * entries.itemsize)
                file.readinto(entries[ends[run] : ends[run + 1]].view(np.uint8).data)
        return entries


def _latest(entries: Array, first: int, stop: int, n_columns: int) -> tuple[Csr, Array | None]:
    # With each entry's position in its key's low bits, NumPy's vectorised sort is stable.
    bits = len(entries).bit_length()
    if (stop - first) * n_columns << bits <= 2**63:
        order = _keys(entries, first, n_columns, bits)
        order.sort()
        order &= 2**bits - 1
    else:
        order = np.lexsort((entries["column"], entries["row"]))
    has_times = "time" in (entries.dtype.names or ())
    times = entries["time"].copy() if has_times else np.empty(0)
    data, indices = np.empty(len(entries), np.float32), np.empty(len(entries), np.int32)
    indptr = np.zeros(stop - first + 1, np.int64)
    end = _gather(entries, times, order, first, data, indices, indptr)
    band = Csr(data[:end], indices[:end], np.maximum.accumulate(indptr), n_columns)
    return band, times[order[:end]] if has_times else None


@inline
def _group(row: Any) -> Any:
    # A float's bits are its exponent, and then the bits that follow the leading one.
    leading = np.float64(row).view(np.int64) >> (52 - _GROUP_BITS)
    return np.uint64(row if row < 2**_GROUP_BITS else leading - (1022 + _GROUP_BITS << _GROUP_BITS))


@kernel
def _count(entries: Array, counts: Array) -> None:
    for at in range(len(entries)):
        counts[_group(entries[at].row)] += 1


@kernel
def _scatter(entries: Array, places: Array, run: Array) -> None:
    for at in range(len(entries)):
        group = _group(entries[at].row)
        run[np.uint32(places[group])] = entries[at]
        places[group] += 1
        prefetch(run, places[group] + 6)


@kernel
def _keys(entries: Array, first: int, n_columns: int, bits: int) -> Array:
    keys = np.empty(len(entries), np.int64)
    for at in range(len(entries)):
        keys[at] = ((entries[at].row - first) * n_columns + entries[at].column) << bits | at
    return keys


@kernel
def _gather(
    entries: Array,
    times: Array,
    order: Array,
    first: int,
    data: Array,
    indices: Array,
    indptr: Array,
) -> int:
    """Copy each cell's latest entry, leaving its position in `order`. Returns how many there are.

    `indptr` gets the end of each row that has entries.
    """
    end, row, column = 0, -1, -1
    for step in range(len(order)):
        at = np.uint64(order[step])
        entry = entries[at]
        is_repeat = (entry.row == row) & (entry.column == column)
        if len(times) and is_repeat and times[at] < times[order[end - 1]]:
            continue
        end += not is_repeat
        row, column, last = entry.row, entry.column, np.uint64(end - 1)
        data[last], indices[last], order[last] = entry.value, column, at
        indptr[np.uint64(row - first + 1)] = end
    return end
