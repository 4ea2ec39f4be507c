"""Read on while what was read before is being used."""

from collections.abc import Iterable, Iterator
from itertools import islice, repeat, takewhile
from typing import TypeVar

from sparsedist.parallel import in_threads

T = TypeVar("T")


def ahead(stream: Iterator[T]) -> Iterator[T]:
    """The stream, run a few items ahead on a thread of its own."""
    for items in takewhile(len, in_threads(_next, repeat(stream), threads=1)):
        yield items.pop()


def chain_ahead(files: Iterable[Iterator[T]]) -> Iterator[T]:
    """`ahead(chain(*files))`, which also opens the next few files side by side."""

    def chained() -> Iterator[T]:
        for first, rest in in_threads(lambda stream: (_next(stream), stream), files):
            while first:
                yield first.pop()
            yield from rest

    return ahead(chained())


def _next(stream: Iterator[T]) -> list[T]:
    return list(islice(stream, 1))
