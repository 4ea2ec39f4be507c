"""More workers, less memory and larger images, all from Zarr."""

import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import sparsedist as sd
from benchmarks.dictionary.data import SIZES, image, patches
from benchmarks.harness import Timing, best_of, show
from benchmarks.scaling import MB, Workload, beyond_memory, two_against_one

_CHUNK_BYTES = 32 * 2**20


def workers() -> None:
    two_against_one(_workload(16), 1000 * MB)


def workers_mod() -> None:
    two_against_one(_workload(16, method="mod", max_iter=1), 1000 * MB)


def beyond() -> None:
    beyond_memory(_workload(8), 800 * MB)


def _workload(side: int, **parameters: Any) -> Workload:
    n_atoms, sparsity = SIZES[side]

    def write(folder: str, n_bytes: int) -> int:
        chunk = partial(_chunk, side, _CHUNK_BYTES // 4 // side**2)
        shape = -(-n_bytes // _CHUNK_BYTES) * chunk.args[1], side**2
        frame = da.zeros(shape, dtype=np.float32, chunks=(chunk.args[1], -1))
        sd.write_zarr(frame.map_blocks(chunk, meta=frame._meta), f"{folder}/x")
        return frame.nbytes

    def fit(folder: str) -> Callable[[], str]:
        model = sd.DictionaryLearning(n_atoms, n_nonzero_coefs=sparsity, random_state=0)
        model.set_params(**parameters).fit(sd.read_zarr(f"{folder}/x"))
        return lambda: f"{model.score(patches(side, 10_000, 1)):.2f} dB"

    return Workload(
        f"{n_atoms} atoms for {side}×{side} patches, {parameters or 'default'}", write, fit
    )


def _chunk(side: int, n_rows: int, _: np.ndarray, block_id: Any = None) -> np.ndarray:
    return patches(side, n_rows + 16, 2 + block_id[0])[:n_rows]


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
