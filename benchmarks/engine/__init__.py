"""What the engine itself costs a round, on the driver and on the scheduler."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from distributed import Client, SubprocessCluster

from benchmarks.harness import CORES, every_worker_busy
from sparsedist.engine import Accepts, Block, Rows, open_rows
from sparsedist.engine.cluster import started

_MODEL = np.zeros(1000)


def _nothing(block: Block, model: Any) -> Any:
    return model


def _folded(rows: Rows) -> None:
    rows.sum(_nothing, _MODEL)


def _a_task_a_block(rows: Rows) -> None:
    """As on a cluster with so many threads that no task takes two blocks."""
    rows.sum(_nothing, _MODEL, only=range(rows.n_blocks))


def _milliseconds(
    n_blocks: int, one_round: Callable[[Rows], None], *clocks: Callable[[], float]
) -> list[float]:
    repeats = max(3, 400 // n_blocks)
    with open_rows(np.ones((n_blocks, 1)), Accepts(), seconds_per_entry=0, block_rows=1) as rows:
        one_round(rows)
        began = [clock() for clock in clocks]
        for _ in range(repeats):
            one_round(rows)
        return [1000 * (clock() - at) / repeats for clock, at in zip(clocks, began, strict=True)]


def rounds(counts: tuple[int, ...] = (8, 64, 1000, 4000)) -> None:
    cases = [*((count, _folded) for count in counts), (1000, _a_task_a_block)]
    on_threads = [_milliseconds(*case, time.perf_counter)[0] for case in cases]
    print("\nAn empty round, in ms\n")
    print("| Blocks | Threads | Two workers | Driver CPU | Scheduler CPU |\n|---|---|---|---|---|")
    # The scheduler has a process of its own, so that its load can be told from the driver's.
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        started(SubprocessCluster, n_workers=CORES, threads_per_worker=1, **private) as cluster,
        Client(cluster) as client,
    ):
        client.wait_for_workers(CORES)
        clocks = time.perf_counter, time.process_time, lambda: client.run_on_scheduler(_cpu)
        with every_worker_busy(client):
            _milliseconds(64, _folded)
        for (count, one_round), threads in zip(cases, on_threads, strict=True):
            times = " | ".join(f"{each:.0f}" for each in _milliseconds(count, one_round, *clocks))
            name = f"{count:,}" + ", a task each" * (one_round is _a_task_a_block)
            print(f"| {name} | {threads:.1f} | {times} |", flush=True)


def _cpu() -> float:
    return time.process_time()


CASES = {"rounds": rounds}
