"""What a job asks of its workers: the same packages, the same places, and enough memory."""

import math
from importlib.metadata import version as installed_version
from typing import Any

from dask.utils import format_bytes

from sparsedist.arrays import Matrix
from sparsedist.engine import is_sparse
from sparsedist.engine.plan import MAX_BLOCK_BYTES
from sparsedist.errors import ClusterError
from sparsedist.settings import setting
from sparsedist.storage import places

# These decide what a worker computes, or whether it can read what the driver sends.
_PACKAGES = ("sparsedist", "numpy", "scipy", "numba", "scikit-learn", "dask", "distributed", "zarr")
# The libraries, and what compiling the kernels leaves behind.
_IDLE_WORKER_BYTES = 480 * 10**6
# Dask stops giving tasks to a worker that has used this share of its limit.
_PAUSES_AT = 0.8


def check_packages(client: Any) -> None:
    ours = _versions()
    for worker, theirs in _on_workers(client, _versions).items():
        if differences := [f"{n} {theirs[n]}, not {ours[n]}" for n in ours if theirs[n] != ours[n]]:
            raise ClusterError(f"the worker {worker} has {'; '.join(differences)}")


def check_reach(client: Any, urls: list[str]) -> None:
    """Refuse workers that cannot see what the driver sees: a path may mean their own disk."""
    present = [url for url in urls if not _unreachable([url])]
    for worker, missing in _on_workers(client, _unreachable, present).items():
        if missing:
            raise ClusterError(
                f"the worker {worker} cannot reach {places.redact(missing[0])}: use storage "
                "that all workers share, and give them its credentials"
            )


def check_memory(client: Any, X: Matrix, url: str) -> str:
    """Refuse input whose chunks would not fit a worker, if there is a client, and describe it."""
    if is_sparse(X):
        n_bytes = int(X.indptr[-1]) * (X.dtype.itemsize + 4)
        chunk_bytes = min(n_bytes, 2 * MAX_BLOCK_BYTES)
    else:
        n_bytes, chunk_bytes = X.nbytes, math.prod(X.chunksize) * X.dtype.itemsize
    # A task holds its chunk as read and as decoded, its block, and the kernel's scratch.
    task_bytes = 2 * chunk_bytes + 2 * min(n_bytes, MAX_BLOCK_BYTES)
    workers = client.scheduler_info(n_workers=-1)["workers"] if client else {}
    for address, worker in workers.items():
        needed = int((_IDLE_WORKER_BYTES + worker["nthreads"] * task_bytes) / _PAUSES_AT)
        if 0 < (worker["memory_limit"] or 0) < needed:
            raise ClusterError(
                f"the worker {address} has {format_bytes(worker['memory_limit'])}, but needs "
                f"{format_bytes(needed)} for {worker['nthreads']} threads on {places.redact(url)}: "
                "raise memory_limit, or lower threads_per_worker"
            )
    size, need = format_bytes(n_bytes), format_bytes(task_bytes)
    return f"{places.redact(url)} is {size}, and each thread needs {need} to read it"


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
