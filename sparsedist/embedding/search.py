"""Search one part, for its own points or for visitors from another."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.cells import cell_gaps
from sparsedist.embedding.districts import Districts, Queries, Visits, route
from sparsedist.embedding.lists import (
    MAX_NEIGHBORS,
    NO_KEY,
    Wanted,
    from_table,
    ids_of,
    merge,
)
from sparsedist.embedding.parts import Part
from sparsedist.embedding.points import runs, select, stack
from sparsedist.embedding.scan import Table, scan
from sparsedist.embedding.screen import Screen
from sparsedist.errors import InputError

_MOST_GAPS = 2**22
_FIRST_BALL_WIDTH = 32


class Search(NamedTuple):
    """A query looks into every cell whose gap is below `reach` times the distance it must beat."""

    wanted: Wanted
    exact: bool = True
    # At 1 an exact search misses nothing; the rest is for rounding.
    reach: float = 1.001


class Request(NamedTuple):
    """The queries that must visit a part."""

    queries: Queries
    bounds: Array
    visits: Visits


def search_home(part: Part, queries: Queries, search: Search) -> Csr:
    """The neighbours that points of the part have in their own districts."""
    count, dtype = len(queries.X), queries.X.dtype
    visits = Visits(queries.homes, np.arange(count), np.zeros(count, dtype))
    bounds = np.full(count, search.wanted.ball, dtype)
    return answer(part, Request(queries, bounds, visits), search)


def ask(
    queries: Queries,
    bounds: Array,
    targets: Array,
    districts: Districts,
    search: Search,
    *,
    skip_home: bool = False,
) -> Request:
    """A request to search the districts `targets`, wherever a query could do better there."""
    reaches = search.reach * np.sqrt(bounds)
    return Request(
        queries, bounds, route(queries, reaches, targets, districts, skip_home=skip_home)
    )


def answer(part: Part, request: Request, search: Search) -> Csr:
    """For each query of the request, the part's best points within its bound."""
    if search.wanted.k is not None:
        return from_table(*_fill_table(part, request, search, search.wanted.k))
    return _answer_balls(part, request, search, _FIRST_BALL_WIDTH)


def answer_together(part: Part, requests: Sequence[Request], search: Search) -> list[Csr]:
    """As `answer` for each request, but each cell is made ready once for all."""
    queries, bounds, visits = zip(*requests, strict=True)
    # What a query without a bound finds can depend on its company.
    if len(requests) == 1 or any(np.isinf(each).any() for each in bounds):
        return [answer(part, request, search) for request in requests]
    edges = np.cumsum([0, *map(len, bounds)]).tolist()
    every = stack([v._replace(rows=v.rows + at) for v, at in zip(visits, edges, strict=False)])
    found = answer(part, Request(stack(queries), np.concatenate(bounds), every.sorted()), search)
    return [found.rows(start, stop) for start, stop in pairwise(edges)]


def search_everywhere(
    part: Part, queries: Queries, bounds: Array, districts: Districts, search: Search
) -> Csr:
    """The part's best points for a few queries from anywhere."""
    targets = np.array(list(part.cells), np.int64)
    return answer(part, ask(queries, bounds, targets, districts, search), search)


def refuse_crowded(key: int) -> InputError:
    return InputError(
        f"more than {MAX_NEIGHBORS:,} rows lie within the radius of row {ids_of(np.array(key))}: "
        "choose a smaller radius, or n_neighbors"
    )


def _answer_balls(part: Part, request: Request, search: Search, width: int) -> Csr:
    """Balls have no size known beforehand: queries that fill their lists try again with more."""
    table = _fill_table(part, request, search, width)
    full = table.keys[:, -1] != NO_KEY
    if not full.any():
        return from_table(*table)
    if width > MAX_NEIGHBORS:
        raise refuse_crowded(request.queries.keys[full.argmax()])
    table.keys[full] = NO_KEY
    wider = _answer_balls(part, _narrow(request, full), search, min(4 * width, MAX_NEIGHBORS + 1))
    return merge(from_table(*table), [(np.flatnonzero(full), wider)], search.wanted)


def _narrow(request: Request, kept: Array) -> Request:
    rows, visits = np.flatnonzero(kept), request.visits
    visits = select(visits, np.flatnonzero(kept[visits.rows]))
    visits = visits._replace(rows=(np.cumsum(kept) - 1)[visits.rows])
    return Request(select(request.queries, rows), request.bounds[rows], visits)


def _fill_table(part: Part, request: Request, search: Search, width: int) -> Table:
    queries, bounds, visits = request
    table = Table(np.repeat(bounds[:, None], width, axis=1), np.full((len(bounds), width), NO_KEY))
    screen = Screen.for_width(queries.X.shape[1])
    for district, span in runs(visits.districts):
        cells = part.cells[district]
        step = max(1, _MOST_GAPS // len(cells.centres))
        for start in range(span.start, span.stop, step):
            some = slice(start, min(start + step, span.stop))
            rows = visits.rows[some]
            gaps = cell_gaps(cells, queries.X, rows, visits.gaps[some], exact=search.exact)
            if np.isinf(bounds[rows]).any():
                # The nearest cell first: it gives a bound that rules most others out.
                inside = gaps == 0
                own = np.where(inside, gaps, np.inf)
                scan(part.points, cells, queries, rows, own, search.reach, table, screen)
                gaps[inside] = np.inf
            scan(part.points, cells, queries, rows, gaps, search.reach, table, screen)
    return table
