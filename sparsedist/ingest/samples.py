"""Write the rows of `table` and `libsvm` files, copying those that the previous version holds."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import xxhash

from sparsedist.arrays import Array, Csr, Matrix
from sparsedist.ingest import ledger
from sparsedist.ingest.ahead import chain_ahead
from sparsedist.ingest.batch import Batch, Features
from sparsedist.ingest.feature_names import FeatureNames
from sparsedist.ingest.stored import StoredRows, no_rows
from sparsedist.ingest.streams import BLOCK_BYTES
from sparsedist.parallel import in_threads
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.encoding import is_text
from sparsedist.storage.files import SourceFile
from sparsedist.storage.writing import CsrWriter, RowWriter

_BESIDE = ("y", "weight", "row_ids")
Entry = dict[str, Any]


def write_samples(
    features: Features,
    files: list[SourceFile],
    url: str,
    previous: Dataset | None,
    settings: str,
    names: FeatureNames | None = None,
) -> dict[str, Any]:
    """Write X, with y, weight and row_ids as they apply, and return the version's attributes."""
    held = {ledger.identity(each): each for each in ledger.held(previous, settings)}
    members = {"X": previous.X, **previous.arrays} if previous else {}
    stored = {name: StoredRows(members[name]) for name in ("X", *_BESIDE) if name in members}
    entries = [ledger.entry(file) | {"rows": 0, "skipped": 0, "gaps": 0} for file in files]

    def work(file: SourceFile, entry: Entry) -> Iterator[tuple[Entry, Callable[[], Batch] | None]]:
        if ledger.identity(entry) in held:
            yield entry, None
            return
        hasher, named = xxhash.xxh3_128(), names.named if names else None
        for load in features.batches(file, training=True, hasher=hasher, named=named):
            yield entry, load
        entry["digest"] = hasher.hexdigest()

    with ExitStack() as stack:
        writer, loads = _Members(url, stack), chain_ahead(map(work, files, entries))
        for entry, batch in in_threads(lambda each: (each[0], each[1] and each[1]()), loads):
            if batch is None:
                old = held[ledger.identity(entry)]
                entry.update(old, name=entry["name"])
                for name, source in stored.items():
                    for rows in source.read(old["start"], old["stop"]):
                        writer.append(name, rows)
                continue
            entry["rows"] += batch.X.shape[0]
            entry["skipped"] += batch.skipped
            entry["gaps"] += batch.gaps
            for name in ("X", *_BESIDE):
                writer.append(name, getattr(batch, name))
            if names and batch.names:
                names.add(*batch.names)
        n_rows, n_skipped, n_gaps = (
            sum(each[key] for each in entries) for key in ("rows", "skipped", "gaps")
        )
        if n_rows == 0:
            raise no_rows(files, n_skipped)
        width = writer.close(features.width)
    stop = 0
    for entry in entries:
        entry.update(start=stop, stop=(stop := stop + entry["rows"]))
    return {
        "files": entries,
        "settings": settings,
        "recipe": features.model_dump(mode="json") | {"width": width},
        "summary": {
            "rows": n_rows,
            "features": width,
            "files": len(files),
            "files_parsed": sum(ledger.identity(each) not in held for each in entries),
            "skipped_rows": n_skipped,
            "missing_values": n_gaps,
        },
    }


class _Members:
    """The arrays of a version, each opened when its first rows show what it is."""

    def __init__(self, url: str, stack: ExitStack) -> None:
        self._url, self._stack, self._width = url, stack, 0
        self._writers: dict[str, Any] = {}

    def append(self, name: str, rows: Matrix | None) -> None:
        if rows is None or rows.shape[0] == 0:
            return
        rows = rows if isinstance(rows, np.ndarray | Csr) else Csr.of(rows)
        if name not in self._writers:
            self._writers[name] = self._open(f"{self._url}/{name}", rows, is_label=name == "y")
        if name == "X":
            self._width = max(self._width, rows.shape[1])
        self._writers[name].append(rows)

    def close(self, least_width: int) -> int:
        width = max(self._width, least_width)
        for writer in self._writers.values():
            writer.close(width) if isinstance(writer, CsrWriter) else writer.close()
        return width

    def _open(self, url: str, rows: Matrix, is_label: bool) -> Any:
        enter = self._stack.enter_context
        if isinstance(rows, Csr):
            return enter(CsrWriter(url, rows.dtype))
        if is_text(rows):
            return enter(RowWriter(url, "T"))
        if is_label:
            return _NumericLabels(url, enter(tempfile.TemporaryFile()))
        return enter(RowWriter(url, rows.dtype, rows.shape[1:]))


class _NumericLabels:
    """Labels wait on disk until it is known whether all are whole, so that class 3 is not 3.0."""

    def __init__(self, url: str, spool: Any) -> None:
        self._url, self._spool, self._whole = url, spool, True

    def append(self, labels: Array) -> None:
        labels = np.ascontiguousarray(labels, np.float64)
        self._whole &= bool(((labels == np.rint(labels)) & (np.abs(labels) <= 2**53)).all())
        self._spool.write(labels.data)

    def close(self) -> None:
        self._spool.seek(0)
        with RowWriter(self._url, np.int64 if self._whole else np.float64) as writer:
            while piece := self._spool.read(BLOCK_BYTES):
                writer.append(np.frombuffer(piece))
            writer.close()
