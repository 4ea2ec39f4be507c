"""Passes over the data, as rounds of tasks that learn side by side.

Adding up what k tasks learnt from the same start overshoots k-fold, and averaging it throws most of
it away. So each task learns as if every row stood for σ ≈ k rows, which lets it foresee what the
others will do, and returns its change divided by σ. Those changes can be added.
"""

import logging
from dataclasses import dataclass
from operator import getitem
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block, FitLoop, Graph, PerBlock, Rows, Step
from sparsedist.engine.graph import Ref
from sparsedist.errors import InputError
from sparsedist.linear.hands import Coding, Cut, Hand, copy_out
from sparsedist.linear.kernels import add_delta, extract_delta
from sparsedist.linear.rules import Rule
from sparsedist.linear.schedule import Schedule, count_slots
from sparsedist.linear.staging import Transform

logger = logging.getLogger(__name__)

DIVERGED = (
    "the fit diverged: take shorter steps (a larger gamma or a smaller eta), or keep the default "
    "solver with scale_features=True"
)
# After a parallel round, this many rows judge whether it did harm.
_PROBE_ROWS = 2048


class Problem(NamedTuple):
    """What stays the same from round to round."""

    rules: tuple[Rule, ...]  # one for each weight vector
    transform: Transform
    coding: Coding


class Position(NamedTuple):
    """Where a fit stands."""

    tables: PerBlock  # a single part, (rules, d + 1, 2), which stays with the workers
    t: float
    tasks: int  # how many may run in a round
    slot: int  # the next one of this pass
    tallies: Array  # a row for each slot done: its weight, Σy²/2, and its loss under each rule


class _Order(NamedTuple):
    """What one task is told."""

    cuts: tuple[Cut, ...]
    seed: int | None
    t: float
    boost: float


class _Result(NamedTuple):
    tally: Array
    tables: Array | None  # if the task ran alone
    deltas: list[tuple[Array, Array]]  # if not: for each rule, row numbers and their changes


@dataclass(frozen=True)
class Passes:
    """Runs passes over `rows`, cut up for `tasks` tasks a round."""

    rows: Rows
    loop: FitLoop
    tasks: int
    shuffle: bool
    mix: bool

    def start(self, tables: Array, t: float) -> Position:
        return Position(self.rows.place([tables]), t, self.tasks, 0, np.empty(0))

    def run(self, problem: Problem, position: Position, number: int) -> Position:
        """Pass `number`, from `position`."""
        n_slots = count_slots(self.rows, self.tasks, ordered=not self.shuffle)
        rng = self.loop.rng("schedule", number) if self.shuffle else None
        schedule = Schedule(self.rows.bounds, n_slots, self.tasks, rng, mix=self.mix)
        held = self.rows.place([problem]).parts[0]

        def step(before: Position, done: int) -> Step[Position]:
            after = self._round(held, schedule, before, number)
            weight, _, *losses = after.tallies[before.slot :].sum(axis=0)
            if not np.isfinite(losses).all():
                raise InputError(DIVERGED)
            loss = np.mean(losses) / weight if weight else 0
            metrics = {"loss": loss, "tasks": after.slot - before.slot}
            return Step(after, metrics, after.slot == n_slots)

        first = position._replace(slot=0, tallies=np.empty((0, 2 + len(problem.rules))))
        return self.loop.iterate("rounds", lambda: first, step, n_slots).state

    def _round(self, problem: Ref, schedule: Schedule, position: Position, number: int) -> Position:
        """The next round, done again with half as many tasks for as long as it does harm."""
        while True:
            width = self._width(schedule, position)
            slots = range(position.slot, position.slot + width)
            graph, tables = self.rows.graph(), position.tables.parts[0]
            reader = Reader(self.rows, graph)
            # Up to 8 tasks each stand for all; beyond, their rows overlap less than fully.
            boost = float(max(min(width, 8), 0.6 * width))
            results, hands = [], [schedule.cuts(slot) for slot in slots]
            for slot, hand in zip(slots, hands, strict=True):
                blocks, cuts = reader.read(hand)
                seed = int(self.loop.rng(number, slot).integers(2**62)) if self.shuffle else None
                order = graph.value(_Order(cuts, seed, position.t, boost))
                results.append(graph.call(_learn, blocks, order, problem, tables))
            merged = graph.call(_merge, results, tables)
            new_tables, tallies = (graph.call(getitem, merged, i) for i in (0, 1))
            verdict = graph.value(True)
            if width > 1 and any(hands):
                probe = reader.read(_thinned(hands), copy=True)
                both = problem, tables, new_tables, tallies, position.t
                verdict = graph.call(_harmless, probe[0], graph.value(probe[1]), *both)
            (tally, harmless), held = graph.run([tallies, verdict], keep=[new_tables])
            if harmless:
                return Position(
                    self.rows.descended(held, [position.tables]),
                    position.t + float(tally[:, 0].sum()),
                    position.tasks,
                    slots.stop,
                    np.concatenate([position.tallies, tally]),
                )
            logger.warning("A round of %d tasks made the model worse; trying %d", width, width // 2)
            position = position._replace(tasks=width // 2)

    def _width(self, schedule: Schedule, position: Position) -> int:
        """Tasks that all start from a young model learn the same things, so widen by degrees."""
        slots_seen = position.t * schedule.n_slots / self.rows.n_rows
        mature = position.tasks if self.tasks <= 2 else max(1, round(4 * slots_seen))
        return min(position.tasks, mature, schedule.n_slots - position.slot)


class Reader:
    """Gives the tasks of one graph their rows."""

    def __init__(self, rows: Rows, graph: Graph) -> None:
        self._rows, self._graph = rows, graph
        self._blocks: dict[int, Ref] = {}

    def read(
        self, cuts: dict[int, Cut], *, copy: bool = False
    ) -> tuple[list[Ref], tuple[Cut, ...]]:
        """Blocks and a cut of each, which between them hold the rows of `cuts` in their order."""
        # Threads share blocks for nothing. Otherwise it pays to move or keep only the rows needed.
        shared = self._rows.cached and self._rows.workers.client is None
        copy = not shared and (copy or len(cuts) > 1)
        blocks, remaining = [], []
        for index, cut in cuts.items():
            if index not in self._blocks:
                self._blocks[index] = self._rows.block(self._graph, index)
            block, size = self._blocks[index], cut.stop - cut.start
            if copy and size < self._rows.bounds[index + 1] - self._rows.bounds[index]:
                block = self._graph.call(copy_out, block, self._graph.value(cut))
                cut = Cut(0, size)
            blocks.append(block)
            remaining.append(cut)
        return blocks, tuple(remaining)


def _thinned(hands: list[dict[int, Cut]]) -> dict[int, Cut]:
    """A few rows from each block that a round visits."""
    cuts = {block: cut for hand in hands for block, cut in hand.items()}
    for block, cut in cuts.items():
        start = min(hand[block].start for hand in hands if block in hand)
        cuts[block] = cut._replace(start=max(start, cut.stop - _PROBE_ROWS // len(cuts) - 1))
    return cuts


def _learn(blocks: list[Block], order: _Order, problem: Problem, tables: Array) -> _Result:
    hand = Hand(blocks, order.cuts, problem.coding, order.seed)
    alone = order.boost == 1
    own = tables.copy() if alone else None
    tally, deltas = [hand.weights.sum(), hand.weights @ hand.targets**2 / 2], []
    for index, rule in enumerate(problem.rules):
        table = tables[index].copy() if own is None else own[index]
        losses = hand.learn(table, rule, problem.transform, order.t, order.boost)
        tally.append(np.sum(losses * hand.weights))
        if not alone:
            touched = np.empty(len(table), np.uint32)
            count = extract_delta(table, tables[index], order.boost, touched)
            deltas.append((touched[:count].copy(), table[:count].copy()))
    return _Result(np.array(tally), own, deltas)


def _merge(results: list[_Result], tables: Array) -> tuple[Array, Array]:
    tallies = np.array([result.tally for result in results])
    if results[0].tables is not None:
        return results[0].tables, tallies
    merged = tables.copy()
    for result in results:
        for table, delta in zip(merged, result.deltas, strict=True):
            add_delta(table, *delta)
    return merged, tallies


def _harmless(
    blocks: list[Block],
    cuts: tuple[Cut, ...],
    problem: Problem,
    before: Array,
    after: Array,
    tallies: Array,
    t: float,
) -> bool:
    """Whether, on rows it has just learnt, no weight vector is clearly worse than before."""
    hand, later = Hand(blocks, cuts, problem.coding, None), t + float(tallies[:, 0].sum())
    for rule, old_table, new_table in zip(problem.rules, before, after, strict=True):
        old = hand.score(old_table, rule, problem.transform, t) * hand.weights
        new = hand.score(new_table, rule, problem.transform, later) * hand.weights
        if not np.isfinite(new).all():
            return False
        noise = 3 * np.std(new - old) / np.sqrt(len(new))
        if new.mean() > 1.01 * old.mean() + min(noise, old.mean()) + 1e-3 * hand.weights.mean():
            return False
    return True
