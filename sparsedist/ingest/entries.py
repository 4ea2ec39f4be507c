"""Sort more (row, column, value) entries than memory holds into CSR rows. The latest one wins.

Each run of entries is sorted by row and spilled. A band of rows is then one slice of every run.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.ingest.parallel import in_threads

BAND_ENTRIES = 2**21


def pack(rows: Array, columns: Array, values: Array, times: Array | None) -> Array:
    """Entries as records, which move with one cache miss each."""
    fields = [("row", "i4"), ("column", "i4"), ("value", "f4")]
    entries = np.empty(len(rows), fields if times is None else [*fields, ("time", "f8")])
    entries["row"], entries["column"], entries["value"] = rows, columns, values
    if times is not None:
        entries["time"] = times
    return entries


def join(parts: list[Array]) -> Array:
    # NumPy would copy records one field at a time.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


class EntrySorter:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._runs: list[Path] = []
        self._counts = np.zeros(0, np.int64)  # of entries, by row
        self.n_entries = 0

    def add(self, runs: Iterator[Array]) -> None:
        """Take packed entries, in the order in which they were written."""
        for entries, counts in in_threads(_by_row, filter(len, runs)):
            self._runs.append(self._folder / f"{len(self._runs)}")
            entries.tofile(self._runs[-1])
            self._dtype = entries.dtype
            self._counts = np.pad(self._counts, (0, max(0, len(counts) - len(self._counts))))
            self._counts[: len(counts)] += counts
            self.n_entries += len(entries)

    def bands(self, n_rows: int, n_columns: int) -> Iterator[tuple[Csr, Array | None]]:
        """Consecutive rows with sorted, unique columns, and the time of each entry."""
        ends = np.cumsum(self._counts)
        cuts = np.searchsorted(ends, np.arange(BAND_ENTRIES, self.n_entries, BAND_ENTRIES))
        bounds = np.unique([0, *cuts, n_rows]).tolist()
        offsets = [
            np.searchsorted(np.fromfile(run, self._dtype)["row"], bounds).tolist()
            if len(bounds) > 2
            else [0, run.stat().st_size // self._dtype.itemsize]
            for run in self._runs
        ]

        def merge(band: int) -> tuple[Csr, Array | None]:
            sizes = [each[band + 1] - each[band] for each in offsets]
            entries = np.empty(sum(sizes), self._dtype)
            places = pairwise(np.cumsum([0, *sizes]))
            for run, each, (start, stop) in zip(self._runs, offsets, places, strict=True):
                with run.open("rb") as file:
                    file.seek(each[band] * entries.itemsize)
                    file.readinto(entries[start:stop].view(np.uint8).data)
            return _latest(entries, bounds[band], bounds[band + 1], n_columns)

        return in_threads(merge, range(len(bounds) - 1))


def _by_row(entries: Array) -> tuple[Array, Array]:
    rows = entries["row"].astype(np.int64)
    counts = np.bincount(rows)
    return entries.take(_sort(rows, len(counts))[1]), counts


def _latest(entries: Array, start: int, stop: int, n_columns: int) -> tuple[Csr, Array | None]:
    cells = (entries["row"] - start).astype(np.int64) * n_columns + entries["column"]
    cells, order = _sort(cells, (stop - start) * n_columns)
    has_times = "time" in (entries.dtype.names or ())
    if (same := cells[1:] == cells[:-1]).any():
        if has_times:
            tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
            order[tied] = order[tied][np.lexsort((entries["time"][order[tied]], cells[tied]))]
        last = np.r_[~same, True]
        cells, order = cells[last], order[last]
    entries = entries.take(order)
    indptr = np.searchsorted(cells, np.arange(stop - start + 1) * n_columns)
    band = Csr(entries["value"].copy(), entries["column"].copy(), indptr, n_columns)
    return band, entries["time"].copy() if has_times else None


def _sort(keys: Array, limit: int) -> tuple[Array, Array]:
    """The int64 `keys`, all below `limit`, sorted; and the stable order that sorts them."""
    bits = len(keys).bit_length()
    if limit << bits > 2**63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    # With each key's position in its low bits, NumPy's vectorised sort is stable, and far faster.
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    return keys >> bits, keys & ((1 << bits) - 1)
