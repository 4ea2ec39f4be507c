"""A whole `fit` against the peers, each run until it reaches the same objective."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.completion import peer_cmfrec, peer_r
from benchmarks.completion.quality import factors_of, objective
from benchmarks.harness import Timing, best_of, every_worker_busy, show, workers
from sparsedist import SoftImpute

_GAP = 1e-4
# A peer that is not there after this long is left at that.
_PATIENCE_SECONDS = 10


def race(title: str, X: Any, alpha: float, rank: int, n_iter: dict[str, int]) -> None:
    """`n_iter` is where each peer's search for the fewest sufficient iterations begins."""
    entries = X.tocoo()
    model = SoftImpute(alpha, max_rank=rank, center=None, random_state=0)
    polished = SoftImpute(**model.get_params() | {"tol": 1e-6}).fit(X)
    best = objective(entries, alpha, *factors_of(polished))

    def gap(factors: tuple[Any, Any]) -> float:
        return objective(entries, alpha, *factors) / best - 1

    def ours(name: str, repeats: int) -> Timing:
        seconds, _ = best_of(repeats, lambda: model.fit(X))
        quality = f"gap {gap(factors_of(model)):.1e}, {model.n_iter_} passes, rank {model.rank_}"
        return Timing(name, seconds, quality)

    timings = [ours("sparsedist, threads", 3)]
    with workers() as client:
        model.fit(X)
        with every_worker_busy(client):
            timings.append(ours("sparsedist, two workers", 2))
    goal = max(_GAP, gap(factors_of(model)))
    peers: dict[str, Callable[[int], tuple[float, Any]]] = {
        "cmfrec": lambda n: best_of(1, partial(peer_cmfrec.factors, entries, alpha, rank, n))
    }
    if peer_r.RSCRIPT:
        peers["R softImpute"] = partial(peer_r.timed_factors, entries, alpha, rank)
    for name, run in peers.items():
        count = n_iter[name]
        while True:
            seconds, factors = run(count)
            reached = gap(factors)
            verdict = f"gap {reached:.1e}" + ("" if reached <= goal else ", not there yet")
            timings.append(Timing(f"{name}, {count} iterations", seconds, verdict))
            if reached <= goal or seconds > _PATIENCE_SECONDS:
                break
            count = count * 6 // 5 + 1
    show(title, timings)
