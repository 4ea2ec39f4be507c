"""The neighbour graph of all rows, in the rows' own order."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
from dask.task_spec import Task

from sparsedist.arrays import Array, Csr, Matrix, stack_rows
from sparsedist.embedding.lists import ids_of
from sparsedist.embedding.parts import Part, PartGraph
from sparsedist.embedding.plan import (
    SECONDS_PER_ENTRY,
    Method,
    NeighborCount,
    Plan,
    check_memory,
    check_wanted,
    plan_search,
)
from sparsedist.embedding.points import Metric, Source, Space
from sparsedist.embedding.recall import count_hits
from sparsedist.embedding.tour import next_wave, tour
from sparsedist.embedding.tree import search_tree, suits_a_tree
from sparsedist.engine import Accepts, Graph, Held, Workers, as_matrix, is_lazy, open_rows
from sparsedist.errors import InputError
from sparsedist.parameters import Count, Fraction, Positive, Seed, check_parameters, draw_seed


@dataclass(frozen=True)
class NeighborGraph:
    """A finished graph, held by the workers as one `Csr` for each block of rows."""

    recall: float  # measured on a sample; 1 for an exact search
    n_neighbors: int | None
    dtype: np.dtype[Any]
    bounds: Sequence[int]
    blocks: Sequence[Held]
    workers: Workers
    lazy: bool

    def tables(self) -> tuple[Matrix, Matrix]:
        """The (n, k) indices and distances, nearest first."""
        k = self.n_neighbors
        if k is None:
            raise InputError("balls differ in size, so their graph exists only as a sparse matrix")
        return (
            self._assemble(_indices, k, np.empty((0, k), np.int64)),
            self._assemble(_distances, k, np.empty((0, k), self.dtype)),
        )

    def matrix(self) -> Matrix:
        """The (n, n) CSR matrix of distances. Rows list the nearest first; a twin is a stored 0."""
        n_rows = self.bounds[-1]
        empty = scipy.sparse.csr_array((0, n_rows), dtype=self.dtype)
        return self._assemble(Csr.to_scipy, n_rows, empty)

    def _assemble(self, convert: Callable[[Csr], Matrix], width: int, empty: Matrix) -> Matrix:
        if not self.lazy:
            return stack_rows([convert(block) for block in self.workers.fetch(self.blocks)])
        name = f"neighbors-{uuid.uuid4().hex}"
        tasks = {(name, i, 0): Task((name, i, 0), convert, b) for i, b in enumerate(self.blocks)}
        return da.Array(tasks, name, (tuple(np.diff(self.bounds).tolist()), (width,)), meta=empty)


def neighbor_graph(
    X: Any, n_neighbors: int | None = None, *, method: Method = "auto", **options: Any
) -> Any:
    """Each row's nearest other rows, as `(indices, distances)`, both (n, k) and nearest first.

    With `radius` in place of `n_neighbors`, the result is an (n, n) CSR matrix of distances. For
    Dask input the search runs now, and the results are Dask arrays that stay with the workers.
    `find_neighbors` lists the options, and also tells the measured recall.
    """
    found = find_neighbors(X, n_neighbors, method=method, **options)
    return found.matrix() if n_neighbors is None else found.tables()


def find_neighbors(
    X: Any,
    n_neighbors: NeighborCount | None = None,
    *,
    radius: Positive | None = None,
    method: Method = "auto",
    metric: Metric = "euclidean",
    target_recall: Fraction = 0.98,
    block_rows: Count | None = None,
    random_state: Seed = 0,
) -> NeighborGraph:
    """Find for each row the `n_neighbors` nearest other rows, or all within `radius`.

    An approximate search is calibrated on a sample to find a share `target_recall` of the true
    neighbours. "auto" is exact up to 20,000 rows or 4 features. Cosine distance is 1 − cos.
    """
    check_parameters(find_neighbors, locals())
    if (n_neighbors is None) == (radius is None):
        raise InputError("give either n_neighbors or radius")
    X = as_matrix(X)
    if n_neighbors is not None and n_neighbors >= X.shape[0]:
        raise InputError(f"n_neighbors={n_neighbors} needs more rows than the {X.shape[0]} of X")
    check_memory(X)
    rng = np.random.default_rng(draw_seed(random_state))
    with open_rows(
        X, Accepts(), seconds_per_entry=SECONDS_PER_ENTRY, block_rows=block_rows
    ) as rows:
        source = Source.of(rows, metric)
        wanted = check_wanted(source, n_neighbors, radius, rng)
        if wanted.k is not None and suits_a_tree(rows, wanted.k, block_rows):
            recall, held = 1.0, [search_tree(source, wanted.k)]
            bounds: Sequence[int] = (0, rows.n_rows)
        else:
            plan = plan_search(source, wanted, method, target_recall, block_rows, rng)
            (recall, held), bounds = _search_parts(source, plan), rows.bounds
    return NeighborGraph(recall, n_neighbors, rows.dtype, bounds, held, rows.workers, is_lazy(X))


def _search_parts(source: Source, plan: Plan) -> tuple[float, list[Held]]:
    """The measured recall, and each block's lists."""
    hits, by_id = _tour_all(plan, source.space)
    graph = Graph(source.rows.workers)
    blocks = [
        graph.call(_interleave, [graph.call(_between, each, start, stop) for each in by_id])
        for start, stop in pairwise(source.rows.bounds)
    ]
    return plan.recall(hits), graph.run(keep=blocks)[1]


def _tour_all(plan: Plan, space: Space) -> tuple[int, list[Held]]:
    """The audit's hits, and each part's lists by id."""
    layout, hits = plan.layout, 0
    by_id: list[Held] = []
    while homes := next_wave(layout, len(by_id)):
        toured, graph = tour(layout, homes, plan.search), PartGraph(layout)
        counts, held = graph.run(
            [graph.at(i, count_hits, toured[i], plan.audit) for i in homes if plan.audit],
            [graph.at(i, _by_id, toured[i], space, int(layout.bounds[-1])) for i in homes],
        )
        hits, by_id = hits + sum(counts), by_id + held
    return hits, by_id


def _by_id(part: Part, lists: Csr, space: Space, n_rows: int) -> tuple[Array, Csr]:
    """The ascending ids of the part's points, and their lists in the user's terms."""
    ids = ids_of(part.points.keys)
    order = np.argsort(ids)
    lists = Csr(space.distances(lists.data), ids_of(lists.indices), lists.indptr, n_rows)
    return ids[order], Csr.of(lists.to_scipy()[order])


def _between(by_id: tuple[Array, Csr], start: int, stop: int) -> tuple[Array, Csr]:
    ids, lists = by_id
    first, last = np.searchsorted(ids, (start, stop))
    return ids[first:last], lists.rows(first, last)


def _interleave(pieces: list[tuple[Array, Csr]]) -> Csr:
    ids, lists = zip(*pieces, strict=True)
    return Csr.of(stack_rows(lists).to_scipy()[np.argsort(np.concatenate(ids), kind="stable")])


def _indices(lists: Csr) -> Array:
    return lists.indices.astype(np.int64, copy=False).reshape(lists.shape[0], -1)


def _distances(lists: Csr) -> Array:
    return lists.data.reshape(lists.shape[0], -1)
