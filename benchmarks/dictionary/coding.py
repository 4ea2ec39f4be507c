"""The coders, on image patches and a learnt dictionary."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.dictionary import sklearn_peer, spams_peer
from benchmarks.dictionary.data import SIZES, patches, snr
from benchmarks.harness import Timing, best_of, show
from sparsedist import DictionaryLearning, sparse_encode
from sparsedist.arrays import Array


def ormp() -> None:
    for side, count in (8, 200_000), (16, 30_000):
        learnt, sparsity = _atoms(side), SIZES[side][1]
        for dtype in "float32", "float64":
            X, atoms = patches(side, count, 1, dtype), learnt.astype(dtype)
            ours = partial(sparse_encode, X, atoms, n_nonzero_coefs=sparsity)
            theirs = partial(spams_peer.ormp, X, atoms, sparsity)
            timings = [_time("sparse_encode", ours, X, atoms), _time("spams.omp", theirs, X, atoms)]
            supports = [(each() != 0).astype(np.int8) for each in (ours, theirs)]
            agreed = np.mean(abs(supports[0] - supports[1]).sum(axis=1) == 0)
            title = f"ORMP on {len(X):,} {side}×{side} patches in {dtype}"
            show(f"{title}: the same atoms for {agreed:.3%}", timings)


def other_coders() -> None:
    X, atoms = patches(8, 4000, 1, "float64"), _atoms(8).astype(np.float64)
    encode = partial(sparse_encode, X, atoms)
    timings = [
        _time(coder, partial(encode, coder=coder, n_nonzero_coefs=8), X, atoms)
        for coder in ("omp", "ormp", "mp", "partial_search", "basis_pursuit", "focuss")
    ]
    timings.append(_time("scikit-learn OMP", partial(sklearn_peer.omp, X, atoms, 8), X, atoms, 1))
    show(f"Eight atoms for each of {len(X):,} 8×8 patches", timings)
    limit = 64 * (3 / 255) ** 2
    ours = partial(encode, coder="basis_pursuit", max_error=limit)
    theirs = partial(spams_peer.basis_pursuit, X, atoms, limit)
    timings = [_time("sparse_encode", ours, X, atoms), _time("spams.lasso", theirs, X, atoms)]
    show("Basis pursuit to an error of three grey levels", timings)


def _atoms(side: int) -> Array:
    n_atoms, sparsity = SIZES[side]
    model = DictionaryLearning(n_atoms, n_nonzero_coefs=sparsity, max_iter=2, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(patches(side, 40_000, 0)).components_


def _time(name: str, encode: Callable[[], Any], X: Array, atoms: Array, repeats: int = 3) -> Timing:
    seconds, codes = best_of(repeats, encode)
    quality = f"{snr(X, codes @ atoms):.3f} dB with {codes.nnz / len(X):.2f} atoms"
    return Timing(name, seconds, quality)
