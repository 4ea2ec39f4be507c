"""The inputs: image patches, noise and sentence embeddings."""

import dask.array as da
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from benchmarks.harness import SHARED_DATA

_SHAPES = {8: (2, 4), 64: (8, 8), 256: (16, 16)}


def patches(n_rows: int, n_features: int, *, centred: bool = False) -> np.ndarray:
    """Patches from distinct random places in the test images; if `centred`, less their means."""
    images = [np.asarray(Image.open(path)) for path in sorted(SHARED_DATA.glob("images/*.png"))]
    windows = [sliding_window_view(image, _SHAPES[n_features]) for image in images]
    every = np.concatenate([each.reshape(-1, n_features) for each in windows])
    X = every[np.random.default_rng(0).permutation(len(every))[:n_rows]].astype(np.float32)
    return X - X.mean(axis=1, keepdims=True) if centred else X


def noise(n_rows: int, n_features: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((n_rows, n_features), np.float32)


def sheet(n_rows: int, n_features: int, dtype: str = "float64") -> da.Array:
    """Any number of noisy rows from one curved three-dimensional sheet, made lazily."""
    turn = np.random.default_rng(0).normal(size=(3, n_features)).astype(np.float32) / 2

    def make(block: np.ndarray, block_id: tuple[int, int]) -> np.ndarray:
        rng = np.random.default_rng([1, *block_id])
        X = np.sin(rng.standard_normal((len(block), 3), np.float32) @ turn)
        return (X + 0.2 * (rng.random(X.shape, np.float32) - 0.5)).astype(dtype)

    frame = da.zeros((n_rows, n_features), dtype=dtype, chunks=(2**21 // n_features, -1))
    return frame.map_blocks(make, meta=frame._meta)
