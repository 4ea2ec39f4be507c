"""Time contenders side by side in one run, and print each beside its quality."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from distributed import Client, get_task_stream

from sparsedist.engine.cluster import local_cluster

T = TypeVar("T")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
CORES = 2


class Timing(NamedTuple):
    contender: str
    seconds: float
    quality: str


def best_of(repeats: int, run: Callable[[], T]) -> tuple[float, T]:
    """The least of `repeats` wall times, and the last result."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - began)
    return min(times), result


def show(title: str, timings: list[Timing]) -> None:
    """Print a Markdown table, with each time as a multiple of the first."""
    print(f"\n{title}\n\n| Contender | Seconds | Ratio | Quality |\n|---|---|---|---|")
    for contender, seconds, quality in timings:
        ratio = seconds / timings[0].seconds
        print(f"| {contender} | {seconds:.4g} | {ratio:.2f} | {quality} |", flush=True)


@contextmanager
def workers(count: int = CORES, **options: Any) -> Iterator[Client]:
    """A default client on single-threaded worker processes, one for each core unless told."""
    with (
        local_cluster(n_workers=count, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def every_worker_busy(client: Client) -> Iterator[None]:
    """Void a cluster figure unless each worker did a quarter of an even share of the work."""
    busy = dict.fromkeys(client.nthreads(), 0.0)
    with get_task_stream(client) as stream:
        yield
    for task in stream.data:
        spans = [each for each in task["startstops"] if each["action"] == "compute"]
        busy[task["worker"]] += sum(each["stop"] - each["start"] for each in spans)
    if min(busy.values()) <= sum(busy.values()) / len(busy) / 4:
        raise RuntimeError(f"the workers did not share the work: {busy}")
