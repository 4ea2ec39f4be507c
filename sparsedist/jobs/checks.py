"""What a job checks before any long work: its input, its outputs, its workers and its memory."""

import math
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version as installed_version
from typing import Any

from dask.utils import format_bytes

from sparsedist.engine import is_sparse
from sparsedist.engine.plan import MAX_BLOCK_BYTES
from sparsedist.errors import ClusterError, InputError, StoreError
from sparsedist.jobs.actions import Action, Source, fixed_width
from sparsedist.jobs.applying import find_action, last_type
from sparsedist.jobs.spec import Job
from sparsedist.jobs.trained import Trained
from sparsedist.settings import setting
from sparsedist.storage import places
from sparsedist.storage.datasets import open_dataset
from sparsedist.storage.files import SourceFile
from sparsedist.storage.outputs import check_replaceable
from sparsedist.storage.versions import VersionedStore

# These decide what a worker computes, or whether it can read what the driver sends.
_PACKAGES = ("sparsedist", "numpy", "scipy", "numba", "scikit-learn", "dask", "distributed", "zarr")
_IDLE_WORKER_BYTES = 300 * 2**20


def check_places(job: Job, steps: Sequence[str], files: Sequence[SourceFile]) -> None:
    """Refuse missing input, an impossible action, and outputs that are unsafe or not writable."""
    made = set()
    if job.ingest and "ingest" in steps:
        places.refuse_overlap(job.ingest.output, [file.url for file in files])
        for output in outputs_of(job, steps):
            _refuse_inside_source(output, job.ingest.source)
        VersionedStore(job.ingest.output, "dataset").check_writable()
        made.add(places.absolute(job.ingest.output))
    if job.train and job.train.input and "train" in steps:
        places.refuse_overlap(job.train.output, [job.train.input, *made])
        VersionedStore(job.train.output, "model").check_writable()
        if places.absolute(job.train.input) not in made:
            open_dataset(job.train.input)
        made.add(places.absolute(job.train.output))
    if job.apply and job.apply.input and "apply" in steps:
        _check_apply(job, steps, made, files)
    for output in outputs_of(job, steps):
        with _sentinel(output):
            pass


def check_columns(job: Job, steps: Sequence[str]) -> None:
    """Refuse an apply input that the model cannot take, unless either is still to be ingested."""
    spec = job.apply
    if "apply" not in steps or spec is None or spec.model is None or spec.input is None:
        return
    trains = job.train if "train" in steps and _trains_own_model(job) else None
    inputs = {places.absolute(url) for url in (spec.input, trains and trains.input) if url}
    if job.ingest and "ingest" in steps and places.absolute(job.ingest.output) in inputs:
        return
    source = Source(spec.input)
    if not (_action_of(job, steps).feeds_model and source.is_zarr):
        return
    if trains is None:
        trained = Trained.read(VersionedStore(spec.model, "model").get(spec.version))
        source.require_columns(trained.models[0].n_features_in_, trained.feature_names)
    elif len(inputs) > 1 and spec.version is None:
        learnt = open_dataset(str(trains.input))
        if width := fixed_width(learnt):
            source.require_columns(width, learnt.feature_names)


def check_workers(job: Job, steps: Sequence[str], client: Any) -> None:
    """Refuse workers with other packages, or for which the job's paths mean something else."""
    ours = _versions()
    for worker, theirs in _on_workers(client, _versions).items():
        if differences := [f"{n} {theirs[n]}, not {ours[n]}" for n in ours if theirs[n] != ours[n]]:
            raise ClusterError(f"the worker {worker} has {'; '.join(differences)}")
    with ExitStack() as stack:
        probes = [stack.enter_context(_sentinel(output)) for output in outputs_of(job, steps)]
        inputs = [places.absolute(url) for url in _inputs_of(job, steps)]
        wanted = probes + [url for url in inputs if not _unreachable([url])]
        for worker, missing in _on_workers(client, _unreachable, wanted).items():
            if missing:
                raise ClusterError(
                    f"the worker {worker} cannot reach {places.redact(missing[0])}: use storage "
                    "that all workers share, and give them its credentials"
                )


def check_memory(url: str, client: Any) -> str:
    """Refuse input whose chunks would not fit a worker, and describe the plan."""
    X = open_dataset(url).X
    if is_sparse(X):
        n_bytes = int(X.indptr[-1]) * (X.dtype.itemsize + 4)
        chunk_bytes = min(n_bytes, 2 * MAX_BLOCK_BYTES)
    else:
        n_bytes, chunk_bytes = X.nbytes, math.prod(X.chunksize) * X.dtype.itemsize
    # A task holds its chunk as read and as decoded, its block, and the kernel's scratch.
    task_bytes = 2 * chunk_bytes + 2 * min(n_bytes, MAX_BLOCK_BYTES)
    workers = client.scheduler_info(n_workers=-1)["workers"] if client else {}
    for address, worker in workers.items():
        needed = _IDLE_WORKER_BYTES + worker["nthreads"] * task_bytes
        if 0 < (worker["memory_limit"] or 0) < needed:
            raise ClusterError(
                f"the worker {address} has {format_bytes(worker['memory_limit'])}, but needs "
                f"{format_bytes(needed)} for {worker['nthreads']} threads on {places.redact(url)}: "
                "raise memory_limit, or lower threads_per_worker"
            )
    size, need = format_bytes(n_bytes), format_bytes(task_bytes)
    return f"{places.redact(url)} is {size}, and each thread needs {need} to read it"


def outputs_of(job: Job, steps: Sequence[str]) -> list[str]:
    return [section.output for step in steps if (section := getattr(job, step))]


def _inputs_of(job: Job, steps: Sequence[str]) -> list[str]:
    return [getattr(job, step).input for step in steps if step != "ingest"]


def _trains_own_model(job: Job) -> bool:
    """Whether `apply` takes its model from the store that the job's `train` section writes."""
    if job.train is None or job.apply is None or job.apply.model is None:
        return False
    return places.absolute(job.apply.model) == places.absolute(job.train.output)


def _action_of(job: Job, steps: Sequence[str]) -> Action:
    spec = job.apply
    assert spec is not None
    if spec.model is None:
        return find_action(spec, None)
    if job.train and "train" in steps and _trains_own_model(job):
        return find_action(spec, job.train.model[-1].type)
    return find_action(spec, last_type(VersionedStore(spec.model, "model").get(spec.version)))


def _check_apply(
    job: Job, steps: Sequence[str], made: set[str], files: Sequence[SourceFile]
) -> None:
    spec, action = job.apply, _action_of(job, steps)
    assert spec is not None
    assert spec.input is not None
    trained_on = job.train.input if job.train else None
    stores = [*outputs_of(job, ("ingest", "train")), trained_on, spec.model]
    protected = [*filter(None, stores), *(file.url for file in files)]
    for url in (spec.input, *action.also_reads()):
        protected.append(url)
        if places.absolute(url) not in made:
            protected += Source(url).places()
    places.refuse_overlap(spec.output, protected)
    check_replaceable(spec.output)


def _refuse_inside_source(output: str, source: str | list[str]) -> None:
    """The next run would take the job's own output for input."""
    for pattern in [source] if isinstance(source, str) else source:
        fs, path = places.locate(pattern)
        if fs.isdir(path):
            places.refuse_overlap(output, [pattern])


@contextmanager
def _sentinel(output: str) -> Iterator[str]:
    """A small file as near `output` as can be without creating it."""
    url = places.absolute(output)
    parent = url if VersionedStore.kind_at(url) else url.rpartition("/")[0]
    if parent.endswith(":/"):
        raise InputError(f"{places.redact(output)} is a whole bucket: add a name within it")
    probe = f"{parent}/.sparsedist-probe-{uuid.uuid4().hex}"
    try:
        places.write_bytes(probe, b"probe")
    except (PermissionError, FileNotFoundError, FileExistsError, NotADirectoryError) as error:
        raise StoreError(f"cannot write {places.redact(output)}: {error}") from None
    try:
        yield probe
    finally:
        places.discard(probe)


def _on_workers(client: Any, function: Any, *args: Any) -> dict[str, Any]:
    # Tasks rather than `client.run`, which would import on the workers' event loops, and has no
    # time limit.
    futures = {
        worker: client.submit(function, *args, workers=[worker], pure=False, priority=1)
        for worker in client.nthreads()
    }
    try:
        patience = setting("worker-wait-seconds")
        return {worker: future.result(patience) for worker, future in futures.items()}
    except ImportError as error:
        raise ClusterError(f"the workers lack a package that the job needs: {error}") from None


def _versions() -> dict[str, str]:
    return {name: installed_version(name) for name in _PACKAGES}


def _unreachable(urls: list[str]) -> list[str]:
    return [url for url in urls for fs, path in [places.locate(url)] if not fs.exists(path)]
