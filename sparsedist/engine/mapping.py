"""Apply a model to every row: lazily to Dask input, and at once to input in memory."""

import uuid
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from sparsedist.arrays import Csr, Matrix, read_only, slice_rows, stack_rows
from sparsedist.engine.blocks import Accepts, Block, make_block
from sparsedist.engine.graph import Graph
from sparsedist.engine.inputs import is_lazy
from sparsedist.engine.plan import plan_blocks
from sparsedist.engine.threads import run_task
from sparsedist.engine.workers import Workers


def map_rows(
    function: Callable[[Block, Any], Matrix],
    X: Matrix,
    model: Any,
    accepts: Accepts,
    *,
    seconds_per_entry: float,
    dtype: Any,
    width: int | None = None,
    sparse: bool = False,
) -> Matrix:
    """Stack `function(block, model)` over the blocks of X, the result of `as_matrix`.

    The function returns a row for each row: 1-D, or `width` across, or a `Csr` if `sparse`.
    A lazy result keeps the row chunks of X.
    """
    if not is_lazy(X):
        graph = Graph(Workers(local=True))
        bounds = plan_blocks(X, accepts, seconds_per_entry).bounds
        shared = graph.value(model)
        parts = [
            graph.call(_apply, function, slice_rows(X, start, stop), start, accepts, shared)
            for start, stop in pairwise(bounds)
        ]
        return stack_rows(graph.run(fetch=parts)[0])

    name = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
    across = () if width is None else (width,)
    empty = (
        scipy.sparse.csr_array((0, width), dtype=dtype) if sparse else np.empty((0, *across), dtype)
    )
    tasks: dict[Any, Any] = {f"model-{name}": DataNode(f"model-{name}", model)}
    chunks = zip(flatten(X.__dask_keys__()), pairwise([0, *accumulate(X.chunks[0])]), strict=True)
    for index, (source, (start, stop)) in enumerate(chunks):
        key = (name, index, *(0 for _ in across))
        args = function, TaskRef(source), start, accepts, TaskRef(f"model-{name}")
        tasks[key] = Task(key, run_task, _apply, *args) if stop > start else DataNode(key, empty)
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[X])
    return da.Array(graph, name, (X.chunks[0], *((n,) for n in across)), meta=empty)


def _apply(
    function: Callable[[Block, Any], Matrix], X: Matrix, start: int, accepts: Accepts, model: Any
) -> Matrix:
    result = function(read_only(make_block(X, None, None, start, accepts)), model)
    return result.to_scipy() if isinstance(result, Csr) else result
