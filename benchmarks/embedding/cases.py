"""The graph and the whole fit against their peers, and against themselves as the rows grow."""

import numpy as np
import scipy.linalg

import sparsedist as sd
from benchmarks.embedding import sentences
from benchmarks.embedding.data import noise, patches
from benchmarks.embedding.peer_sklearn import weights_seconds
from benchmarks.embedding.quality import Judge, K
from benchmarks.harness import Timing, best_of, show

_COMPONENTS = 4


def _ours(X: np.ndarray, judge: Judge, method: str, repeats: int) -> tuple[Timing, np.ndarray]:
    sd.neighbor_graph(X[:9000], K, method=method)
    seconds, (lists, _) = best_of(repeats, lambda: sd.neighbor_graph(X, K, method=method))
    return Timing(f"sparsedist, {method}", seconds, f"recall {judge.recall(lists):.4f}"), lists


def _against_peers(title: str, X: np.ndarray) -> None:
    from benchmarks.embedding import peer_faiss, peer_pynndescent

    judge, repeats = Judge(X, 1500), 3
    ours, lists = _ours(X, judge, "approximate", repeats)
    peers = [peer_faiss.inverted(X, judge), peer_pynndescent.descent(X, judge)]
    show(f"Graph: {title}, {len(X):,} × {X.shape[1]}", [ours, *peers])

    model = sd.NPE(_COMPONENTS, n_neighbors=K, neighbors="approximate", random_state=0).fit(
        X[:9000]
    )
    seconds, _ = best_of(repeats, lambda: model.fit(X))
    best = min(peers, key=lambda peer: peer.seconds)
    both = best.seconds + weights_seconds(X, lists)
    fits = [
        Timing("sparsedist", seconds, f"recall {model.recall_:.4f}, by its own sample"),
        Timing(f"{best.contender} + scikit-learn's weights", both, best.quality),
    ]
    show(f"Whole fit: {title}, {len(X):,} × {X.shape[1]}", fits)


def approximate() -> None:
    _against_peers("sentence embeddings", sentences.embeddings())
    for n_features in 8, 64:
        _against_peers("patches", patches(100_000, n_features))


def exact() -> None:
    from benchmarks.embedding import peer_faiss

    inputs = {
        "patches": patches(50_000, 64),
        "isotropic noise": noise(30_000, 64),
        "sentence embeddings": sentences.embeddings(),
    }
    for title, X in inputs.items():
        judge = Judge(X)
        timings = [_ours(X, judge, "exact", 1)[0], peer_faiss.flat(X, judge)]
        show(f"Exact graph: {title}, {len(X):,} × {X.shape[1]}", timings)


def few_features() -> None:
    from benchmarks.embedding.peer_trees import trees

    for n_features in 1, 2, 3, 4:
        X = noise(200_000, n_features)
        judge = Judge(X, 500)
        timings = [_ours(X, judge, "exact", 3)[0], *trees(X, judge)]
        show(f"Exact graph: isotropic noise, {len(X):,} × {n_features}", timings)


def scaling() -> None:
    for n_features in 8, 64:
        timings = []
        for n_rows, repeats in (100_000, 3), (1_000_000, 1):
            X = patches(n_rows, n_features)
            timing, _ = _ours(X, Judge(X, 1000), "approximate", repeats)
            timings.append(timing._replace(contender=f"{n_rows:,} rows"))
        show(f"Ten times the rows: {n_features} features", timings)


def shortcuts() -> None:
    """How far each shortcut's directions are above the least objective on the exact graph."""
    X = patches(100_000, 64)
    full = sd.NPE(64, neighbors="exact").fit(X)
    covariance, dual = np.cov(X.T, bias=True), np.linalg.inv(full.components_.astype(float))
    residual = dual * (full.eigenvalues_ * full.transform(X).var(axis=0, dtype=float)) @ dual.T
    timings = []
    for options in {"neighbors": "exact"}, {}, {"n_anchors": 20_000}, {"n_anchors": 5000}:
        model = sd.NPE(16, random_state=0, **options)
        seconds, A = best_of(1, lambda model=model: model.fit(X).components_.astype(float))
        objective = scipy.linalg.eigvalsh(A @ residual @ A.T, A @ covariance @ A.T).sum()
        excess = objective / full.eigenvalues_[:16].sum() - 1
        timings.append(Timing(f"{options or 'default'}", seconds, f"excess {excess:.3%}"))
    show(f"Shortcuts: patches, {len(X):,} × 64, 16 components", timings)
