"""Small fits, and a sweep over shapes and methods to find where we are weakest."""

import tempfile
import warnings
from functools import partial

import dask.array as da
import numpy as np
from sklearn.decomposition import MiniBatchDictionaryLearning

import sparsedist as sd
from benchmarks.dictionary import spams_peer
from benchmarks.dictionary.data import ecg, image, patches, snr
from benchmarks.harness import Timing, best_of, show

# Signals, their length, atoms, and atoms a signal.
_CODING = [
    (1_000_000, 2, 4, 1),
    (500_000, 8, 16, 2),
    (1000, 64, 256, 8),
    (20_000, 64, 4096, 4),
    (10_000, 64, 128, 48),
    (5000, 1024, 2048, 16),
    (20_000, 1024, 16, 4),
]


def small() -> None:
    X, timings = patches(8, 1001, 0)[:1000], []
    for model in sd.DictionaryLearning(), MiniBatchDictionaryLearning(128, alpha=0.1):
        seconds, _ = best_of(2, partial(model.set_params(random_state=0).fit, X))
        codes = sd.sparse_encode(X, model.components_)
        quality = f"{snr(X, codes @ model.components_):.2f} dB"
        timings.append(Timing(type(model).__name__, seconds, quality))
    show("A default fit on 1,000 × 64", timings)


def shapes() -> None:
    rng = np.random.default_rng(0)
    for n_rows, length, n_atoms, sparsity in _CODING:
        X, atoms = (rng.standard_normal((n, length), np.float32) for n in (n_rows, n_atoms))
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        coders = {
            "sparse_encode": partial(sd.sparse_encode, X, atoms, n_nonzero_coefs=sparsity),
            "spams.omp": partial(spams_peer.ormp, X, atoms, sparsity),
        }
        timings = []
        for name, encode in coders.items():
            seconds, codes = best_of(2, encode)
            timings.append(Timing(name, seconds, f"{snr(X, codes @ atoms):.3f} dB"))
        show(f"ORMP on {n_rows:,} × {length}: {sparsity} of {n_atoms} atoms", timings)
    with warnings.catch_warnings(action="ignore"):
        _learners()


def _learners() -> None:
    X, signal, timings = patches(8, 50_000, 0), ecg(), []
    learner = partial(sd.DictionaryLearning, 256, n_nonzero_coefs=8, max_iter=5, random_state=0)
    fits = {
        "accelerated": (learner(), X),
        "MOD": (learner(method="mod"), X),
        "K-SVD": (learner(method="ksvd"), X),
        "constrained": (learner(constraints=[{"atoms": range(64), "symmetry": "even"}]), X),
        "chunks of 100 rows": (learner(), da.from_array(X, chunks=(100, -1))),
        "nine rows in ten zero": (learner(), X * (np.arange(len(X)) % 10 == 0)[:, None]),
        "overlapping, 650,000 samples": (sd.OverlappingDictionaryLearning(max_iter=5), signal),
    }
    for name, (model, data) in fits.items():
        seconds, _ = best_of(2, partial(model.fit, data))
        timings.append(Timing(name, seconds, f"{model.score(data):.2f} dB"))
    codes, colour = (
        model.transform(signal),
        np.dstack([image("boat")] * 3) + np.random.default_rng(0).normal(0, 25, (512, 512, 3)),
    )
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            "its transform": partial(model.transform, signal),
            "its inverse_transform": partial(model.inverse_transform, codes),
            "save": partial(model.save, folder),
            "load": partial(sd.load, folder),
            "denoise, 512 × 512 × 3": partial(sd.denoise, colour, random_state=0),
        }
        timings += [Timing(name, best_of(2, run)[0], "") for name, run in runs.items()]
    show("Five iterations on 50,000 8×8 patches, unless told", timings)
