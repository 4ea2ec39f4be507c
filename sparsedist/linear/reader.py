"""Bring each task of a graph its rows, moving and holding as few others as possible."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from dask.task_spec import Task, TaskRef

from sparsedist.arrays import read_only
from sparsedist.engine import Block, Graph, Rows
from sparsedist.engine.graph import Ref
from sparsedist.linear.hands import Cut, copy_out

# A block, or a function that reads it.
Source: TypeAlias = Block | Callable[[], Block]


class Reader:
    """Both methods return an argument for `graph.call` with the blocks, and a cut of each."""

    def __init__(self, rows: Rows, graph: Graph) -> None:
        self._rows, self._graph = rows, graph
        self._blocks: dict[int, Ref] = {}

    def in_turn(self, cuts: dict[int, Cut]) -> tuple[list[Ref], tuple[Cut, ...]]:
        """For a task that is done with one block before it needs the next: see `opened`."""
        blocks = [self._rows.block(self._graph, index, nest=True) for index in cuts]
        return blocks if self._rows.cached else list(map(deferred, blocks)), tuple(cuts.values())

    def together(self, cuts: dict[int, Cut]) -> tuple[list[Ref], tuple[Cut, ...]]:
        """For a task that needs all its rows at once."""
        # Threads share blocks for nothing. Otherwise it pays to move or keep only the rows needed.
        shared = self._rows.cached and self._rows.workers.client is None
        blocks, remaining = [], []
        for index, cut in cuts.items():
            if index not in self._blocks:
                self._blocks[index] = self._rows.block(self._graph, index)
            block, size = self._blocks[index], cut.stop - cut.start
            if not shared and size < self._rows.bounds[index + 1] - self._rows.bounds[index]:
                block = self._graph.call(_cut_out, block, cut)
                cut = Cut(0, size)
            blocks.append(block)
            remaining.append(cut)
        return blocks, tuple(remaining)


def opened(sources: Sequence[Source]) -> Iterator[Block]:
    return (read_only(source()) if callable(source) else source for source in sources)


def _cut_out(block: Block, cut: Cut) -> Block:
    return copy_out(block, cut.rows(block.X.shape[0]))


def deferred(call: Ref) -> Ref:
    """A `nested` call as a function, which the task that takes it calls when it chooses."""
    keys = list(call.dependencies)
    return Task(None, partial(_bound, call, keys), *map(TaskRef, keys))


def _bound(call: Ref, keys: list[Any], *values: Any) -> Callable[[], Any]:
    return partial(call, dict(zip(keys, values, strict=True)))
