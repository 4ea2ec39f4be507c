"""Every peer is timed on one thread and on two, and keeps the better time."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn import mixture
from threadpoolctl import threadpool_limits

import sparsedist as sd
from benchmarks.harness import CORES, Timing, best_of, show
from benchmarks.mixture import peers
from sparsedist.demo.mixture import photograph_patches

ITERATIONS = 2


def patches(n_rows: int, dtype: str, size: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Training patches and 20,000 others, in grey levels with a little sensor noise.

    In [0, 1], or without the noise, oneDAL stops with a covariance error in float32.
    """
    rng, clean = np.random.default_rng(0), photograph_patches(size)
    X = 256 * clean[rng.choice(len(clean), n_rows + 20_000, replace=False)].astype(dtype)
    X += 2 * rng.standard_normal(X.shape, X.dtype)
    return X[:n_rows], X[-20_000:]


def iteration(form: str, n_components: int, dtype: str, n_rows: int, patch: int = 8) -> None:
    X, held_out = patches(n_rows, dtype, patch)
    options = {
        "covariance_type": form,
        "reg_covar": peers.REG_COVAR,
        "tol": 0.05,
        "random_state": 0,
    }
    start = sd.GaussianMixture(n_components, **options).fit(X[:50_000].astype(np.float64))
    _compare_iterations(f"patches, {form}", X, held_out, start)


def overlap(n_rows: int = 40_000) -> None:
    """Every component is responsible for every row, so nothing can be skipped."""
    X = np.random.default_rng(0).normal(size=(n_rows, 64)).astype(np.float32)
    for form, n_components in (("full", 32), ("diag", 256)):
        options = {"covariance_type": form, "init_params": "random", "max_iter": 0}
        start = sd.GaussianMixture(n_components, random_state=0, **options).fit(X)
        _compare_iterations(f"fully overlapping components, {form}", X, X[:20_000], start)


def default_fit(n_rows: int = 60_000, n_components: int = 16, seeds: int = 3) -> None:
    X, held_out = patches(n_rows, "float64")
    rough = sd.GaussianMixture(n_components, tol=1, random_state=0).fit(X)

    def iteration_seconds(threads: int) -> float:
        with threadpool_limits(threads):
            return best_of(1, lambda: peers.scikit_learn(X, rough, 1))[0]

    threads = min(range(1, CORES + 1), key=iteration_seconds)
    for seed in range(seeds):
        timings = []
        for name, estimator in _ESTIMATORS.items():
            with threadpool_limits(threads, "blas"), warnings.catch_warnings(action="ignore"):
                fit = partial(estimator(n_components, random_state=seed).fit, X)
                seconds, model = best_of(1, fit)
            quality = f"held-out {model.score(held_out):.3f} after {model.n_iter_} iterations"
            timings.append(Timing(name, seconds, quality))
        show(f"A default fit, seed {seed}: patches {X.shape}, k={n_components}, float64", timings)


def scoring(n_rows: int = 200_000) -> None:
    X, _ = patches(n_rows, "float32")
    ours = sd.GaussianMixture(32, tol=0.1, random_state=0).fit(X[:50_000])
    theirs = mixture.GaussianMixture(32)
    vars(theirs).update({name: value for name, value in vars(ours).items() if name[-1] == "_"})
    timings = []
    for name, model in (("sparsedist", ours), ("scikit-learn", theirs)):
        seconds, scores = _at_its_best(lambda _, model=model: model.score_samples(X))
        timings.append(Timing(name, seconds, f"mean score {scores.mean():.3f}"))
    show(f"score_samples: patches {X.shape}, full, k=32, float32", timings)


def small_fit() -> None:
    X, held_out = patches(1000, "float64", size=2)
    timings = []
    for name, estimator in _ESTIMATORS.items():
        seconds, model = best_of(10, partial(estimator(3, random_state=0).fit, X))
        timings.append(Timing(name, seconds, f"held-out {model.score(held_out):.3f}"))
    show(f"A default fit: patches {X.shape}, k=3", timings)


_ESTIMATORS = {"sparsedist": sd.GaussianMixture, "scikit-learn": mixture.GaussianMixture}


def _compare_iterations(title: str, X: np.ndarray, held_out: np.ndarray, start: Any) -> None:
    runs = {
        "sparsedist": best_of(3, lambda: peers.sparsedist(X, start, ITERATIONS)),
        "scikit-learn": _at_its_best(lambda _: peers.scikit_learn(X, start, ITERATIONS)),
    }
    if start.covariance_type == "full" and find_spec("daal4py"):
        try:
            runs["oneDAL"] = _at_its_best(partial(peers.onedal, X, start, ITERATIONS))
        except RuntimeError as error:
            print(f"\noneDAL fails on the next case: {str(error).splitlines()[0]}")
    timings = [
        Timing(name, seconds / fitted.n_iter, _quality(fitted, start.covariance_type, held_out))
        for name, (seconds, fitted) in runs.items()
    ]
    show(f"An iteration: {title} {X.shape}, k={start.n_components}, {X.dtype}", timings)


def _at_its_best(run: Callable[[int], Any]) -> tuple[float, Any]:
    results = []
    for threads in range(1, CORES + 1):
        with threadpool_limits(threads):
            results.append(best_of(1, partial(run, threads)))
    return min(results, key=lambda result: result[0])


def _quality(fitted: peers.Fitted, form: str, held_out: np.ndarray) -> str:
    """The held-out log-likelihood, by scikit-learn's code in float64 for every contender."""
    judge = mixture.GaussianMixture(len(fitted.weights), covariance_type=form)
    judge.weights_, judge.means_, covariances = (np.asarray(x, np.float64) for x in fitted[:3])
    if form == "full":
        if np.linalg.eigvalsh(covariances).min() <= 0:
            return "a covariance is singular"
        judge.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(covariances)).mT
    else:
        judge.precisions_cholesky_ = covariances**-0.5
    with warnings.catch_warnings(action="ignore"):
        return f"log-likelihood {judge.score(held_out.astype(np.float64)):.3f}"
