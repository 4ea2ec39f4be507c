"""Build the lists of a part's points: at home first, and then in the other parts that they reach.

Only queries that could still improve travel. Every visit starts from the bounds found at home, so
the order of the visits, which follows the workers' memory, changes no result.
"""

import math
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.districts import within_reach
from sparsedist.embedding.lists import MAX_NEIGHBORS, bounds_of, merge
from sparsedist.embedding.parts import GUEST_BYTES, Atlas, Layout, Part
from sparsedist.embedding.points import select
from sparsedist.embedding.search import (
    Request,
    Search,
    answer,
    answer_together,
    ask,
    refuse_crowded,
    search_home,
)
from sparsedist.embedding.shuffle import batches
from sparsedist.engine import Graph, Held

# A wave ends when its slowest task does, so it needs several for each thread.
_PARTS_A_THREAD = 8
# Parts on disk are all read back for each wave, so then waves must be few.
_PARTS_A_WAVE_ON_DISK = 96


class _Start(NamedTuple):
    """What a part's points have found at home."""

    lists: Csr
    tickets: Array  # (parts, rows) bits: which rows can reach which part


def next_wave(layout: Layout, done: int) -> range:
    """The parts to send on tour together, once `done` have been."""
    most = max(_PARTS_A_THREAD * layout.workers.threads(), _PARTS_A_WAVE_ON_DISK * layout.spills)
    n_parts = len(layout.parts)
    return range(done, min(done + math.ceil(n_parts / math.ceil(n_parts / most)), n_parts))


def tour(layout: Layout, homes: range, search: Search) -> dict[int, Held]:
    """The finished lists of each of the parts `homes`."""
    graph = Graph(layout.workers)
    atlas = graph.value(layout.atlas)
    begun = [graph.call(_search_own, layout.parts[i], i, atlas, search) for i in homes]
    counts, held = graph.run([graph.call(_count_tickets, each) for each in begun], begun)
    starts, traffic = dict(zip(homes, held, strict=True)), np.array(counts) * layout.row_bytes
    replies: dict[int, list[Held]] = {i: [] for i in homes}
    for hosts in batches(range(len(layout.parts)), traffic.sum(axis=0), layout.room_for_guests):
        sizes = {(i, h): size for i in homes for h in hosts if (size := traffic[i - homes[0], h])}
        for guests, answers in _visit(layout, starts, sizes, search):
            for i in guests:
                replies[i].append(answers)
    graph = Graph(layout.workers)
    lists = [graph.call(_merge, starts[i], i, replies[i], search) for i in homes]
    if search.wanted.k is None:
        lists = [graph.call(_check_balls, layout.parts[i], lists[i - homes[0]]) for i in homes]
    return dict(zip(homes, graph.run(keep=lists)[1], strict=True))


def _visit(
    layout: Layout, starts: dict[int, Held], sizes: dict[tuple[int, int], int], search: Search
) -> list[tuple[list[int], Held]]:
    """Groups of homes and their replies. `sizes` has the bytes that each (home, host) sends."""
    graph = Graph(layout.workers)
    atlas = graph.value(layout.atlas)
    requests = layout.settled(
        graph,
        {(i, h): graph.call(_ask, layout.parts[i], starts[i], h, atlas, search) for i, h in sizes},
    )
    groups, answers = [], []
    for host in sorted({host for _, host in sizes}):
        guests = [i for i in starts if (i, host) in sizes]
        for group in batches(guests, [sizes[i, host] for i in guests], GUEST_BYTES):
            asked = [requests.pop((i, host)) for i in group]
            answers.append(graph.call(_answer, layout.parts[host], tuple(group), asked, search))
            groups.append(group)
    return list(zip(groups, graph.run(keep=answers)[1], strict=True))


def _search_own(part: Part, home: int, atlas: Atlas, search: Search) -> _Start:
    lists = search_home(part, part.points, search)
    bounds = bounds_of(lists, search.wanted)
    request = ask(part.points, bounds, atlas.members(home), atlas.districts, search, skip_home=True)
    lists = merge(lists, [(np.arange(len(bounds)), answer(part, request, search))], search.wanted)
    reached = np.zeros((len(atlas.holds), len(bounds)), bool)
    if len(reached) > 1:
        reaches = search.reach * np.sqrt(bounds_of(lists, search.wanted))
        reached = within_reach(part.points, reaches, atlas.holds, atlas.districts)
        reached[home] = False
    return _Start(lists, np.packbits(reached, axis=1))


def _count_tickets(start: _Start) -> Array:
    return np.asarray(np.bitwise_count(start.tickets).sum(axis=1, dtype=np.int64))


def _ask(
    part: Part, start: _Start, host: int, atlas: Atlas, search: Search
) -> tuple[Array, Request]:
    rows = np.flatnonzero(np.unpackbits(start.tickets[host]).view(bool))
    bounds = bounds_of(start.lists, search.wanted, rows)
    return rows, ask(
        select(part.points, rows), bounds, atlas.members(host), atlas.districts, search
    )


def _answer(
    part: Part, homes: tuple[int, ...], guests: list[tuple[Array, Request]], search: Search
) -> dict[int, tuple[Array, Csr]]:
    """For each home, the rows that found something, and what. Most find nothing."""
    rows, requests = zip(*guests, strict=True)
    replies = {}
    for home, asked, found in zip(
        homes, rows, answer_together(part, requests, search), strict=True
    ):
        lucky = np.flatnonzero(np.diff(found.indptr))
        indptr = np.append(found.indptr[lucky], found.indptr[-1])
        replies[home] = asked[lucky], Csr(found.data.copy(), found.indices.copy(), indptr, 0)
    return replies


def _merge(
    start: _Start, home: int, replies: list[dict[int, tuple[Array, Csr]]], search: Search
) -> Csr:
    return merge(start.lists, [each[home] for each in replies], search.wanted)


def _check_balls(part: Part, lists: Csr) -> Csr:
    counts = np.diff(lists.indptr)
    if counts.max() > MAX_NEIGHBORS:
        raise refuse_crowded(part.points.keys[counts.argmax()])
    return lists
