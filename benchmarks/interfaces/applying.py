"""Each `apply` action against the estimator's own call on the same stored input."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sparsedist as sd
from benchmarks.harness import best_of
from benchmarks.interfaces.workloads import WORKLOADS
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job

_FORMATS = ("zarr", "parquet")
_numbers = itertools.count()


class Case(NamedTuple):
    action: str
    call: Callable[[Any, str], Any]  # takes the model and the input's URL
    formats: tuple[str, ...] = _FORMATS
    source: str = "x.zarr"


def _method(name: str) -> Callable[[Any, str], Any]:
    return lambda model, url: getattr(model, name)(sd.read_zarr(url))


def _pairs(model: Any, url: str) -> Any:
    return model.predict_entries(*(each.to_numpy() for each in pq.read_table(url).columns))


def _neighbors(model: Any, url: str) -> Any:
    return sd.neighbor_graph(model.transform(sd.read_zarr(url)), 12)


def _denoise(model: Any, url: str) -> Any:
    return sd.denoise(sd.read_zarr(url), dictionary=model.components_, random_state=0)


_PREDICTIONS = [Case(name, _method(name)) for name in ("predict", "predict_proba")]
_CASES = {
    "mixture": [*_PREDICTIONS, Case("score", _method("score_samples"))],
    "completion": [
        Case("recommend", _method("recommend"), ("parquet",)),
        Case("predict", _pairs, ("parquet",), "pairs.parquet"),
        Case("transform", _method("transform")),
    ],
    "dictionary": [Case("transform", _method("transform"), ("zarr",))],
    "embedding": [Case("transform", _method("transform")), Case("neighbors", _neighbors)],
    "linear": [
        *_PREDICTIONS,
        Case("score", _method("decision_function")),
        Case("export", lambda model, _: np.nonzero(model.coef_), ("parquet",)),
    ],
}


def actions() -> None:
    """The call starts from a loaded model and ends in memory; a job loads, checks and writes."""
    print("\n| Action, seconds | The call | Job to Zarr | Job to Parquet |\n|---|---|---|---|")
    for name, workload in WORKLOADS.items():
        with workload.stored(workload.large_rows) as folder:
            (model := workload.fit(folder)).save(f"{folder}/model")
            if name == "completion":
                _write_pairs(sd.read_zarr(f"{folder}/x.zarr").shape, f"{folder}/pairs.parquet")
            for case in _CASES[name]:
                _compare(name, case, model, folder)
            if name == "dictionary":
                _compare_denoising(folder)


def save_and_load() -> None:
    print("\n| Model | Save, ms | Load, ms |\n|---|---|---|")
    for name, workload in WORKLOADS.items():
        with workload.stored(workload.large_rows // 10) as folder:
            saving, _ = best_of(3, partial(workload.fit(folder).save, f"{folder}/model"))
            loading, _ = best_of(3, partial(sd.load, f"{folder}/model"))
        print(f"| {name} | {1000 * saving:.0f} | {1000 * loading:.0f} |", flush=True)


def _compare(name: str, case: Case, model: Any, folder: str) -> None:
    source = f"{folder}/{case.source}"

    def job(suffix: str) -> None:
        section = {"action": case.action, "input": source, "model": f"{folder}/model"}
        run_job(load_job({"apply": section | {"output": f"{folder}/{next(_numbers)}.{suffix}"}}))

    bare, _ = best_of(2, lambda: dask.compute(case.call(model, source)))
    jobs = [f"{best_of(2, partial(job, s))[0]:.2f}" if s in case.formats else "" for s in _FORMATS]
    print(f"| {name} `{case.action}` | {bare:.2f} | {' | '.join(jobs)} |", flush=True)


def _write_pairs(shape: tuple[int, int], path: str) -> None:
    users, items = np.random.default_rng(0).integers(shape, size=(1_000_000, 2)).T
    pq.write_table(pa.table({"user": users, "item": items}), path)


def _compare_denoising(folder: str) -> None:
    waves = np.sin(np.arange(1024) / 9)
    image = np.outer(waves, waves) + np.random.default_rng(0).normal(0, 0.1, (1024, 1024))
    sd.write_zarr(image.astype("f4"), f"{folder}/image.zarr")
    patches = image.reshape(128, 8, 128, 8).swapaxes(1, 2).reshape(-1, 64)
    model = sd.DictionaryLearning(128, n_nonzero_coefs=4, random_state=0).fit(patches)
    model.save(f"{folder}/model")
    _compare("dictionary", Case("denoise", _denoise, ("zarr",), "image.zarr"), model, folder)
