"""Build the lists of one part's points: at home first, and then in each other part in turn.

Only queries that could still improve travel. One visit follows another, so that each starts from
tighter bounds and a part never has more than one request under way.
"""

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.districts import Districts
from sparsedist.embedding.lists import MAX_NEIGHBORS, bounds_of, merge
from sparsedist.embedding.parts import Index, Part
from sparsedist.embedding.search import Request, Search, answer, ask, refuse_crowded, search_home
from sparsedist.engine import Graph
from sparsedist.engine.graph import Ref


def tour(graph: Graph, index: Index, districts: Ref, home: int, search: Search) -> Ref:
    """The finished lists of part `home`. `districts` is `index.districts` as a value of `graph`."""
    part, classes = index.parts[home], index.districts.classes
    lists = graph.call(_search_own, part, index.members[home], districts, search)
    for other in sorted(range(len(index.parts)), key=lambda other: abs(other - home))[1:]:
        if np.isin(classes[index.members[other]], classes[index.members[home]]).any():
            request = graph.call(_ask, part, lists, index.members[other], districts, search)
            reply = graph.call(_answer, index.parts[other], request, search)
            lists = graph.call(_merge, part, lists, reply, search)
    return lists


def _search_own(part: Part, members: Array, districts: Districts, search: Search) -> Csr:
    lists = search_home(part, part.points, search)
    bounds = bounds_of(lists, search.wanted)
    request = ask(part.points, bounds, members, districts, search, skip_home=True)
    return _merge(part, lists, _answer(part, request, search), search)


def _ask(
    part: Part, lists: Csr, targets: Array, districts: Districts, search: Search
) -> tuple[Array, Request]:
    return ask(part.points, bounds_of(lists, search.wanted), targets, districts, search)


def _answer(part: Part, request: tuple[Array, Request], search: Search) -> tuple[Array, Csr]:
    return request[0], answer(part, request[1], search)


def _merge(part: Part, lists: Csr, reply: tuple[Array, Csr], search: Search) -> Csr:
    rows, found = reply
    lists = merge(lists, found, rows, search.wanted)
    counts = np.diff(lists.indptr)
    if counts.max() > MAX_NEIGHBORS:
        raise refuse_crowded(part.points.keys[counts.argmax()])
    return lists
