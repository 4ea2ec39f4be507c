"""Work ahead on a stream that is too long to hold."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from dask.system import CPU_COUNT

T = TypeVar("T")
R = TypeVar("R")

# One thread reads and writes for all the others, and cannot keep more than these busy.
_THREADS = min(CPU_COUNT, 16)


def in_threads(
    function: Callable[[T], R], items: Iterable[T], threads: int = _THREADS
) -> Iterator[R]:
    """`map(function, items)`, in order, with only a few items under way at a time."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            # The context holds the run's Dask client and its storage options.
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
