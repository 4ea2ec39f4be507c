"""LIBSVM (SVMlight) text to sparse rows and labels."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import scipy.sparse
from pydantic import Field

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest import ledger
from sparsedist.ingest.batch import Batch, Features
from sparsedist.ingest.libsvm_parser import FAULTS, MAX_INDEX, Parsed, parse
from sparsedist.ingest.options import TextOptions
from sparsedist.ingest.reader import Reader
from sparsedist.ingest.samples import write_samples
from sparsedist.ingest.streams import Lines, after_line, read_lines, shown
from sparsedist.storage import places
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.files import SourceFile


class _IndexZeroError(InputError):
    """Index 0 in a file whose indices were taken to start at 1."""


class LibsvmFeatures(Features):
    index_base: Literal[0, 1]
    is_fixed: bool  # whether the job set the width, so that it may not grow
    reading: TextOptions

    def batches(
        self, file: SourceFile, *, training: bool, hasher: Any = None, named: Array | None = None
    ) -> Iterator[Callable[[], Batch]]:
        blocks = read_lines(file, self.reading.encoding, hasher)
        for block in after_line(self.reading.skip_rows, blocks):
            yield partial(self._batch, shown(file), block, training)

    def _batch(self, name: str, block: Lines, training: bool) -> Batch:
        rows = parse(block.text, training)
        if len(bad := np.flatnonzero(rows.faults)):
            line = block.text.split(b"\n", bad[0] + 1)[bad[0]].decode(errors="replace").strip()
            reason = f"{line[:60]!r} is not a LIBSVM row, as {FAULTS[rows.faults[bad[0]] - 1]}"
            self.reading.report_bad(len(bad), f"{name}, line {block.first + bad[0]}", reason)
        indices = rows.indices
        indices -= self.index_base
        if indices.min(initial=0) < 0:
            raise _IndexZeroError(
                f"{name}, line {block.first + _first_line(rows, indices < 0)} has index 0, but the "
                "indices of this data set start at 1. If all start at 0, set `index_base: 0`"
            )
        width = max(self.width, int(indices.max(initial=0)) + 1)
        if width > self.width and self.is_fixed and training:
            line_number = block.first + _first_line(rows, indices >= self.width)
            raise InputError(f"{name}, line {line_number} has an index beyond `n_features`")
        X = scipy.sparse.csr_array((rows.data, indices, rows.indptr), (len(rows.labels), width))
        X = X if training or width == self.width else X[:, : self.width]
        return Batch(X, None if np.isnan(rows.labels).any() else rows.labels, skipped=len(bad))


def _first_line(rows: Parsed, flagged: Array) -> int:
    return int(rows.lines[np.searchsorted(rows.indptr, flagged.argmax(), "right") - 1])


class LibsvmReader(Reader, TextOptions):
    """Lines of `label index:value ...`, with any comments and `qid`s ignored."""

    # By default the previous version's; at first, 0 if any file has that index, else 1.
    index_base: Literal[0, 1] | None = None
    # By default the width follows the largest index so far, and never shrinks.
    n_features: Annotated[int, Field(gt=0, le=MAX_INDEX)] | None = None

    def write(self, files: list[SourceFile], url: str, previous: Dataset | None) -> dict[str, Any]:
        before = previous.attributes.get("recipe", {}) if previous else {}
        known_base = before.get("index_base") if self.index_base is None else self.index_base

        def write_from(base: Literal[0, 1]) -> dict[str, Any]:
            features = LibsvmFeatures(
                kind="libsvm",
                width=self.n_features
                or (before["width"] if before.get("index_base") == base else 1),
                index_base=base,
                is_fixed=self.n_features is not None,
                reading=TextOptions(**self.model_dump(include=set(TextOptions.model_fields))),
            )
            return write_samples(features, files, url, previous, ledger.settings(self, base))

        if known_base is not None:
            return write_from(known_base)
        with suppress(_IndexZeroError):
            return write_from(1)
        for member in ("X", "y"):
            places.remove(f"{url}/{member}")
        return write_from(0)
