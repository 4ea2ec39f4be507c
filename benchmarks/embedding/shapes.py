"""Small fits, scoring, and a sweep over shapes and modes to find where we are weakest."""

import tempfile
from functools import partial

import dask.array as da
import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import LocallyLinearEmbedding

import sparsedist as sd
from benchmarks.embedding.data import noise, patches, sheet
from benchmarks.embedding.quality import K
from benchmarks.harness import Timing, best_of, show


def small() -> None:
    X = patches(1000, 64)
    ours, theirs = sd.NPE(), LocallyLinearEmbedding(n_neighbors=K)
    timings = [
        Timing("NPE", best_of(5, partial(ours.fit, X))[0], f"recall {ours.recall_}"),
        Timing("scikit-learn's LLE", best_of(3, partial(theirs.fit, X))[0], "recall 1"),
    ]
    show("A default fit on 1,000 × 64", timings)


def scoring() -> None:
    """No peer has NPE, but PCA's `transform` is the same product."""
    for n_rows, n_features, n_components in (10**6, 8, 2), (10**6, 64, 16), (10**5, 1024, 64):
        X = noise(n_rows, n_features) + 100
        ours, theirs = sd.NPE(n_components).fit(X[:2000]), PCA(n_components).fit(X[:2000])
        theirs.mean_, theirs.components_ = ours.mean_, ours.components_
        truth, timings = (X[:1000].astype(float) - ours.mean_) @ ours.components_.T, []
        for name, model in {"NPE": ours, "scikit-learn's PCA": theirs}.items():
            seconds, embedded = best_of(5, partial(model.transform, X))
            timings.append(Timing(name, seconds, f"error {abs(embedded[:1000] - truth).max():.0e}"))
        show(f"transform, {n_rows:,} × {n_features} to {n_components}", timings)


def shapes() -> None:
    X, labels = patches(50_000, 64), np.random.default_rng(0).integers(1000, size=50_000)
    fits = {
        "default": (X, {}, None),
        "float64": (X.astype(float), {}, None),
        "exact": (X, {"neighbors": "exact"}, None),
        "cosine": (X + 1, {"metric": "cosine"}, None),
        "5,000 anchors": (X, {"n_anchors": 5000}, None),
        "10 classes": (X, {"supervised": True}, labels % 10),
        "1,000 classes": (X, {"supervised": True}, labels),
        "100 neighbours": (X, {"n_neighbors": 100}, None),
        "64 components": (X, {"n_components": 64}, None),
        "radius": (X, {"radius": 12.0}, None),
        "chunks of 100 rows": (da.from_array(X, chunks=(100, -1)), {}, None),
        "lengths over ten decades": (
            X * np.geomspace(1e-5, 1e5, len(X), dtype="f")[:, None],
            {},
            None,
        ),
        "500,000 × 2": (noise(500_000, 2), {}, None),
        "20,000 × 1,024": (sheet(20_000, 1024, "float32").compute(), {}, None),
    }
    timings = []
    for name, (data, options, y) in fits.items():
        model = sd.NPE(random_state=0, **options)
        seconds, _ = best_of(2, partial(model.fit, data, y))
        timings.append(Timing(name, seconds, f"recall {model.recall_:.3f}"))
    with tempfile.TemporaryDirectory() as folder:
        for name, run in {"save": model.save, "load": sd.load}.items():
            timings.append(Timing(name, best_of(3, partial(run, folder))[0], ""))
    show("NPE on 50,000 × 64 patches, unless told", timings)
