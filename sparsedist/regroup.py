"""Cut an array into row ranges of our choosing, whatever chunks it came in."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask.array as da
from dask._task_spec import convert_legacy_graph
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from sparsedist.arrays import Csr, Matrix, slice_rows, stack_rows


class StoredRanges(NamedTuple):
    """What a graph layer offers as `ranges` if its rows never end where the stored chunks do.

    Decoding a chunk for both of the ranges that it feeds costs less than sending it from one
    worker to another and joining the pieces, unless the ranges are much the smaller.
    """

    read: Callable[[int, int], Any]  # a task that reads rows start:stop by itself
    n_chunks: float


def regroup(array: Matrix, bounds: Sequence[int]) -> tuple[dict[Any, Any], list[Any]]:
    """The tasks that make `array`, and a task argument for each range `bounds[i]:bounds[i + 1]`.

    A Dask array must be chunked by rows only. Sparse ranges arrive as `Csr`. Unlike `rechunk`,
    this handles sparse chunks, and adds no tasks of its own.
    """
    if not isinstance(array, da.Array):
        return {}, [
            DataNode(None, None if array is None else slice_rows(array, start, stop))
            for start, stop in pairwise(bounds)
        ]
    stored = getattr(array.dask.layers.get(array.name), "ranges", None)
    if stored is not None and len(bounds) - 2 <= 1.5 * stored.n_chunks:
        return dict(array.dask), [
            Task(None, Csr.of, stored.read(start, stop)) for start, stop in pairwise(bounds)
        ]
    keys = list(flatten(array.__dask_keys__()))
    tasks = convert_legacy_graph(dict(array.__dask_optimize__(array.__dask_graph__(), keys)))
    edges = [0, *accumulate(array.chunks[0])]
    ranges = []
    for start, stop in pairwise(bounds):
        chunks = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
        cuts = tuple((max(start - edges[i], 0), min(stop, edges[i + 1]) - edges[i]) for i in chunks)
        parts = (
            _inlined(tasks, keys[i])
            if start <= edges[i] and edges[i + 1] <= stop
            else TaskRef(keys[i])
            for i in chunks
        )
        ranges.append(Task(None, _join, cuts, *parts))
    return tasks, ranges


def _inlined(tasks: dict[Any, Any], key: Any) -> Any:
    """A plain read as part of the task that needs it: on its own, it may land on another worker."""
    task = tasks.get(key)
    reads = isinstance(task, Task) and task.dependencies
    if reads and all(isinstance(tasks.get(needed), DataNode) for needed in reads):
        return task
    return TaskRef(key)


def _join(cuts: Sequence[tuple[int, int]], *chunks: Matrix) -> Matrix:
    return stack_rows([slice_rows(chunk, *cut) for chunk, cut in zip(chunks, cuts, strict=True)])
