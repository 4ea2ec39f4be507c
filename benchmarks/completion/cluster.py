"""Planted ratings of any size, written a band at a time, for the runs on a cluster."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import sparsedist as sd
from benchmarks.scaling import Workload
from sparsedist.storage.writing import write_csr

_COLUMNS, _PLANTED_RANK, _NOISE, _BAND = 4000, 6, 0.5, 4000
_RIGHT = np.random.default_rng(0).standard_normal((_COLUMNS, _PLANTED_RANK), np.float32)


def workload(row_entries: int, **parameters: Any) -> Workload:
    model = sd.SoftImpute(random_state=0, **parameters)
    title = f"{model}, {row_entries} entries a row"
    return Workload(title, partial(_write, row_entries), partial(_fit, model))


def _truth(band: int) -> Any:
    left = np.random.default_rng([1, band]).standard_normal((_BAND, _PLANTED_RANK), np.float32)
    return left / np.float32(_PLANTED_RANK**0.5) @ _RIGHT.T


def _bands(count: int, row_entries: int) -> Iterator[Any]:
    """Each row has one entry in each of `row_entries` stretches of columns."""
    rng, stretch = np.random.default_rng(2), _COLUMNS // row_entries
    indptr = np.arange(_BAND + 1, dtype=np.int32) * row_entries
    for band in range(count):
        columns = rng.integers(stretch, size=(_BAND, row_entries), dtype=np.int32)
        columns += np.arange(row_entries, dtype=np.int32) * stretch
        values = np.take_along_axis(_truth(band), columns, axis=1)
        values += (rng.random(values.shape, np.float32) - 0.5) * (_NOISE * 12**0.5)
        yield scipy.sparse.csr_array((values.ravel(), columns.ravel(), indptr), (_BAND, _COLUMNS))


def _write(row_entries: int, folder: str, n_bytes: int) -> int:
    band_bytes = 8 * _BAND * row_entries
    count = -(-n_bytes // band_bytes)
    write_csr(_bands(count, row_entries), f"{folder}/X", _COLUMNS, np.float32)
    return count * band_bytes


def _fit(model: Any, folder: str) -> Callable[[], str]:
    model.fit(sd.read_zarr(f"{folder}/X"))

    def quality() -> str:
        predictions = model.predict_entries(*np.indices((500, _COLUMNS)).reshape(2, -1))
        error = np.sqrt(np.mean((predictions - _truth(0)[:500].ravel()) ** 2))
        return f"{model.n_iter_} passes, {error:.3f} from the planted values"

    return quality
