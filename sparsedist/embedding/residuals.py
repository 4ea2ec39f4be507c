"""Sum the residuals of all points, a few parts at a time, without keeping the graph."""

from operator import getitem
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.lists import positions_of
from sparsedist.embedding.parts import GUEST_BYTES, Part
from sparsedist.embedding.plan import Plan
from sparsedist.embedding.recall import Audit, count_hits
from sparsedist.embedding.tour import next_wave, tour
from sparsedist.embedding.weights import residual_scatter
from sparsedist.engine import FitLoop, Graph, Held, Step, add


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
    layout, graph = plan.layout, Graph(plan.layout.workers)
    most = max(1, int(GUEST_BYTES // layout.row_bytes))
    divided = [graph.call(_divide, each, i, layout.bounds, most) for i, each in toured.items()]
    hosts, held = graph.run([graph.call(_hosts, each, layout.bounds) for each in divided], divided)
    stretches = dict(zip(toured, held, strict=True))

    graph = Graph(layout.workers)
    wanted = {(i, s): each for i in toured for s, each in enumerate(hosts[i - min(toured)])}
    fetched = layout.settled(
        graph,
        {
            (i, s, host): graph.call(_rows_at, layout.parts[host], stretches[i], s)
            for host, i, s in sorted((host, *key) for key in wanted for host in wanted[key])
        },
    )
    axes, total = graph.value(basis), graph.value(so_far._replace(n_parts=max(toured) + 1))
    for (i, s), sources in wanted.items():
        others, audit = [fetched.pop((i, s, host)) for host in sources], None if s else plan.audit
        stretch = graph.call(getitem, stretches[i], s)
        part = graph.call(_sum_stretch, layout.parts[i], toured[i], stretch, others, axes, audit)
        total = graph.call(add, [total, part])
    result: Residuals = graph.run([total])[0][0]
    return result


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


def _hosts(stretches: list[_Stretch], bounds: Array) -> list[list[int]]:
    cuts = (np.searchsorted(stretch.foreign, bounds) for stretch in stretches)
    return [np.flatnonzero(np.diff(each)).tolist() for each in cuts]


def _rows_at(part: Part, stretches: list[_Stretch], which: int) -> Array:
    return part.points.X.take(part.rows_at(stretches[which].foreign)[0], axis=0)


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
