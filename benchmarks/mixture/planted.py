"""Planted mixtures of any shape and size."""

from collections.abc import Callable

import dask.array as da
import numpy as np

import sparsedist as sd
from benchmarks.scaling import Workload

_CHUNK_ROWS = 2**16


def planted(n_rows: int, n_features: int, n_components: int, seed: int = 0) -> np.ndarray:
    """Float32 rows of clusters that touch, each with its own scales and one long axis."""
    shape, truth = (n_components, n_features), np.random.default_rng(1)
    spacing = 4 * n_components ** (1 / n_features) / np.sqrt(n_features)
    means, axes = truth.normal(0, spacing, shape), truth.normal(0, 2 / np.sqrt(n_features), shape)
    scales = truth.uniform(0.7, 1.3, shape).astype(np.float32)
    rng = np.random.default_rng([2, seed])
    labels = rng.integers(n_components, size=n_rows)
    X = rng.standard_normal((n_rows, n_features), np.float32) * scales[labels]
    X += means.astype(np.float32)[labels]
    X += axes.astype(np.float32)[labels] * rng.standard_normal((n_rows, 1), np.float32)
    return X


def workload(n_features: int = 64, n_components: int = 32, **options: object) -> Workload:
    def chunk(block_id: tuple[int, int]) -> np.ndarray:
        return planted(_CHUNK_ROWS, n_features, n_components, seed=1 + block_id[0])

    def write(folder: str, n_bytes: int) -> int:
        rows = (_CHUNK_ROWS,) * -(-n_bytes // (4 * n_features * _CHUNK_ROWS))
        X = da.map_blocks(chunk, chunks=(rows, (n_features,)), meta=np.empty((0, 0), np.float32))
        sd.write_zarr(X, f"{folder}/x")
        return X.nbytes

    def fit(folder: str) -> Callable[[], str]:
        model = sd.GaussianMixture(n_components, random_state=0, **options)
        model.fit(sd.read_zarr(f"{folder}/x"))
        held_out = planted(20_000, n_features, n_components)
        return lambda: f"held-out {model.score(held_out):.3f} after {model.n_iter_} iterations"

    return Workload(f"A full mixture, d={n_features}, k={n_components}", write, fit)
