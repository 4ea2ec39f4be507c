"""Matrix completion against cmfrec and R's softImpute."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from benchmarks.completion import data, headlines
from benchmarks.completion.cluster import workload
from benchmarks.harness import SHARED_DATA
from benchmarks.scaling import MB, beyond_memory, two_against_one

# The cases import their peers themselves, so that the tests can use `data` without those.


def _race(title: str, split: data.Split, alpha: float, rank: int, cmfrec: int, r: int) -> None:
    from benchmarks.completion.to_objective import race

    n_iter = {"cmfrec": cmfrec, "R softImpute": r}
    race(f"{title}, λ = {alpha:g}, cap {rank}", split.centred().train, alpha, rank, n_iter)


def _power_law() -> data.Split:
    return data.power_law((100_000, 20_000), 5_000_000, rank=20, noise=0.7)


def _defaults() -> None:
    from benchmarks.completion.defaults import compare

    compare(
        "FilmTrust", data.filmtrust(SHARED_DATA), [8, 10, 11, 12, 13, 15, 20], [5, 10, 20, 40, 80]
    )
    compare("Jester", data.jester(SHARED_DATA), [300, 350, 400, 450], [15, 30, 60])


def _run(module: str) -> None:
    import_module(f"{__name__}.{module}").run()


CASES: dict[str, Callable[[], None]] = {
    "jester": lambda: _race("Jester", data.jester(SHARED_DATA), 450, 80, cmfrec=34, r=15),
    "power-law": lambda: _race("Power law, 5M entries", _power_law(), 70, 48, cmfrec=13, r=6),
    "binding-cap": lambda: _race("Power law, 5M entries", _power_law(), 15, 20, cmfrec=22, r=10),
    "defaults": _defaults,
    **{name: partial(_run, name) for name in ("scoring", "small", "shapes")},
    "workers": partial(two_against_one, workload(200, alpha=60.0, max_rank=96), 250 * MB),
    "beyond-memory": partial(
        beyond_memory, workload(1000, alpha=20.0, max_rank=6), 750 * MB, (0.5, 4.05)
    ),
    "netflix": headlines.netflix,
    "million": headlines.million,
}
