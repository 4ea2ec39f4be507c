"""A sweep over shapes, forms and chunkings, to find where we are weakest."""

import tempfile
import warnings
from functools import partial

import dask.array as da
import numpy as np
from sklearn import mixture

import sparsedist as sd
from benchmarks.harness import best_of
from benchmarks.mixture.planted import planted

# Rows, features, components and form. Each is about a second of scikit-learn's time.
SHAPES = [
    (1_000_000, 2, 2, "full"),
    (20_000, 2, 256, "full"),
    (200_000, 7, 10, "full"),
    (100_000, 50, 1, "full"),
    (50_000, 50, 16, "tied"),
    (10_000, 256, 8, "full"),
    (10_000, 256, 32, "tied"),
    (6_000, 1024, 2, "full"),
    (1_000_000, 2, 4, "diag"),
    (20_000, 1024, 2, "diag"),
    (10_000, 1024, 128, "diag"),
    (10_000, 1024, 128, "spherical"),
    (10_000, 16, 1000, "spherical"),
]
_ITERATIONS = 3


def shapes() -> None:
    print(f"\nA default start and {_ITERATIONS} iterations, then scoring; float32\n")
    print("| Shape | Fit, s | scikit-learn | Score, s | scikit-learn | Held-out, ours / theirs |")
    print("|---|---|---|---|---|---|")
    for n_rows, n_features, n_components, form in SHAPES:
        X, held_out = (planted(n, n_features, n_components, n) for n in (n_rows, 2000))
        options = {"covariance_type": form, "max_iter": _ITERATIONS, "tol": 0, "random_state": 0}
        fits, scores, qualities = [], [], []
        for estimator, repeats in ((sd.GaussianMixture, 2), (mixture.GaussianMixture, 1)):
            with warnings.catch_warnings(action="ignore"):
                fit = partial(estimator(n_components, **options).fit, X)
                seconds, model = best_of(repeats, fit)
            fits.append(seconds)
            scores.append(best_of(repeats, partial(model.score_samples, X))[0])
            qualities.append(f"{model.score(held_out):.2f}")
        print(
            f"| {n_rows:,} × {n_features}, k={n_components}, {form} "
            f"| {fits[0]:.3f} | {fits[1] / fits[0]:.1f}x "
            f"| {scores[0]:.3f} | {scores[1] / scores[0]:.1f}x | {' / '.join(qualities)} |",
            flush=True,
        )


def inputs(n_rows: int = 500_000) -> None:
    """The same fit from other forms of input, and what saving and loading it costs."""
    X = planted(n_rows, 32, 16)
    gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.02, np.nan, X)
    forms = {
        "NumPy": X,
        "Dask, one chunk": da.from_array(X, chunks=-1),
        "Dask, chunks of 250 rows": da.from_array(X, chunks=(250, -1)),
        "NumPy, 2% missing": gaps,
    }
    print(f"\n{X.shape}, k=16, full\n\n| Input | Fit, s | predict, s |\n|---|---|---|")
    for name, data in forms.items():
        fit, model = best_of(2, partial(sd.GaussianMixture(16, random_state=0).fit, data))
        predict, _ = best_of(2, lambda model=model, data=data: np.asarray(model.predict(data)))
        print(f"| {name} | {fit:.3f} | {predict:.3f} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        save, load = (best_of(3, partial(run, folder))[0] for run in (model.save, sd.load))
    print(f"\nsave {1000 * save:.0f} ms, load {1000 * load:.0f} ms")
