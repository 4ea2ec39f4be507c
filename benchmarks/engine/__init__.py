"""What the engine itself costs: the time of a round, and memory as the rows grow."""

import statistics
import tempfile
import time
import tracemalloc
import warnings
from typing import Any

import dask
import dask.array as da
import numpy as np

import sparsedist as sd
from benchmarks.harness import workers
from sparsedist.engine import Accepts, Block, open_rows


def _nothing(block: Block, model: Any) -> Any:
    return model


def _round_milliseconds(n_blocks: int) -> float:
    model, times = np.zeros(1000), []
    with open_rows(np.ones((n_blocks, 1)), Accepts(), seconds_per_entry=0, block_rows=1) as rows:
        for _ in range(max(3, 400 // n_blocks)):
            began = time.perf_counter()
            rows.sum(_nothing, model)
            times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def rounds(counts: tuple[int, ...] = (8, 64, 1000)) -> None:
    on_threads = [_round_milliseconds(count) for count in counts]
    with workers():
        on_cluster = [_round_milliseconds(count) for count in counts]
    print("\nAn empty round, in ms\n\n| Blocks | Threads | Two workers |\n|---|---|---|")
    for count, threads, cluster in zip(counts, on_threads, on_cluster, strict=True):
        print(f"| {count} | {threads:.1f} | {cluster:.0f} |")


def memory(sizes: tuple[int, ...] = (2**20, 10 * 2**20)) -> None:
    """A mixture on a Zarr store that is read again each round, as one too large to keep is."""
    print("\nA fit from Zarr, 3 rounds\n\n| Data, MB | Peak, MB | Seconds |\n|---|---|---|")
    sd.GaussianMixture(2).fit(np.eye(9, dtype=np.float32))
    for n_rows in sizes:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            X = da.random.default_rng(0).random((n_rows, 64), np.float32, chunks=(2**16, 64))
            sd.write_zarr(X, f"{folder}/x")
            tracemalloc.start()
            began = time.perf_counter()
            with dask.config.set({"sparsedist.cache-fraction": 0}):
                sd.GaussianMixture(4, max_iter=3, tol=0).fit(sd.read_zarr(f"{folder}/x"))
            seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        print(f"| {X.nbytes / 1e6:.0f} | {peak / 1e6:.0f} | {seconds:.1f} |")


CASES = {"rounds": rounds, "memory": memory}
