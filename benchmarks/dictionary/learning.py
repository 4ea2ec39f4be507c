"""Default learning against tuned `spams.trainDL`, judged by ORMP on patches that neither saw."""

from functools import partial

import sparsedist as sd
from benchmarks.dictionary import spams_peer
from benchmarks.dictionary.data import SIZES, patches, snr
from benchmarks.harness import Timing, best_of, show
from sparsedist.arrays import Array, Matrix

# The best of the penalties and batch sizes tried, with as many batches as come near our SNR.
_TUNED = {
    8: {"lambda1": 0.07, "batchsize": 128, "iter": 3000},
    16: {"lambda1": 0.1, "batchsize": 256, "iter": 300},
}


def race(side: int) -> None:
    X, repeats = patches(side, 200_000, 0), 3 if side == 8 else 1
    _learn(X[::100], side, tol=0.5)  # loads the kernels
    timings = [_timing("sparsedist", side, *best_of(repeats, partial(_learn, X, side)))]
    theirs = best_of(1, partial(spams_peer.learn, X, SIZES[side][0], **_TUNED[side]))
    show(
        f"Learning from {side}×{side} patches", [*timings, _timing("spams.trainDL", side, *theirs)]
    )


def _learn(X: Matrix, side: int, **parameters: float) -> Array:
    n_atoms, sparsity = SIZES[side]
    model = sd.DictionaryLearning(n_atoms, n_nonzero_coefs=sparsity, random_state=0, **parameters)
    return model.fit(X).components_


def _timing(name: str, side: int, seconds: float, atoms: Array) -> Timing:
    unseen = patches(side, 30_000, 1)
    codes = sd.sparse_encode(unseen, atoms, n_nonzero_coefs=SIZES[side][1])
    return Timing(name, seconds, f"{snr(unseen, codes @ atoms):.3f} dB")
