"""Small steps that several readers take with the version they write and the one before it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsedist.arrays import Matrix, slice_rows
from sparsedist.errors import InputError
from sparsedist.ingest.streams import shown
from sparsedist.storage.files import SourceFile
from sparsedist.storage.writing import RowWriter

_TEXTS_AT_A_TIME = 2**19


class StoredRows:
    """Reads ranges of a stored array's rows. Ranges in ascending order read each block once."""

    def __init__(self, array: Matrix) -> None:
        self._array, self._bounds = array, np.cumsum([0, *array.chunks[0]])
        self._index, self._block = -1, None

    def read(self, start: int, stop: int) -> Iterator[Matrix]:
        """Rows `start:stop` in parts: NumPy arrays, or `Csr` for a sparse array."""
        while start < stop:
            index = int(np.searchsorted(self._bounds, start, "right")) - 1
            if index != self._index:
                # On this thread, even where the job has a cluster: the rows are needed here.
                self._index, self._block = (
                    index,
                    self._array.blocks[index].compute(scheduler="sync"),
                )
            first, end = self._bounds[index], min(stop, self._bounds[index + 1])
            yield slice_rows(self._block, start - first, end - first)
            start = end


def write_texts(texts: Any, url: str) -> None:
    """Write an Arrow string array, with few of its values as Python objects at a time."""
    with RowWriter(url, "T") as writer:
        for start in range(0, len(texts), _TEXTS_AT_A_TIME):
            writer.append(texts[start : start + _TEXTS_AT_A_TIME].to_numpy(zero_copy_only=False))
        writer.close()


def no_rows(files: list[SourceFile], n_skipped: int = 0) -> InputError:
    where = shown(files[0]) if len(files) == 1 else f"any of the {len(files)} files"
    skipped = f" apart from {n_skipped:,} bad ones" if n_skipped else ""
    return InputError(f"there are no rows in {where}{skipped}")
