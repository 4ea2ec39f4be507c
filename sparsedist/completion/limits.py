"""Refuse, before any long work, what would give a wrong model or exhaust the memory."""

from typing import Any

import numpy as np
import scipy.sparse

from sparsedist.engine import Workers
from sparsedist.errors import InputError

# How many float32 factors of each side a fit holds at once.
_ROW_FACTORS, _COLUMN_FACTORS = 3, 16


def refuse_repeats(X: Any) -> None:
    """SciPy would add up the values of a repeated pair, and ratings of 4 and 5 are no 9."""
    if not scipy.sparse.issparse(X) or getattr(X, "has_canonical_format", True) or X.ndim != 2:
        return
    pairs = X.tocoo()
    places = np.sort(pairs.row.astype(np.int64) * X.shape[1] + pairs.col)
    if len(repeated := places[1:][places[1:] == places[:-1]]):
        row, column = divmod(int(repeated[0]), X.shape[1])
        raise InputError(f"X has several values for row {row}, column {column}: keep one of them")


def refuse_large_factors(shape: tuple[int, int], rank: int) -> None:
    """Only without a cluster: its workers can spill to disk, and more of them may join."""
    rank, workers = min(rank, *shape), Workers()
    n_bytes = 4 * rank * (_ROW_FACTORS * shape[0] + _COLUMN_FACTORS * shape[1])
    if workers.client is None and n_bytes > workers.memory():
        raise InputError(
            f"the factors of a {shape[0]:,} × {shape[1]:,} matrix at rank {rank} would take "
            f"{n_bytes / 1e9:,.0f} GB while fitting: lower the rank, or use a cluster"
        )


def refuse_large_filling(n_bytes: int) -> None:
    if n_bytes > Workers(local=True).memory() / 2:
        raise InputError(
            f"the filled matrix would take {n_bytes / 1e9:,.0f} GB: pass a Dask array, "
            "or use predict_entries or recommend"
        )
