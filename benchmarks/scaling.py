"""The two questions that every algorithm answers on a cluster: more workers, and less memory."""

import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil
from distributed import Client

from benchmarks.harness import CORES, Timing, best_of, every_worker_busy, show, workers

MB = 10**6


class Workload(NamedTuple):
    title: str
    # Store about this many bytes (as they are in memory) under a folder; say how many it was.
    write: Callable[[str, int], int]
    # Fit what is stored under a folder, and return a function that describes the quality.
    fit: Callable[[str], Callable[[], str]]


def two_against_one(workload: Workload, n_bytes: int, repeats: int = 2) -> None:
    """A whole fit from Zarr on two worker processes, on one, and on this process's threads."""
    timings = []
    with _stored(workload, n_bytes // 16) as (small, _), _stored(workload, n_bytes) as (full, size):
        for count in (CORES, 1):
            with workers(count) as client:
                workload.fit(small)  # loads the kernels
                with every_worker_busy(client):
                    seconds, quality = best_of(repeats, lambda: workload.fit(full))
                timings.append(Timing(f"{count} worker(s)", seconds, quality()))
        workload.fit(small)
        seconds, quality = best_of(repeats, lambda: workload.fit(full))
        timings.append(Timing(f"{CORES} threads", seconds, quality()))
    show(f"{workload.title}, {size / MB:,.0f} MB", timings)


def beyond_memory(
    workload: Workload, worker_limit: int = 600 * MB, multiples: tuple[float, ...] = (1, 4.1)
) -> None:
    """Fit multiples of the cluster's memory limit. A worker that is restarted voids the run."""
    print(f"\n{workload.title}, on {CORES} workers of {worker_limit / MB:.0f} MB\n")
    print("| Data, MB | Of the limit | Seconds | Worker peak, MB | Driver growth, MB | Quality |")
    print("|---|---|---|---|---|---|")
    for multiple in multiples:
        with (
            _stored(workload, int(multiple * CORES * worker_limit)) as (folder, size),
            workers(CORES, memory_limit=worker_limit) as client,
        ):
            processes = _processes(client)
            with every_worker_busy(client), _growth() as growth:
                seconds, quality = best_of(1, lambda folder=folder: workload.fit(folder))
            if _processes(client) != processes:
                raise RuntimeError("a worker was restarted")
            print(
                f"| {size / MB:,.0f} | {size / CORES / worker_limit:.1f}x | {seconds:.1f} "
                f"| {max(map(_peak, processes)) / MB:.0f} | {max(growth) / MB:.0f} | {quality()} |",
                flush=True,
            )


@contextmanager
def _stored(workload: Workload, n_bytes: int) -> Iterator[tuple[str, int]]:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        yield folder, workload.write(folder, n_bytes)


@contextmanager
def _growth() -> Iterator[list[int]]:
    """Samples of how far this process, which holds the scheduler too, has grown."""
    process, done = psutil.Process(), threading.Event()
    before, samples = process.memory_info().rss, [0]

    def watch() -> None:
        while not done.is_set():
            samples.append(process.memory_info().rss - before)
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def _processes(client: Client) -> set[int]:
    return set(client.run(lambda: psutil.Process().pid).values())


def _peak(pid: int) -> int:
    with open(f"/proc/{pid}/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
