"""Sum the residuals of all points, a few parts at a time, without keeping the graph."""

from operator import getitem
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.lists import positions_of
from sparsedist.embedding.parts import GUEST_BYTES, Part, PartGraph, batches
from sparsedist.embedding.plan import Plan
from sparsedist.embedding.recall import Audit, count_hits
from sparsedist.embedding.tour import next_wave, tour
from sparsedist.embedding.weights import residual_scatter
from sparsedist.engine import FitLoop, Held, Step, add, nested


class Residuals(NamedTuple):
    scatter: Array  # Σ eeᵀ
    n_rebuilt: int  # the points that have a neighbour
    hits: int = 0
    n_parts: int = 0


class _Stretch(NamedTuple):
    """Some rows of a part, and the ascending positions of their neighbours in other parts."""

    start: int
    stop: int
    foreign: Array


def sum_residuals(plan: Plan, basis: Array | None, loop: FitLoop) -> Residuals:
    """Parts are added one by one, so the sum does not depend on how many go into a step."""
    n_parts = len(plan.layout.parts)

    def step(so_far: Residuals, _: int) -> Step[Residuals]:
        toured = tour(plan.layout, next_wave(plan.layout, so_far.n_parts), plan.search)
        total = _add_parts(so_far, plan, toured, basis)
        return Step(total, {"done": total.n_parts / n_parts}, total.n_parts == n_parts)

    return loop.iterate("neighbours", lambda: Residuals(np.zeros(()), 0), step, n_parts).state


def _add_parts(
    so_far: Residuals, plan: Plan, toured: dict[int, Held], basis: Array | None
) -> Residuals:
    """Each neighbour from another part is fetched once for a stretch, however often it is used."""
    layout, graph = plan.layout, PartGraph(plan.layout)
    most = max(1, int(GUEST_BYTES // layout.row_bytes))
    divided = [graph.call(_divide, each, i, layout.bounds, most) for i, each in toured.items()]
    counts, held = graph.run([graph.call(_count, each, layout.bounds) for each in divided], divided)
    work = [
        (home, nested(getitem, stretches, at), count, None if at else plan.audit)
        for home, stretches, table in zip(toured, held, counts, strict=True)
        for at, count in enumerate(table)
    ]
    width = len(plan.layout.atlas.districts.centres.T) if basis is None else basis.shape[1]
    sizes = [count.sum() * layout.row_bytes + 8 * width**2 for _, _, count, _ in work]
    for batch in batches(work, sizes, layout.room):
        graph, sums = PartGraph(layout), []
        axes = graph.value(basis)
        for home, stretch, count, audit in batch:
            others = [graph.at(i, _rows_at, stretch) for i in np.flatnonzero(count).tolist()]
            inputs = toured[home], stretch, others, axes, audit
            sums.append(graph.at(home, _sum_stretch, *inputs))
        so_far = add([so_far, *graph.run(sums)[0]])
    return so_far._replace(n_parts=max(toured) + 1)


def _divide(lists: Csr, home: int, bounds: Array, most: int) -> list[_Stretch]:
    """Halve a part's rows until no stretch needs over `most` points from other parts."""

    def halve(start: int, stop: int) -> list[_Stretch]:
        positions = positions_of(lists.indices[lists.indptr[start] : lists.indptr[stop]])
        positions = np.sort(positions[(positions < bounds[home]) | (positions >= bounds[home + 1])])
        foreign, middle = positions[np.diff(positions, prepend=-1) > 0], (start + stop) // 2
        if len(foreign) <= most or middle == start:
            return [_Stretch(start, stop, foreign)]
        return halve(start, middle) + halve(middle, stop)

    return halve(0, lists.shape[0])


def _count(stretches: list[_Stretch], bounds: Array) -> Array:
    """(stretches, parts): the points to fetch."""
    return np.diff([np.searchsorted(stretch.foreign, bounds) for stretch in stretches])


def _rows_at(part: Part, stretch: _Stretch) -> Array:
    return part.points.X.take(part.rows_at(stretch.foreign)[0], axis=0)


def _sum_stretch(
    part: Part,
    lists: Csr,
    stretch: _Stretch,
    fetched: list[Array],
    basis: Array | None,
    audit: Audit | None,
) -> Residuals:
    (X, keys, _), hits = part.points, count_hits(part, lists, audit) if audit else 0
    lists = lists.rows(stretch.start, stretch.stop)
    positions = positions_of(lists.indices)
    neighbors = positions - positions_of(keys[0])
    outside = np.flatnonzero((neighbors < 0) | (neighbors >= len(X)))
    neighbors[outside] = len(X) + np.searchsorted(stretch.foreign, positions[outside])
    others = np.concatenate([X[:0], *fetched])
    scatter = residual_scatter(X, others, stretch.start, neighbors, lists.indptr, basis)
    return Residuals(scatter, int(np.count_nonzero(np.diff(lists.indptr))), hits)
