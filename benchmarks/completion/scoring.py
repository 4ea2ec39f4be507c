"""Each way of scoring against its best peer, which starts from row factors that it already has."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.completion import peer_cmfrec
from benchmarks.completion.data import power_law
from benchmarks.harness import CORES, Timing, best_of, show
from sparsedist import SoftImpute

_N, _ALPHA, _RANK = 10, 15.0, 32
_ROWS_AT_ONCE = 256


def run() -> None:
    X = power_law((30_000, 20_000), 2_000_000, 20, 0.7).train
    model = SoftImpute(_ALPHA, max_rank=_RANK, center=None, tol=1e-5, random_state=0).fit(X)
    peer = peer_cmfrec.holding(model, X)
    _recommend(model, X)
    _predict(model, peer)
    _transform(model, peer, X[:5000])


def _recommend(model: Any, X: Any) -> None:
    seconds, (items, _) = best_of(3, lambda: model.recommend(X, _N))
    with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
        work, starts = partial(_top_with_numpy, model, X), range(0, X.shape[0], _ROWS_AT_ONCE)
        peer_seconds, parts = best_of(1, lambda: list(pool.map(work, starts)))
    same = np.mean((items[:, :, None] == np.concatenate(parts)[:, None, :]).any(axis=2))
    timings = [
        Timing("sparsedist, with folding in", seconds, f"{same:.2%} of the items are the same"),
        Timing("NumPy: GEMM and argpartition, on threads", peer_seconds, "the reference"),
    ]
    show(f"recommend: the top {_N} unseen for {X.shape}, rank {_RANK}", timings)


def _top_with_numpy(model: Any, X: Any, start: int) -> Any:
    rows = slice(start, start + _ROWS_AT_ONCE)
    costs = model.row_factors_[rows] * -model.singular_values_ @ model.components_
    costs[X[rows].tocoo().coords] = np.inf
    return np.argpartition(costs, _N, axis=1)[:, :_N].copy()


def _predict(model: Any, peer: Any) -> None:
    rng = np.random.default_rng(0)
    pairs = [rng.integers(len(side), size=5_000_000, dtype=np.int32) for side in (peer.A_, peer.B_)]
    _compare("predict_entries: 5M random pairs", model.predict_entries, peer.predict, *pairs)


def _transform(model: Any, peer: Any, X: Any) -> None:
    def with_cmfrec(X: Any) -> Any:
        entries = X.tocoo()
        filled = peer.factors_multiple(entries) @ peer.B_.T
        filled[entries.coords] = entries.data
        return filled

    _compare(f"transform: {X.shape}, both folding in", model.transform, with_cmfrec, X)


def _compare(title: str, ours: Any, theirs: Any, *args: Any) -> None:
    seconds, found = best_of(3, lambda: ours(*args))
    peer_seconds, expected = best_of(3, lambda: theirs(*args))
    quality = f"differs by {np.sqrt(np.mean((found - expected) ** 2)):.0e}"
    show(title, [Timing("sparsedist", seconds, quality), Timing("cmfrec", peer_seconds, "")])
