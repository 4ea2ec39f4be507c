"""Match a data set's users and items to a model's, by their ids."""

from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsedist.arrays import Array, Csr, Matrix
from sparsedist.completion.entries import ACCEPTS, keep_entries, observed_entries
from sparsedist.engine.blocks import make_block
from sparsedist.errors import InputError
from sparsedist.ingest.ids import IdMap, keys_of
from sparsedist.jobs.trained import Trained
from sparsedist.storage.datasets import Dataset

ID_ARRAYS = ("row_ids", "column_ids")


def as_ids(stored: Matrix | None, count: int) -> Any:
    """Stored ids as Arrow text. Where there are none, positions stand in."""
    if stored is None:
        return pa.array(np.arange(count)).cast(pa.string())
    return pa.array(np.asarray(stored).tolist(), pa.string())


def data_ids(data: Dataset, axis: int) -> Any:
    return as_ids(data.arrays.get(ID_ARRAYS[axis]), data.X.shape[axis])


def model_ids(trained: Trained, axis: int) -> Any:
    count = (len(trained.model.row_factors_), trained.model.n_features_in_)[axis]
    return as_ids(trained.extras.get(ID_ARRAYS[axis]), count)


class Positions:
    """Finds ids among the `known` ones; −1 is for an unknown id."""

    def __init__(self, known: Any) -> None:
        self._numbers = IdMap()
        # A table's ids may repeat, and then stand for their first row.
        self._first = np.append(np.unique(self._number(known), return_index=True)[1], -1)

    def of(self, ids: Any) -> Array:
        positions: Array = self._first[np.minimum(self._number(ids), len(self._first) - 1)]
        return positions

    def _number(self, ids: Any) -> Array:
        ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
        return self._numbers.number(ids, keys_of(ids)) if len(ids) else np.empty(0, np.int32)


def model_columns(data: Dataset, trained: Trained) -> Array:
    """The model's column for each column of the data, or −1."""
    width = trained.model.n_features_in_
    if "column_ids" not in data.arrays or "column_ids" not in trained.extras:
        if data.X.shape[1] != width:
            raise InputError(f"the input has {data.X.shape[1]} columns, but the model has {width}")
        return np.arange(width)
    columns = Positions(model_ids(trained, 1)).of(data_ids(data, 1))
    if columns.max() < 0:
        raise InputError("the input has none of the items, or columns, that the model knows")
    return columns


def entries_of(chunk: Matrix, start: int) -> Csr:
    """The observed entries of the chunk that begins at row `start`."""
    return observed_entries(make_block(chunk, None, None, start, ACCEPTS))


def in_model_columns(X: Csr, columns: Array, width: int) -> Csr:
    """X without the items that the model lacks, and with the rest in the model's order."""
    X = keep_entries(X, columns[X.indices] >= 0)
    indices = columns[X.indices].astype(np.int32)
    moved = scipy.sparse.csr_array((X.data, indices, X.indptr), shape=(X.shape[0], width))
    moved.sort_indices()
    return Csr.of(moved)
