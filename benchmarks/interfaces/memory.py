"""Whole jobs on more data than the cluster has memory: hold-out, fit, report and results."""

from collections.abc import Callable
from functools import partial

import dask
import dask.array as da
from distributed import default_client

import sparsedist as sd
from benchmarks import scaling
from benchmarks.interfaces.workloads import WORKLOADS, clusters
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job

_CHUNK_ROWS, _WIDTH = 2**17, 32


def train_and_apply(name: str, action: str, output: str) -> None:
    title = f"A {name} job, with {action} to {output}"
    workload = scaling.Workload(title, _write, partial(_job, name, action, output))
    scaling.beyond_memory(workload, 750 * scaling.MB, multiples=(0.5, 4.05))


def _job(name: str, action: str, output: str, folder: str) -> Callable[[], str]:
    workload, model = WORKLOADS[name], f"{folder}/model"
    content = workload.job(folder, model) | {
        "apply": {"action": action, "output": f"{folder}/{output}"},
        "cluster": {"address": default_client().scheduler.address},
    }
    run_job(load_job(content, {"train.model.max_iter": 2}))
    return lambda: f"{workload.quality_name} {workload.quality(sd.load(model)):.4g}"


def _write(folder: str, n_bytes: int) -> int:
    chunks = [
        da.from_delayed(dask.delayed(clusters)(_CHUNK_ROWS, 2 + i)[0], (_CHUNK_ROWS, _WIDTH), "f4")
        for i in range(-(-n_bytes // (4 * _CHUNK_ROWS * _WIDTH)))
    ]
    sd.write_zarr(X := da.concatenate(chunks), f"{folder}/x.zarr")
    return X.nbytes
