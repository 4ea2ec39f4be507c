"""The experiments of the literature, under default settings."""

from functools import partial

import numpy as np

import sparsedist as sd
from benchmarks.dictionary.data import ar1, ecg, image
from benchmarks.harness import Timing, best_of, show
from sparsedist.demo.quality import psnr
from tests.dictionary.oracles import planted, recovered

# K-SVD at σ = 25, from Romano and Elad (ICASSP 2015), Table 1.
_PUBLISHED = {"barbara": 29.61, "boat": 29.31, "house": 32.30}
_METHODS = "accelerated", "mod", "ksvd"


def known_results() -> None:
    show("Denoising at σ = 25", [_denoise(name, s) for name in _PUBLISHED for s in (25, None)])
    show("Recovering 50 planted atoms, ten times", [_recover(method) for method in _METHODS])
    show("AR(1) blocks: 32 atoms, 4 a signal", [_ar1(method) for method in _METHODS])
    for name, signal in {"in millivolts": ecg(), "less its mean": ecg() - ecg().mean()}.items():
        title = f"ECG {name}, second half after learning on the first: 2 atoms for 16 samples"
        show(title, [_ecg(signal, overlap) for overlap in (1, 2)])


def _denoise(name: str, sigma: float | None) -> Timing:
    original = image(name).astype(float)
    noisy = original + np.random.default_rng(0).normal(0, 25, original.shape)
    seconds, clean = best_of(2, partial(sd.denoise, noisy, sigma=sigma, random_state=0))
    label = f"{name}, σ {'given' if sigma else 'estimated'}"
    return Timing(label, seconds, f"{psnr(clean, original):.2f} dB; K-SVD {_PUBLISHED[name]:.2f}")


def _recover(method: str) -> Timing:
    model = sd.DictionaryLearning(50, n_nonzero_coefs=3, method=method, random_state=0)
    problems = [planted(seed=seed) for seed in range(10)]
    seconds, found = best_of(
        1, lambda: [recovered(D, model.fit(X).components_) for X, D in problems]
    )
    return Timing(method, seconds, f"{np.mean(found):.1f} atoms")


def _ar1(method: str) -> Timing:
    model = sd.DictionaryLearning(32, n_nonzero_coefs=4, method=method, random_state=0)
    seconds, _ = best_of(1, partial(model.fit, ar1()))
    return Timing(method, seconds, f"{model.score(ar1()):.2f} dB")


def _ecg(signal: np.ndarray, overlap: int) -> Timing:
    train, test = np.split(signal, 2)
    learner = partial(sd.OverlappingDictionaryLearning, 32, overlap=overlap, n_nonzero_coefs=2)
    seconds, models = best_of(1, lambda: [learner(random_state=s).fit(train) for s in range(3)])
    scores = ", ".join(f"{model.score(test):.2f}" for model in models)
    return Timing(f"overlap={overlap}, three seeds", seconds, f"{scores} dB")
