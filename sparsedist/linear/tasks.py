"""What the tasks of a round do: learn side by side, and merge what they have learnt.

Adding up what k tasks learnt from the same start overshoots k-fold, and averaging it throws most of
it away. So each task learns as if every row stood for σ ≈ k rows, which lets it foresee what the
others will do, and returns its change divided by σ. Those changes can be added.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block, opened
from sparsedist.linear.hands import Coding, Cut, Hand, copy_out
from sparsedist.linear.kernels import add_delta, extract_delta
from sparsedist.linear.rules import Rule
from sparsedist.linear.staging import Transform

Source: TypeAlias = Block | Callable[[], Block]
# After a parallel round, this many rows judge whether it did harm.
_PROBE_ROWS = 2048


class Problem(NamedTuple):
    """What stays the same from round to round."""

    rules: tuple[Rule, ...]  # one for each weight vector
    transform: Transform
    coding: Coding


class Order(NamedTuple):
    """What one task is told."""

    cuts: tuple[Cut, ...]
    mix: bool  # whether to shuffle the cuts together, rather than each by itself
    seed: int | None
    t: float
    place: int  # among the round's tasks
    width: int  # their number

    @property
    def boost(self) -> float:
        """σ. Up to 8 tasks each stand for all; beyond, their rows overlap less than fully."""
        return float(max(min(self.width, 8), 0.6 * self.width))


class Change(NamedTuple):
    """What some of a round's tasks have learnt."""

    deltas: list[tuple[Array, Array]]  # for each rule, row numbers and their changes
    tallies: Array
    probes: list[Block]  # a few of the rows


class Merged(NamedTuple):
    tables: Array
    # For the first and the second half of the rows: weight, Σy²/2, and the loss under each rule.
    tallies: Array
    harmless: bool = True


def learn_alone(sources: list[Source], order: Order, problem: Problem, tables: Array) -> Merged:
    own = _copy(tables, order.t)
    return Merged(own, _learn(_hands(sources, order, problem, None), order, problem, own))


def learn_beside(sources: list[Source], order: Order, problem: Problem, tables: Array) -> Change:
    own = _copy(tables, order.t)
    probes: list[Block] = []
    tallies = _learn(_hands(sources, order, problem, probes), order, problem, own)
    return Change(_deltas(own, tables, order.boost), tallies, probes)


def pool(changes: list[Change], shape: tuple[int, ...]) -> Change:
    """Several changes as one, so that no worker has to hold those of a whole wide round."""
    blank = np.zeros(shape)
    blank.flags.writeable = False
    tables, tallies, probes = _applied(changes, blank)
    return Change(_deltas(tables, blank, 1.0), tallies, probes)


def merge(changes: list[Change], problem: Problem, tables: Array, t: float) -> Merged:
    after, tallies, probes = _applied(changes, tables)
    hand = Hand(probes, [Cut(0, each.X.shape[0]) for each in probes], problem.coding, None)
    later = t + float(tallies[:, 0].sum())
    harmless = not probes or all(
        _no_worse(
            hand.score(new, rule, problem.transform, later) * hand.weights,
            hand.score(old, rule, problem.transform, t) * hand.weights,
            hand.weights.mean(),
        )
        for rule, old, new in zip(problem.rules, tables, after, strict=True)
    )
    return Merged(after, tallies, harmless)


def _copy(tables: Array, t: float) -> Array:
    """Fresh zeros cost nothing until they are touched."""
    return tables.copy() if t else np.zeros(tables.shape)


def _hands(
    sources: list[Source], order: Order, problem: Problem, probes: list[Block] | None
) -> Iterator[Hand]:
    """The task's rows. The round's tasks take turns to add a few of each block to `probes`."""
    blocks, n_cuts = [], len(order.cuts)
    turns = min(order.width, n_cuts)
    reads = opened(sources)
    for number, cut in enumerate(order.cuts):
        block = next(reads)
        if probes is not None and (number - order.place) % turns == 0:
            size = _PROBE_ROWS // max(order.width, n_cuts) + 1
            step = max((cut.stop - cut.start) // size, 1)
            probes.append(copy_out(block, cut.rows(block.X.shape[0])[::step]))
        if order.mix:
            blocks.append(block)
        else:
            seed = None if order.seed is None else order.seed + number
            yield Hand([block], [cut], problem.coding, seed)
        del block  # before the next is read
    if blocks:
        yield Hand(blocks, order.cuts, problem.coding, order.seed)


def _learn(hands: Iterator[Hand], order: Order, problem: Problem, tables: Array) -> Array:
    """Change `tables`, and return the tallies."""
    tallies, t = np.zeros((2, 2 + len(problem.rules))), order.t
    half = sum(cut.stop - cut.start for cut in order.cuts) // 2
    for hand in hands:
        halves = np.zeros((2, len(hand.weights)))
        halves[0, :half], halves[1, half:] = hand.weights[:half], hand.weights[half:]
        tallies[:, 0] += halves.sum(axis=1)
        tallies[:, 1] += halves @ hand.targets**2 / 2
        for column, (rule, table) in enumerate(zip(problem.rules, tables, strict=True), 2):
            losses = hand.learn(table, rule, problem.transform, t, order.boost)
            with np.errstate(over="ignore", invalid="ignore"):  # the solver looks for divergence
                tallies[:, column] += halves @ losses
        t, half = t + order.boost * float(hand.weights.sum()), max(half - len(hand.weights), 0)
        del hand  # it holds its block
    return tallies


def _deltas(own: Array, shared: Array, boost: float) -> list[tuple[Array, Array]]:
    """(own − shared)/boost where it is not zero. This spoils `own`."""
    deltas, touched = [], np.empty(own.shape[1], np.uint32)
    for table, start in zip(own, shared, strict=True):
        count = extract_delta(table, start, boost, touched)
        deltas.append((touched[:count].copy(), table[:count].copy()))
    return deltas


def _applied(changes: list[Change], tables: Array) -> tuple[Array, Array, list[Block]]:
    tables = tables.copy()
    for change in changes:
        for table, delta in zip(tables, change.deltas, strict=True):
            add_delta(table, *delta)
    tallies = np.sum([change.tallies for change in changes], axis=0)
    return tables, tallies, [probe for change in changes for probe in change.probes]


def _no_worse(new: Array, old: Array, mean_weight: float) -> bool:
    """Whether, on rows it has just learnt, a weight vector is not clearly worse than before."""
    if not np.isfinite(new).all():
        return False
    noise = 3 * np.std(new - old) / np.sqrt(len(new))
    return bool(new.mean() <= 1.01 * old.mean() + min(noise, old.mean()) + 1e-3 * mean_weight)
