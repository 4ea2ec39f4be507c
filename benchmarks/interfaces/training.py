"""The same training from Zarr to a stored model, through each interface."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import sparsedist as sd
from benchmarks.harness import best_of, every_worker_busy, workers
from benchmarks.interfaces.startup import python, write_job
from benchmarks.interfaces.workloads import SMALL_ROWS, WORKLOADS, Workload
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job


def interfaces(*, on_cluster: bool) -> None:
    """All but `sparsedist run` are timed in this process, with everything loaded."""
    from sparsedist.flows import pipeline  # before Prefect: it turns Prefect's telemetry off

    # isort: split
    from prefect.testing.utilities import prefect_test_harness

    print(f"\nSeconds on two {'worker processes' if on_cluster else 'threads'}\n")
    print("| Training | Estimator | Job | Flow | `sparsedist run` | Quality, estimator / job |")
    print("|---|---|---|---|---|---|")
    with ExitStack() as stack:
        # A real server on loopback, in a process of its own, with an empty database.
        stack.enter_context(prefect_test_harness(server_startup_timeout=120))
        logging.getLogger("prefect").setLevel(logging.WARNING)
        client = stack.enter_context(workers()) if on_cluster else None
        cluster = {"cluster": {"address": client.scheduler.address}} if client else {}
        ways = [_estimator, *(partial(_job, run, cluster) for run in (_direct, pipeline, _command))]
        for name, workload in WORKLOADS.items():
            with workload.stored(workload.large_rows // 8) as folder:
                for way in ways[1:3]:
                    _time(way, workload, folder)  # loads the kernels and the flow
            for n_rows in (SMALL_ROWS, workload.large_rows):
                with workload.stored(n_rows) as folder, ExitStack() as watched:
                    if client and n_rows > SMALL_ROWS:
                        watched.enter_context(every_worker_busy(client))
                    results = [_time(way, workload, folder) for way in ways]
                times = " | ".join(f"{seconds:.2f}" for seconds, _ in results)
                quality = " / ".join(f"{workload.quality(model):.4g}" for _, model in results[:2])
                row = f"| {name}, {n_rows:,} rows | {times} | {workload.quality_name} {quality} |"
                print(row, flush=True)


def _time(way: Callable[..., Any], workload: Workload, folder: str) -> tuple[float, Any]:
    with tempfile.TemporaryDirectory() as output:
        return best_of(1, partial(way, workload, folder, output))[0], sd.load(output)


def _estimator(workload: Workload, folder: str, output: str) -> None:
    workload.fit(folder).save(output)


def _job(
    run: Callable[[str], Any], cluster: dict[str, Any], workload: Workload, folder: str, output: str
) -> None:
    run(write_job(workload.job(folder, output) | cluster, folder))


def _direct(job_file: str) -> None:
    run_job(load_job(job_file))


def _command(job_file: str) -> None:
    python("-m", "sparsedist", "run", job_file)
