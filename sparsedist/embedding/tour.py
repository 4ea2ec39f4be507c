"""Build the lists of a part's points: at home first, and then in each other part in turn.

Only queries that could still improve travel. One visit follows another, so that each starts from
tighter bounds and a part never has more than one request under way. How many tours run at once
follows the workers' memory, and changes no result.
"""

import math
from itertools import groupby

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.districts import within_reach
from sparsedist.embedding.lists import MAX_NEIGHBORS, bounds_of, merge
from sparsedist.embedding.parts import Atlas, Layout, Part
from sparsedist.embedding.points import select
from sparsedist.embedding.search import Request, Search, answer, ask, refuse_crowded, search_home
from sparsedist.engine import Graph
from sparsedist.engine.graph import Ref

# So many consecutive parts take the same way round, which lets them travel together.
_SAME_WAY = 8
# A wave ends when its slowest tour does, so it needs several for each thread.
_TOURS_A_THREAD = 6
# The share of memory for the parts on tour; their requests and lists take as much again.
_TOURING_SHARE = 0.15


def next_wave(layout: Layout, done: int) -> range:
    """The parts to send on tour together, once `done` have been."""
    n_parts, threads = len(layout.parts), layout.workers.threads()
    size = math.ceil(n_parts / math.ceil(n_parts / (_TOURS_A_THREAD * threads)))
    if (convoy := _convoy_size(layout)) is not None:
        size = convoy * threads
    return range(done, min(done + size, n_parts))


def tour(graph: Graph, layout: Layout, homes: range, search: Search) -> dict[int, Ref]:
    """The finished lists of each of the parts `homes`."""
    parts, n_parts = layout.parts, len(layout.parts)
    atlas, size = graph.value(layout.atlas), _convoy_size(layout) or 1
    classes = [set(layout.atlas.districts.classes[held].tolist()) for held in layout.atlas.holds]
    lists = {i: graph.call(_search_own, parts[i], i, atlas, search) for i in homes}
    tickets = {i: graph.call(_tickets, parts[i], lists[i], atlas, search) for i in homes}
    for _, group in groupby(homes, lambda home: home // size):
        convoy = list(group)
        first = convoy[0] // _SAME_WAY * _SAME_WAY
        for host in (*range(first, n_parts), *range(first)):
            guests = [i for i in convoy if i != host and classes[i] & classes[host]]
            requests = [
                graph.call(_ask, parts[i], lists[i], tickets[i], host, atlas, search)
                for i in guests
            ]
            replies = graph.call(_answer, parts[host], requests, search)
            for place, i in enumerate(guests):
                lists[i] = graph.call(_merge, lists[i], replies, place, search)
    if search.wanted.k is None:
        return {i: graph.call(_check_balls, parts[i], lists[i]) for i in homes}
    return lists


def _convoy_size(layout: Layout) -> int | None:
    """How many tours share each visit, if hosts have to come back from disk for it; else None."""
    room = _TOURING_SHARE * layout.workers.memory()
    if layout.n_bytes <= room:
        return None
    fit = room / layout.workers.threads() / (layout.n_bytes / len(layout.parts))
    return min(_SAME_WAY, 1 << max(0, int(fit).bit_length() - 1))


def _search_own(part: Part, home: int, atlas: Atlas, search: Search) -> Csr:
    lists = search_home(part, part.points, search)
    bounds = bounds_of(lists, search.wanted)
    request = ask(part.points, bounds, atlas.members(home), atlas.districts, search, skip_home=True)
    return merge(lists, answer(part, request, search), np.arange(len(bounds)), search.wanted)


def _tickets(part: Part, lists: Csr, atlas: Atlas, search: Search) -> Array:
    """(parts, rows) bits: which rows can reach which part. It saves a pass for every visit."""
    reaches = search.reach * np.sqrt(bounds_of(lists, search.wanted))
    return np.packbits(within_reach(part.points, reaches, atlas.holds, atlas.districts), axis=1)


def _ask(
    part: Part, lists: Csr, tickets: Array, host: int, atlas: Atlas, search: Search
) -> tuple[Array, Request]:
    rows = np.flatnonzero(np.unpackbits(tickets[host]).view(bool))
    bounds = bounds_of(lists, search.wanted)[rows]
    return rows, ask(
        select(part.points, rows), bounds, atlas.members(host), atlas.districts, search
    )


def _answer(
    part: Part, requests: list[tuple[Array, Request]], search: Search
) -> list[tuple[Array, Csr]]:
    return [(rows, answer(part, request, search)) for rows, request in requests]


def _merge(lists: Csr, replies: list[tuple[Array, Csr]], place: int, search: Search) -> Csr:
    rows, found = replies[place]
    return merge(lists, found, rows, search.wanted)


def _check_balls(part: Part, lists: Csr) -> Csr:
    counts = np.diff(lists.indptr)
    if counts.max() > MAX_NEIGHBORS:
        raise refuse_crowded(part.points.keys[counts.argmax()])
    return lists
