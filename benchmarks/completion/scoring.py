"""`recommend` against the usual NumPy way, which starts from row factors that it already has."""

from typing import Any

import numpy as np

from benchmarks.completion.data import power_law
from benchmarks.harness import Timing, best_of, show
from sparsedist import SoftImpute

_N = 10


def run() -> None:
    X = power_law((30_000, 20_000), 2_000_000, 20, 0.7).train
    model = SoftImpute(15.0, max_rank=32, center=None, tol=1e-5, random_state=0).fit(X)
    seconds, (items, _) = best_of(3, lambda: model.recommend(X, _N))
    peer_seconds, expected = best_of(1, lambda: _with_numpy(model, X))
    same = np.mean((items[:, :, None] == expected[:, None, :]).any(axis=2))
    timings = [
        Timing("sparsedist, with folding in", seconds, f"{same:.2%} of the items are the same"),
        Timing("NumPy: GEMM and argpartition", peer_seconds, "the reference"),
    ]
    show(f"The top {_N} unseen of 20,000 items for 30,000 users, at rank 32", timings)


def _with_numpy(model: Any, X: Any) -> Any:
    left, parts = model.row_factors_ * -model.singular_values_, []
    for start in range(0, len(left), 256):
        costs = left[start : start + 256] @ model.components_
        costs[X[start : start + 256].tocoo().coords] = np.inf
        parts.append(np.argpartition(costs, _N, axis=1)[:, :_N].copy())
    return np.concatenate(parts)
