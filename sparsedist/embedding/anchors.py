"""Sum the residuals of a sample alone, with exact neighbours among all points and no shuffle."""

from functools import partial

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.districts import Districts, Queries
from sparsedist.embedding.lists import Wanted, ids_of, make_keys, merge_all
from sparsedist.embedding.parts import make_part
from sparsedist.embedding.points import Points, Source, select, stable_order
from sparsedist.embedding.residuals import Residuals
from sparsedist.embedding.search import Search, search_everywhere
from sparsedist.embedding.weights import residual_scatter
from sparsedist.engine import FitLoop, Step, add

_ANCHORS_A_STEP = 2**15


def sum_anchor_residuals(
    source: Source, wanted: Wanted, n_anchors: int, basis: Array | None, loop: FitLoop
) -> Residuals:
    """Each step passes over the data twice: to find the neighbours, and to fetch them."""
    n_rows = source.rows.n_rows
    drawn = loop.rng("anchors").choice(n_rows, n_anchors * n_rows // source.n_points, replace=False)
    batches = np.array_split(drawn, -(-len(drawn) // _ANCHORS_A_STEP))

    def step(so_far: Residuals, done: int) -> Step[Residuals]:
        anchors = _by_class(source.take(np.sort(batches[done])))
        lists = source.sum(_search_block, (anchors, wanted), partial(merge_all, wanted=wanted))
        ids, neighbors = np.unique(ids_of(lists.indices), return_inverse=True)
        edges = len(anchors.X) + neighbors, lists.indptr
        scatter = residual_scatter(anchors.X, source.take(ids).X, 0, *edges, basis)
        total = add([so_far, Residuals(scatter, int(np.count_nonzero(np.diff(lists.indptr))))])
        return Step(total, {"done": (done + 1) / len(batches)}, done + 1 == len(batches))

    return loop.iterate("anchors", lambda: Residuals(np.zeros(()), 0), step, len(batches)).state


def _by_class(points: Points) -> Points:
    return select(points, stable_order(points.classes))


def _search_block(points: Points, model: tuple[Points, Wanted]) -> Csr:
    """Search a block as a part of its own, with one district for each class."""
    anchors, wanted = model
    part = make_part([_by_class(points)], 0, 0)
    # Positions mean nothing across blocks, and an anchor must know its own key.
    part = part._replace(points=part.points._replace(keys=make_keys(ids_of(part.points.keys), 0)))
    n_classes = 1 + max(points.classes.max(initial=0), anchors.classes.max(initial=0))
    districts = Districts(
        np.zeros((n_classes, points.X.shape[1]), points.X.dtype), np.arange(n_classes)
    )
    queries = Queries(anchors.X, make_keys(anchors.ids, 0), anchors.classes)
    bounds = np.full(len(anchors.X), wanted.ball, anchors.X.dtype)
    return search_everywhere(part, queries, bounds, districts, Search(wanted))
