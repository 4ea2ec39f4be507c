"""Passes over the data, as rounds of tasks that learn side by side."""

import logging
from dataclasses import dataclass
from operator import getitem
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import FitLoop, Graph, PerBlock, Ref, Rows, Step
from sparsedist.errors import InputError
from sparsedist.linear.reader import in_turn, together
from sparsedist.linear.schedule import Schedule, count_slots
from sparsedist.linear.tasks import Order, Problem, learn_alone, learn_beside, merge, pool

logger = logging.getLogger(__name__)

DIVERGED = (
    "the fit diverged: take shorter steps (a larger gamma or a smaller eta), or keep the default "
    "solver with scale_features=True"
)
_MOST_MERGED = 16


class Position(NamedTuple):
    """Where a fit stands."""

    tables: PerBlock  # a single part, (rules, d + 1, 2), which stays with the workers
    t: float
    tasks: int  # how many may run in a round
    slot: int  # the next one of this pass
    tallies: Array  # those of `Merged`, for each round so far


@dataclass(frozen=True)
class Passes:
    """Runs passes over `rows`, cut up for `tasks` tasks a round."""

    rows: Rows
    loop: FitLoop
    tasks: int
    shuffle: bool
    mix: bool

    def start(self, tables: Array, t: float, copies: int) -> Position:
        """So many `copies` of the tables side by side. Blank ones need not be sent."""
        graph = self.rows.graph()
        if t:
            made = graph.call(np.tile, graph.value(tables), (copies, 1, 1))
        else:
            made = graph.call(np.zeros, (copies * len(tables), *tables.shape[1:]))
        return Position(PerBlock(graph.run(keep=[made])[1]), t, self.tasks, 0, np.empty(0))

    def run(self, problem: Problem, position: Position, number: int) -> Position:
        """Pass `number`, from `position`."""
        n_slots = count_slots(self.rows, self.tasks, ordered=not self.shuffle, mix=self.mix)
        rng = self.loop.rng("schedule", number) if self.shuffle else None
        schedule = Schedule(self.rows.bounds, n_slots, self.tasks, rng, mix=self.mix)
        # A scale for each of a million columns is worth sending only once.
        held = self.rows.place([problem]).parts[0] if n_slots > 1 else None

        def step(before: Position, done: int) -> Step[Position]:
            after = self._round(held or problem, schedule, before)
            weight, _, *losses = after.tallies[-2:].sum(axis=0).tolist()
            if not np.isfinite(losses).all():
                raise InputError(DIVERGED)
            loss = sum(losses) / len(losses) / weight if weight else 0
            metrics = {"loss": loss, "tasks": after.slot - before.slot}
            return Step(after, metrics, after.slot == n_slots)

        first = position._replace(slot=0, tallies=np.empty((0, 2 + len(problem.rules))))
        return self.loop.iterate("rounds", lambda: first, step, n_slots).state

    def _round(self, problem: Ref, schedule: Schedule, position: Position) -> Position:
        """The next round, done again with half as many tasks for as long as it does harm."""
        while True:
            graph, width = self.rows.graph(), self._width(schedule, position)
            merged = self._learn(graph, problem, schedule, position, width)
            tables, rest = (graph.call(getitem, merged, part) for part in (0, slice(1, None)))
            [(tallies, harmless)], held = graph.run([rest], keep=[tables])
            if harmless:
                return Position(
                    self.rows.descended(held, [position.tables]),
                    position.t + float(tallies[:, 0].sum()),
                    position.tasks,
                    position.slot + width,
                    np.concatenate([position.tallies, tallies]),
                )
            logger.warning("A round of %d tasks made the model worse; trying %d", width, width // 2)
            position = position._replace(tasks=width // 2)

    def _learn(
        self, graph: Graph, problem: Ref, schedule: Schedule, position: Position, width: int
    ) -> Ref:
        """The `Merged` result of the next `width` slots."""
        slots, tables = range(position.slot, position.slot + width), position.tables.parts[0]
        shares = (together if self.mix else in_turn)(self.rows, graph, [*map(schedule.cuts, slots)])
        changes = []
        for place, (slot, (blocks, cuts)) in enumerate(zip(slots, shares, strict=True)):
            order = Order(cuts, self.mix, schedule.seed(slot), position.t, place, width)
            learn = learn_alone if width == 1 else learn_beside
            changes.append(graph.call(learn, blocks, order, problem, tables))
        if width == 1:
            return changes[0]
        if self.rows.workers.client is not None:
            # Left to itself, Dask would start every task on the worker that holds the tables.
            changes = graph.run(keep=changes, spread=True)[1]
        if width > _MOST_MERGED:
            groups = (changes[at : at + _MOST_MERGED] for at in range(0, width, _MOST_MERGED))
            shape = position.tallies.shape[1] - 2, self.rows.n_features + 1, 2
            changes = [graph.call(pool, group, shape) for group in groups]
        return graph.call(merge, changes, problem, tables, position.t)

    def _width(self, schedule: Schedule, position: Position) -> int:
        """Tasks that all start from a young model learn the same things, so widen by degrees."""
        slots_seen = position.t * schedule.n_slots / self.rows.n_rows
        mature = position.tasks if self.tasks <= 2 else max(1, round(4 * slots_seen))
        return min(position.tasks, mature, schedule.n_slots - position.slot)
