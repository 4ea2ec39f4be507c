"""Sum the residuals of all points, a few parts at a time, without keeping the graph."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.lists import positions_of
from sparsedist.embedding.parts import Part
from sparsedist.embedding.plan import Plan
from sparsedist.embedding.recall import count_hits
from sparsedist.embedding.tour import next_wave, tour
from sparsedist.embedding.weights import residual_scatter
from sparsedist.engine import FitLoop, Graph, Step, add
from sparsedist.engine.graph import Ref


class Residuals(NamedTuple):
    scatter: Array  # Σ eeᵀ
    n_rebuilt: int  # the points that have a neighbour
    hits: int = 0
    n_parts: int = 0


def sum_residuals(plan: Plan, basis: Array | None, loop: FitLoop) -> Residuals:
    """Parts are added one by one, so the sum does not depend on how many go into a step."""
    n_parts = len(plan.layout.parts)

    def step(so_far: Residuals, _: int) -> Step[Residuals]:
        graph = Graph(plan.layout.workers)
        axes = graph.value(basis)
        toured = tour(graph, plan.layout, next_wave(plan.layout, so_far.n_parts), plan.search)
        sums = graph.run(_part_sums(graph, plan, toured, axes))[0]
        total = add([so_far, *sums])
        return Step(total, {"done": total.n_parts / n_parts}, total.n_parts == n_parts)

    return loop.iterate("neighbours", lambda: Residuals(np.zeros(()), 0), step, n_parts).state


def _part_sums(graph: Graph, plan: Plan, toured: dict[int, Ref], basis: Ref) -> list[Ref]:
    """Each neighbour from another part is fetched once, however many lists it is in."""
    parts, spans = plan.layout.parts, list(pairwise(plan.layout.bounds.tolist()))
    sums = []
    for home, lists in toured.items():
        foreign = graph.call(_foreign_positions, lists, *spans[home])
        others = (other for other in range(len(parts)) if other != home)
        fetched = [graph.call(_rows_at, parts[i], foreign, *spans[i]) for i in others]
        hits = graph.call(count_hits, parts[home], lists, plan.audit) if plan.audit else 0
        sums.append(graph.call(_sum_part, parts[home], lists, foreign, fetched, basis, hits))
    return sums


def _foreign_positions(lists: Csr, start: int, stop: int) -> Array:
    positions = positions_of(lists.indices)
    positions = np.sort(positions[(positions < start) | (positions >= stop)])
    return positions[np.diff(positions, prepend=-1) > 0]


def _rows_at(part: Part, positions: Array, start: int, stop: int) -> Array:
    first, last = np.searchsorted(positions, (start, stop))
    return part.points.X.take(positions[first:last] - start, axis=0)


def _sum_part(
    part: Part, lists: Csr, foreign: Array, fetched: list[Array], basis: Array | None, hits: int
) -> Residuals:
    X, keys, _ = part.points
    positions = positions_of(lists.indices)
    neighbors = positions - positions_of(keys[0])
    outside = np.flatnonzero((neighbors < 0) | (neighbors >= len(X)))
    neighbors[outside] = len(X) + np.searchsorted(foreign, positions[outside])
    scatter = residual_scatter(np.concatenate([X, *fetched]), neighbors, lists.indptr, basis)
    return Residuals(scatter, int(np.count_nonzero(np.diff(lists.indptr))), hits, 1)
