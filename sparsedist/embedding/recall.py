"""Choose how far an approximate search reaches, and measure its recall, on two separate samples."""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.cells import cell_gaps
from sparsedist.embedding.districts import Districts, Queries, border_gaps
from sparsedist.embedding.lists import (
    Wanted,
    bounds_of,
    merge_all,
    positions_of,
    row_of_each,
)
from sparsedist.embedding.parts import Layout, Part, PartGraph
from sparsedist.embedding.points import runs, select, stack
from sparsedist.embedding.search import Search, search_everywhere, search_home

_SAMPLE_ROWS = 2048


class Audit(NamedTuple):
    """Points whose exact lists are known: how long each is, and how far its last entry."""

    positions: Array
    counts: Array
    furthest: Array


class _Sample(NamedTuple):
    queries: Queries
    bounds: Array


def calibrate(
    layout: Layout, wanted: Wanted, target: float, rng: np.random.Generator
) -> tuple[Search, Audit]:
    """The search that finds a share `target` of true neighbours, and a sample to check it on.

    A true neighbour is found if the reach exceeds its cell's gap over the query's final bound. So
    one exact search of a sample gives the recall at every reach, and no trials are needed.
    """
    n_points = int(layout.bounds[-1])
    positions = np.sort(rng.choice(n_points, min(_SAMPLE_ROWS, n_points), replace=False))
    graph, exact = PartGraph(layout), Search(wanted)
    districts, parts = graph.value(layout.atlas.districts), range(len(layout.parts))
    drawn = [graph.at(i, _draw, positions, exact) for i in parts]
    sample = graph.call(_join, drawn)
    found = [graph.at(i, _search, sample, districts, exact) for i in parts]
    truth = graph.call(merge_all, found, wanted)
    gaps = [graph.at(i, _gaps_to, sample, truth, districts) for i in parts]
    lists, needed = graph.run(fetch=[truth, graph.combine(gaps)])[0]

    rows, radii = row_of_each(lists), np.sqrt(bounds_of(lists, wanted))
    needed = needed / np.where(radii > 0, radii, np.inf)[rows]
    calibrates = rng.permutation(len(positions)) % 2 == 0
    reach = _least_reach(needed[calibrates[rows]], rows[calibrates[rows]], target)
    counts = np.diff(lists.indptr)
    audited = np.flatnonzero(~calibrates & (counts > 0))
    audit = Audit(positions[audited], counts[audited], lists.data[lists.indptr[audited + 1] - 1])
    return Search(wanted, exact=False, reach=reach), audit


def count_hits(part: Part, lists: Csr, audit: Audit) -> int:
    """How many true neighbours the part's audited points have. A tie is as good as the truth."""
    rows, inside = part.rows_at(audit.positions)
    return sum(
        int(np.count_nonzero(lists.data[lists.indptr[row] : lists.indptr[row + 1]] <= furthest))
        for row, furthest in zip(rows, audit.furthest[inside], strict=True)
    )


def _least_reach(needed: Array, rows: Array, target: float) -> float:
    """The quantile of `needed` that clears `target` by one standard error."""
    if not len(needed):
        return 1.0
    # The misses of one query go together, so the error comes from their totals.
    misses = np.bincount(rows, (needed > np.quantile(needed, target)) - (1 - target))
    error = np.linalg.norm(misses) / len(needed)
    return float(np.quantile(needed, min(1, target + error))) + 1e-3


def _draw(part: Part, positions: Array, search: Search) -> _Sample:
    queries = select(part.points, part.rows_at(positions)[0])
    return _Sample(queries, bounds_of(search_home(part, queries, search), search.wanted))


def _join(samples: list[_Sample]) -> _Sample:
    queries, bounds = zip(*samples, strict=True)
    # A bound of zero would end the search before it has found the twins again.
    return _Sample(stack(queries), np.concatenate(bounds).clip(min=np.finfo(np.float32).tiny))


def _search(part: Part, sample: _Sample, districts: Districts, search: Search) -> Csr:
    return search_everywhere(part, *sample, districts, search)


def _gaps_to(part: Part, sample: _Sample, truth: Csr, districts: Districts) -> Array:
    """For each true neighbour in this part, the gap between its query and its cell; else 0."""
    gaps, (X, _, homes) = np.zeros_like(truth.data), sample.queries
    points, edges = part.rows_at(positions_of(truth.indices))
    members, rows = np.array(list(part.cells)), row_of_each(truth)[edges]
    borders = np.empty(len(edges), X.dtype)
    for home, span in runs(homes[rows]):
        targets, which = np.unique(part.points.homes[points[span]], return_inverse=True)
        borders[span] = border_gaps(X[rows[span]], home, targets, districts)[
            which, np.arange(len(which))
        ]
    for district in np.intersect1d(members, part.points.homes[points]):
        cells, here = part.cells[district], np.flatnonzero(part.points.homes[points] == district)
        cell = np.searchsorted(cells.starts, points[here], "right") - 1
        every = cell_gaps(cells, X, rows[here], borders[here], exact=False)
        gaps[edges[here]] = every[cell, np.arange(len(here))]
    return gaps
