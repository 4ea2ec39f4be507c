"""A permanent hold-out of entries, chosen by a hash of their user's and their item's ids."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from sparsedist.arrays import Array, Csr, Matrix
from sparsedist.completion.entries import is_held_out, keep_entries, rows_of_entries
from sparsedist.completion.scoring import Scorer, predict_unseen
from sparsedist.engine import add, as_matrix, is_sparse
from sparsedist.engine.threads import run_task
from sparsedist.ingest.murmur import hash_strings
from sparsedist.jobs.recipes.completion_ids import data_ids, entries_of, in_model_columns
from sparsedist.storage.datasets import Dataset

# Fewer entries than this cannot tell two models apart, so small data sets are learnt whole.
FEWEST = 200
_MOST = 200_000


class HeldOutErrors(NamedTuple):
    n_entries: int
    squares: float
    scaled_squares: float  # with each column's errors divided by its scale


class _Test(NamedTuple):
    scorer: Scorer
    columns: Array  # the model's, for each of the data's
    below: float
    weights: Array  # for each of the data's columns; zero leaves it out


class EntryHoldOut:
    """No version with the threshold `below` has learnt an entry that hashes below it."""

    def __init__(self, data: Dataset, share: float) -> None:
        self._X = X = as_matrix(data.X)
        n_entries = int(X.indptr[-1]) if is_sparse(X) else X.size
        self.below = min(share, _MOST / n_entries) if share * n_entries >= FEWEST else 0.0
        self._row_keys, column_keys = (
            hash_strings(data_ids(data, axis)).astype(np.uint64) for axis in (0, 1)
        )
        self._column_keys = dask.delayed(column_keys)

    def learnt(self) -> Matrix:
        """X without the held-out entries."""
        if not self.below:
            return self._X
        X, parts = self._X, self._for_each_chunk(_hide)
        shapes = [(size, X.shape[1]) for size in X.chunks[0]]
        hidden = da.concatenate(
            [da.from_delayed(*each, meta=X._meta) for each in zip(parts, shapes, strict=True)]
        )
        if is_sparse(X):
            # Near enough for planning blocks, and it spares a pass.
            hidden.indptr = X.indptr
        return hidden

    def errors(self, scorer: Scorer, columns: Array, below: float, weights: Array) -> HeldOutErrors:
        """A model's errors on the entries `below` a threshold, with the rows folded in."""
        test = dask.delayed(_Test(scorer, columns, below, weights), traverse=False)
        errors: HeldOutErrors = add(dask.compute(*self._for_each_chunk(_errors, test)))
        return errors

    def _for_each_chunk(self, function: Callable[..., Any], *more: Any) -> list[Any]:
        spans = pairwise([0, *accumulate(self._X.chunks[0])])
        return [
            dask.delayed(run_task)(
                function, chunk, a, self._row_keys[a:b], self._column_keys, self.below, *more
            )
            for chunk, (a, b) in zip(self._X.to_delayed().ravel(), spans, strict=True)
        ]


def _hide(chunk: Matrix, start: int, row_keys: Array, column_keys: Array, below: float) -> Matrix:
    X = entries_of(chunk, start)
    held = is_held_out(X, row_keys, column_keys, below)
    if is_sparse(chunk):
        return keep_entries(X, ~held).to_scipy()
    hidden = np.array(chunk, X.dtype)
    hidden[rows_of_entries(X)[held], X.indices[held]] = np.nan
    return hidden


def _errors(
    chunk: Matrix, start: int, row_keys: Array, column_keys: Array, below: float, test: _Test
) -> HeldOutErrors:
    X = entries_of(chunk, start)
    learnt = keep_entries(X, ~is_held_out(X, row_keys, column_keys, below))
    wanted = is_held_out(X, row_keys, column_keys, test.below) & (test.weights[X.indices] > 0)
    held, width = keep_entries(X, wanted), len(test.scorer.right)
    unseen = Csr(held.data, test.columns[held.indices], held.indptr, width)
    errors = predict_unseen(in_model_columns(learnt, test.columns, width), unseen, test.scorer)
    errors -= held.data
    scaled = errors * test.weights[held.indices]
    return HeldOutErrors(len(errors), float(errors @ errors), float(scaled @ scaled))
