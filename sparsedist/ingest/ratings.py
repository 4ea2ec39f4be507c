"""Ratings files to a CSR matrix of users by items."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from operator import call
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import field_validator, model_validator

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest import ledger
from sparsedist.ingest.ahead import ahead, chain_ahead
from sparsedist.ingest.entries import EntrySorter, pack
from sparsedist.ingest.ids import IdMap, keys_of
from sparsedist.ingest.options import Column, Options, TableOptions
from sparsedist.ingest.reader import Reader
from sparsedist.ingest.stored import StoredRows, no_rows, write_texts
from sparsedist.ingest.streams import shown
from sparsedist.ingest.tabular import Page, Wanted, read_pages
from sparsedist.parallel import in_threads
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.files import SourceFile
from sparsedist.storage.writing import CsrWriter, RowWriter

# Also the order of the columns in a file that has no header.
_USUAL_NAMES = ["user", "item", "rating"]


class RatingColumns(Options):
    """The columns of a ratings file. A file of pairs or of users needs only its ids."""

    row: Column = "user"
    column: Column = "item"
    value: Column = "rating"
    time: Column | None = None

    @model_validator(mode="after")
    def _all_differ(self) -> "RatingColumns":
        if len({self.row, self.column, self.value, self.time}) < 4:
            raise ValueError("row, column, value and time must be different columns")
        return self


class PairOptions(TableOptions):
    """How to read a file of (user, item) pairs, or of users."""

    columns: RatingColumns = RatingColumns()


def read_pairs(files: list[SourceFile], options: PairOptions) -> Iterator[Any]:
    """Arrow tables with the text columns `row` and `column`, in file order."""
    return _read_id_columns(files, options, ["row", "column"])


def read_ids(files: list[SourceFile], options: PairOptions) -> Iterator[Any]:
    """Arrow tables with the text column `row`, in file order."""
    return _read_id_columns(files, options, ["row"])


def _read_id_columns(
    files: list[SourceFile], options: PairOptions, roles: list[str]
) -> Iterator[Any]:
    names = [getattr(options.columns, role) for role in roles]
    usual = len(names) == 1 or names == _USUAL_NAMES[:2]
    wanted = Wanted(names, implied=[str(name) for name in names] if usual else ())

    def convert(load: Callable[[], Page]) -> Any:
        page = load()
        table = pa.table([page.ids(name) for name in names], roles)
        return table if (good := page.good_rows()) is None else table.filter(good)

    pages = chain_ahead(read_pages(file, options, wanted) for file in files)
    return filter(len, in_threads(convert, pages))


class _Ratings(NamedTuple):
    users: tuple[Any, Array]  # the ids, and their keys
    items: tuple[Any, Array]
    values: Array
    times: Array | None
    counts: dict[str, int]
    time_scales: set[str]


class RatingsReader(Reader, PairOptions):
    """Rows of user, item, rating and perhaps time. Of a pair's ratings, the latest wins."""

    time_format: str | None = None  # as for strptime; needed for dates such as 01/02/2024

    @field_validator("time_format")
    @classmethod
    def _has_codes(cls, time_format: str | None) -> str | None:
        if time_format is not None and "%" not in time_format:
            raise ValueError("write it with strptime's codes, such as %d/%m/%Y")
        return time_format

    def write(self, files: list[SourceFile], url: str, previous: Dataset | None) -> dict[str, Any]:
        previous = (
            previous if previous and "row" in previous.attributes.get("columns", {}) else None
        )
        users, items = _known_ids(previous, "row_ids"), _known_ids(previous, "column_ids")
        old_shape = len(users), len(items)
        settings, listed = ledger.settings(self), [ledger.entry(file) for file in files]
        # File order breaks ties, so the previous matrix can stand only for the first files.
        held = list(map(ledger.identity, ledger.held(previous, settings)))
        n_held = len(held) if held == list(map(ledger.identity, listed[: len(held)])) else 0
        counts = Counter({"skipped_rows": 0, "missing_values": 0, "repeated_pairs": 0})
        with tempfile.TemporaryDirectory(prefix="sparsedist-") as folder:
            sorter, scales = EntrySorter(folder), set()
            if previous and n_held:
                scales.update(previous.attributes["time_scales"])
                counts.update({key: previous.attributes["summary"][key] for key in counts})
                sorter.add(_stored_entries(previous))
            sorter.add(ahead(self._entries(files[n_held:], users, items, counts, scales)))
            if sorter.n_entries == 0:
                raise no_rows(files, counts["skipped_rows"])
            steps: tuple[Callable[[], Any], ...] = (
                partial(self._write_matrix, sorter, url, len(users), len(items)),
                partial(write_texts, users.ids(), f"{url}/row_ids"),
                partial(write_texts, items.ids(), f"{url}/column_ids"),
            )
            n_ratings, *_ = in_threads(call, steps)
        counts["repeated_pairs"] += sorter.n_entries - n_ratings
        summary = {
            "ratings": n_ratings,
            "users": len(users),
            "items": len(items),
            "new_users": len(users) - old_shape[0],
            "new_items": len(items) - old_shape[1],
            "files": len(files),
            "files_parsed": len(files) - n_held,
        }
        return {
            "columns": self.columns.model_dump(exclude_none=True),
            "files": listed,
            "settings": settings,
            "time_scales": sorted(scales),
            "summary": summary | counts,
        }

    def _entries(
        self,
        files: list[SourceFile],
        users: IdMap,
        items: IdMap,
        counts: Counter[str],
        scales: set[str],
    ) -> Iterator[Array]:
        row, column, value, time = self.columns.model_dump().values()
        wanted = Wanted(
            texts=[row, column] if time is None else [row, column, time],
            numbers=[value],
            implied=_USUAL_NAMES if [row, column, value] == _USUAL_NAMES else (),
        )
        pages = chain_ahead(zip(repeat(file), read_pages(file, self, wanted)) for file in files)
        for file, each in in_threads(lambda page: (page[0], self._convert(page[1])), pages):
            counts.update(each.counts)
            scales |= each.time_scales
            if len(scales) > 1:
                raise InputError(
                    f"{shown(file)}: with it, column {time!r} has both dates and numbers that are "
                    "not seconds since 1970, so the latest rating is unknown: spell times one way"
                )
            rows, columns = users.number(*each.users), items.number(*each.items)
            yield pack(rows, columns, each.values, each.times)

    def _convert(self, load: Callable[[], Page]) -> _Ratings:
        page, names = load(), self.columns
        users, items = (page.ids(name, or_integers=True) for name in (names.row, names.column))
        values = page.numbers(names.value, np.float32)
        times = None if names.time is None else page.times(names.time, self.time_format)
        gaps = np.isnan(values)
        if not self.missing:
            page.reject(gaps, names.value, "is not a rating (if it marks a gap, set `missing`)")
        keep = ~gaps
        if (good := page.good_rows()) is not None:
            keep, gaps = keep & good, gaps & good
        seconds, scales = (times.seconds, times.scales(keep)) if times else (None, set())
        if not keep.all():
            users, items, values = users.filter(keep), items.filter(keep), values[keep]
            seconds = None if seconds is None else seconds[keep]
        counts = {"skipped_rows": page.skipped, "missing_values": int(np.count_nonzero(gaps))}
        ids = (users, keys_of(users)), (items, keys_of(items))
        return _Ratings(*ids, values, seconds, counts, scales)

    def _write_matrix(self, sorter: EntrySorter, url: str, n_users: int, n_items: int) -> int:
        n_ratings = 0
        with (
            CsrWriter(f"{url}/X", np.float32) as matrix,
            RowWriter(f"{url}/entry_times", float) as times,
        ):
            for band, band_times in sorter.bands(n_users, n_items):
                matrix.append(band)
                n_ratings += len(band.data)
                if band_times is not None:
                    times.append(band_times)
            matrix.close(n_items)
            if self.columns.time is not None:
                times.close()
        return n_ratings


def _known_ids(previous: Dataset | None, member: str) -> IdMap:
    known = IdMap()
    if previous:
        stored = previous.arrays[member]
        for part in StoredRows(stored).read(0, len(stored)):
            ids = pa.array(part.tolist(), pa.string())
            known.number(ids, keys_of(ids))
        if len(known) != len(stored):
            raise InputError(f"the {member} of the current version are not all different")
    return known


def _stored_entries(previous: Dataset) -> Iterator[Array]:
    stored_times = previous.arrays.get("entry_times")
    times = None if stored_times is None else StoredRows(stored_times)
    row = entry = 0
    for band in StoredRows(previous.X).read(0, previous.X.shape[0]):
        rows = np.repeat(np.arange(row, row + band.shape[0], dtype=np.int32), np.diff(band.indptr))
        if len(rows):
            when = np.concatenate([*times.read(entry, entry + len(rows))]) if times else None
            yield pack(rows, band.indices, band.data, when)
        row, entry = row + band.shape[0], entry + len(rows)
