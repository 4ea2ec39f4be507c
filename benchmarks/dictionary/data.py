"""The inputs of the dictionary benchmarks."""

from functools import cache

import numpy as np
import scipy.io
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from benchmarks.harness import SHARED_DATA
from sparsedist.arrays import Array

# For each side of a patch: the atoms, and how many of them code a patch.
SIZES = {8: (256, 8), 16: (1024, 16)}


@cache
def image(name: str) -> Array:
    return np.asarray(Image.open(SHARED_DATA / "images" / f"{name}.png"))


def patches(side: int, count: int, seed: int, dtype: str = "float32") -> Array:
    """Mean-removed patches from the test images, image after image."""
    rng, names = np.random.default_rng(seed), sorted((SHARED_DATA / "images").glob("*.png"))
    parts = []
    for name in names:
        windows = sliding_window_view(image(name.stem), (side, side))
        rows, columns = rng.integers(windows.shape[:2], size=(count // len(names), 2)).T
        parts.append(windows[rows, columns].reshape(-1, side * side).astype(dtype) / 255)
    X = np.concatenate(parts)
    X -= X.mean(axis=1, keepdims=True)
    return X


def ar1() -> Array:
    return np.ascontiguousarray(scipy.io.loadmat(SHARED_DATA / "ar1" / "dataXforAR1.mat")["X"].T)


def ecg() -> Array:
    """The first lead of MIT-BIH record 100, in millivolts."""
    return (np.load(SHARED_DATA / "ecg" / "mitdb100.npz")["adc"][:, 0] - 1024) / 200


def snr(X: Array, rebuilt: Array) -> float:
    return float(
        10 * np.log10(np.square(X, dtype=float).sum() / np.square(X - rebuilt, dtype=float).sum())
    )
