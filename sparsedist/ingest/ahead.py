"""Open the next few files while one is being read."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from sparsedist.parallel import in_threads

T = TypeVar("T")


def chain_ahead(streams: Iterable[Iterator[T]]) -> Iterator[T]:
    """`chain(*streams)`, with the first items of the next few streams made on other threads."""
    for first, rest in in_threads(lambda stream: (list(islice(stream, 1)), stream), streams):
        while first:
            yield first.pop()
        yield from rest
