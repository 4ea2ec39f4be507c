"""Whole jobs on more data than the cluster has memory: hold-out, fit, report and results."""

import dask
import dask.array as da
from distributed import default_client

import sparsedist as sd
from benchmarks import scaling
from benchmarks.interfaces.workloads import WORKLOADS, clusters
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job

_CHUNK_ROWS, _WIDTH = 2**17, 32
# One result of each kind that passes through the driver.
_APPLY = {
    "mixture": {"action": "predict_proba", "output": "result.parquet"},
    "dictionary": {"action": "transform", "output": "result.zarr"},
}


def train_and_apply(multiples: tuple[float, ...] = (1, 4.1)) -> None:
    for name, section in _APPLY.items():

        def job(folder: str, name: str = name, section: dict[str, str] = section):
            workload = WORKLOADS[name]
            content = workload.job(folder, f"{folder}/model") | {
                "apply": section | {"output": f"{folder}/{section['output']}"},
                "cluster": {"address": default_client().scheduler.address},
            }
            run_job(load_job(content, {"train.model.max_iter": 3}))
            quality = workload.quality
            return lambda: f"{workload.quality_name} {quality(sd.load(f'{folder}/model')):.4g}"

        title = f"A {name} job, then {section['action']} to {section['output']}"
        scaling.beyond_memory(scaling.Workload(title, _write, job), multiples=multiples)


def _write(folder: str, n_bytes: int) -> int:
    chunks = [
        da.from_delayed(dask.delayed(clusters)(_CHUNK_ROWS, 2 + i)[0], (_CHUNK_ROWS, _WIDTH), "f4")
        for i in range(-(-n_bytes // (4 * _CHUNK_ROWS * _WIDTH)))
    ]
    sd.write_zarr(X := da.concatenate(chunks), f"{folder}/x.zarr")
    return X.nbytes
