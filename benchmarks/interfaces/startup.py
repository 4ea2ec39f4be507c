"""How long each command takes in a fresh process, on a job with almost nothing to compute."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import best_of
from benchmarks.interfaces.workloads import SMALL_ROWS, WORKLOADS

_BARE_FIT = "import sparsedist as sd; sd.GaussianMixture(16).fit(sd.read_zarr('x.zarr'))"


def python(*arguments: str, cwd: str | None = None, **variables: str) -> None:
    command, env = [sys.executable, *arguments], os.environ | variables
    subprocess.run(command, cwd=cwd, env=env, check=True, capture_output=True)


def write_job(job: dict[str, Any], folder: str) -> str:
    (path := Path(folder, "job.yaml")).write_text(json.dumps(job))
    return str(path)


def commands() -> None:
    print("\nA fresh process, on a mixture of 1,000 rows\n\n| Command | Seconds |\n|---|---|")
    workload = WORKLOADS["mixture"]
    with workload.stored(SMALL_ROWS) as folder:
        workload.fit(folder)  # compiles the kernels
        write_job(workload.job(folder, "model"), folder)

        def time(title: str, repeats: int, *arguments: str) -> None:
            seconds, _ = best_of(repeats, partial(python, *arguments, cwd=folder))
            print(f"| {title} | {seconds:.2f} |", flush=True)

        for line, repeats, note in [
            ("--help", 5, ""),
            ("check job.yaml", 2, ""),
            ("run job.yaml", 1, ""),
            ("run job.yaml", 2, ", with nothing to do"),
            ("inspect model", 2, ""),
        ]:
            time(f"`sparsedist {line}`{note}", repeats, "-m", "sparsedist", *line.split())
        time("A script that only fits the estimator", 2, "-c", _BARE_FIT)
        time("A script that only imports `sklearn.mixture`", 2, "-c", "import sklearn.mixture")


def first_use() -> None:
    """The same job twice, the first time with no compiled kernels at all."""
    print("\n| `sparsedist run`, seconds | First use | Afterwards | Compiling |\n|---|---|---|---|")
    for name, workload in WORKLOADS.items():
        with workload.stored(20 * SMALL_ROWS) as folder:
            times = []
            for output in ("first", "second"):
                command = "-m", "sparsedist", "run", write_job(workload.job(folder, output), folder)
                run = partial(python, *command, cwd=folder, NUMBA_CACHE_DIR=f"{folder}/kernels")
                times.append(best_of(1, run)[0])
        first, second = times
        print(f"| {name} | {first:.1f} | {second:.1f} | {first - second:.1f} |", flush=True)
