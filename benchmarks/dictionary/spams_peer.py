"""SPAMS, the fastest sparse coder and dictionary learner that we know of."""

import os
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.harness import CORES
from sparsedist.arrays import Array


@cache
def _spams() -> Any:
    # Its own OpenBLAS is old, and uses SSE kernels on a CPU that it does not know.
    known = {library.get("architecture") for library in threadpool_info()}
    for core in known & {"Haswell", "Zen", "SkylakeX"}:
        os.environ.setdefault("OPENBLAS_CORETYPE", core)
    import spams

    return spams


def ormp(X: Array, atoms: Array, n_nonzero_coefs: int) -> Any:
    """`spams.omp` is order-recursive. In float32 its default limits give nearly empty codes."""
    limits = {"L": n_nonzero_coefs, "eps": 0.0, "lambda1": 0.0}
    return _spams().omp(X.T, atoms.T, numThreads=CORES, **limits).T


def basis_pursuit(X: Array, atoms: Array, max_error: float) -> Any:
    return _spams().lasso(X.T, D=atoms.T, mode=1, lambda1=max_error, numThreads=CORES).T


def learn(X: Array, n_atoms: int, **settings: Any) -> Array:
    spams = _spams()
    # It runs its own threads, and is slower if BLAS adds more.
    with threadpool_limits(1, "blas"):
        atoms = spams.trainDL(X.T, K=n_atoms, mode=2, numThreads=CORES, verbose=False, **settings)
    return np.ascontiguousarray(atoms.T)
