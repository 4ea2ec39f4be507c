"""Time and memory at ten times the usual size, from Zarr."""

import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np

import sparsedist as sd
from benchmarks.dictionary.data import image, patches
from benchmarks.harness import Timing, best_of, show


def learning() -> None:
    def learn(folder: str) -> None:
        model = sd.DictionaryLearning(256, n_nonzero_coefs=8, random_state=0)
        with dask.config.set({"sparsedist.cache-fraction": 0}):
            model.fit(sd.read_zarr(f"{folder}/in"))

    timings = [_measure(patches(8, count, 0), learn) for count in (20_000, 500_000, 5_000_000)]
    show("Learning from 8×8 patches that are not kept in memory", timings[1:])


def denoising() -> None:
    def denoise(folder: str) -> None:
        sd.write_zarr(sd.denoise(sd.read_zarr(f"{folder}/in"), random_state=0), f"{folder}/out")

    def noisy(n_copies: int) -> np.ndarray:
        copies = np.tile(image("boat"), (n_copies, 2))
        return copies + 25 * np.random.default_rng(0).standard_normal(copies.shape, np.float32)

    show("Denoising a Zarr image", [_measure(noisy(n), denoise) for n in (1, 2, 20)][1:])


def _measure(array: np.ndarray, job: Callable[[str], Any]) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        sd.write_zarr(array, f"{folder}/in")
        seconds, _ = best_of(1, partial(job, folder))
        tracemalloc.start()
        job(folder)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    size = f"{array.shape[0]:,} × {array.shape[1]:,}, {array.nbytes / 2**20:,.0f} MiB"
    return Timing(size, seconds, f"{peak / 2**20:.0f} MiB allocated at the peak")
