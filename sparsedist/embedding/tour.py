"""Build the lists of a part's points: at home first, and then in the other parts that they reach.

Only queries that could still improve travel. Every visit starts from the bounds found at home, so
the order of the visits, which follows the workers' memory, changes no result.
"""

import math
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.embedding.districts import within_reach
from sparsedist.embedding.lists import MAX_NEIGHBORS, bounds_of, merge
from sparsedist.embedding.parts import GUEST_BYTES, Atlas, Layout, Part, PartGraph, batches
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
from sparsedist.engine import Held

# A wave ends when its slowest task does, so it needs several for each thread.
_PARTS_A_THREAD = 8


class _Start(NamedTuple):
    """What a part's points have found at home."""

    lists: Csr
    tickets: Array  # (parts, rows) bits: which rows can reach which part


class _Party(NamedTuple):
    """One of `n_parties` equal shares of the queries that a part sends to another."""

    home: int
    number: int
    n_parties: int


class _Visit(NamedTuple):
    """Queries from several parts, which one task answers."""

    host: int
    parties: list[_Party]
    n_bytes: float


def next_wave(layout: Layout, done: int) -> range:
    """The parts to send on tour together, once `done` have been."""
    most = _PARTS_A_THREAD * layout.workers.threads()
    n_parts = len(layout.parts)
    return range(done, min(done + math.ceil(n_parts / math.ceil(n_parts / most)), n_parts))


def tour(layout: Layout, homes: range, search: Search) -> dict[int, Held]:
    """The finished lists of each of the parts `homes`."""
    graph = PartGraph(layout)
    atlas = graph.value(layout.atlas)
    begun = [graph.at(i, _search_own, i, atlas, search) for i in homes]
    counts, held = graph.run([graph.call(_count_tickets, each) for each in begun], begun)
    starts = dict(zip(homes, held, strict=True))
    visits = _plan_visits(homes, np.array(counts) * layout.row_bytes)
    replies: dict[int, list[Held]] = {i: [] for i in homes}
    for batch in batches(visits, [visit.n_bytes for visit in visits], layout.room):
        for visit, answers in zip(batch, _visit(layout, starts, batch, search), strict=True):
            for party in visit.parties:
                replies[party.home].append(answers)
    graph = PartGraph(layout)
    lists = [graph.at(i, _merge, starts[i], i, replies[i], search) for i in homes]
    return dict(zip(homes, graph.run(keep=lists)[1], strict=True))


def _plan_visits(homes: range, traffic: Array) -> list[_Visit]:
    """`traffic` has the bytes that each of the homes sends to each part. Hosts take turns."""
    by_host = []
    for host, sent in enumerate(traffic.T):
        sizes: dict[_Party, float] = {}
        for home, n_bytes in zip(homes, sent, strict=True):
            count = math.ceil(n_bytes / GUEST_BYTES)
            sizes |= {_Party(home, number, count): n_bytes / count for number in range(count)}
        # Parties from one home are each over half the limit, so never share a visit.
        groups = batches(sizes, sizes.values(), GUEST_BYTES)
        by_host.append([_Visit(host, each, sum(sizes[party] for party in each)) for each in groups])
    return [visit for turn in zip_longest(*by_host) for visit in turn if visit]


def _visit(
    layout: Layout, starts: dict[int, Held], visits: list[_Visit], search: Search
) -> list[Held]:
    graph, answers = PartGraph(layout), []
    atlas = graph.value(layout.atlas)
    for host, parties, _ in visits:
        homes = tuple(party.home for party in parties)
        asked = [
            graph.at(home, _ask, starts[home], party, host, atlas, search)
            for home, party in zip(homes, parties, strict=True)
        ]
        answers.append(graph.at(host, _answer, homes, asked, search))
    return graph.run(keep=answers)[1]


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
    part: Part, start: _Start, party: _Party, host: int, atlas: Atlas, search: Search
) -> tuple[Array, Request]:
    rows = np.flatnonzero(np.unpackbits(start.tickets[host]).view(bool))
    rows = np.array_split(rows, party.n_parties)[party.number]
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
    part: Part,
    start: _Start,
    home: int,
    replies: list[dict[int, tuple[Array, Csr]]],
    search: Search,
) -> Csr:
    lists = merge(start.lists, [each[home] for each in replies], search.wanted)
    counts = np.diff(lists.indptr)
    if counts.max() > MAX_NEIGHBORS:
        raise refuse_crowded(part.points.keys[counts.argmax()])
    return lists
