"""Choose the step size and the number of passes by trying them on a sample.

Both follow the strength of the signal, which no statistic of X shows. From noisy to well-separated
data the best step varies tenfold, and a second pass turns from harm into help.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block, Rows
from sparsedist.linear import defaults
from sparsedist.linear.hands import Cut, Hand
from sparsedist.linear.reader import together
from sparsedist.linear.rules import RDA, Rule
from sparsedist.linear.schedule import Schedule
from sparsedist.linear.state import State
from sparsedist.linear.tasks import Problem

_STEPS = (0.25, 0.5, 1.0, 2.0)  # as multiples of the rule of thumb
# With fewer rows a trial is a lottery. More are used while they are a small share of the fit.
FEWEST_ROWS, _USUAL_ROWS, _MOST_ROWS, _SHARE = 1000, 4000, 32_000, 1 / 32
_TRIAL_PASSES = 5
# RDA's step shrinks even for features yet to occur, so in a long fit a near tie goes to the longer.
_RDA_SLACK = 0.005


class Pilot:
    """Trials on the same rows whatever the seed, in file order if the fit is `ordered`."""

    def __init__(
        self,
        rows: Rows,
        rules_for: Callable[[State], tuple[Rule, ...]],
        *,
        mix: bool,
        ordered: bool,
    ) -> None:
        size = np.clip(rows.n_rows * _SHARE, _USUAL_ROWS, _MOST_ROWS)
        n_slots, rng = max(1, round(rows.n_rows / size)), np.random.default_rng(0)
        cuts = Schedule(rows.bounds, n_slots, 1, rng, mix=mix or ordered).cuts(0)
        [self._share] = together(rows, rows.graph(), [cuts])
        self._rows, self._rules_for, self._seed = rows, rules_for, None if ordered else 0
        self._size = rows.n_rows / n_slots

    def with_best_step(self, state: State) -> State:
        slack = 0.0
        if self._rules_for(state)[0].solver == RDA:
            slack = _RDA_SLACK if self._size < self._rows.n_rows / 4 else 0.0
            entrants = [state._replace(gamma=state.gamma / step**2) for step in _STEPS]
        else:
            entrants = [state._replace(eta=state.eta * step) for step in _STEPS]
        losses = np.nan_to_num(self._run(_progressive_loss, entrants), nan=np.inf)
        if losses.min() == losses.max():
            return state
        return entrants[int(np.flatnonzero(losses <= losses.min() * (1 + slack))[-1])]

    def repeating_harms(self, state: State) -> bool:
        """Whether more passes than one clearly overfit."""
        [rises] = self._run(_rise_with_passes, [state])
        return bool(rises.mean() > rises.std() / np.sqrt(len(rises)))

    def _run(self, trial: Callable[..., Any], entrants: list[State]) -> list[Any]:
        graph, transform = self._rows.graph(), entrants[0].scaling.transform(self._rows)
        blocks, cuts = self._share
        # The automatic penalty, so that the steps are the same for every λ that the user tries.
        floor = defaults.total_penalty(self._size)
        penalty = {"l1": floor / self._size, "least_threshold": floor}
        results = []
        for entrant in entrants:
            rules = tuple(rule._replace(**penalty) for rule in self._rules_for(entrant))  # type: ignore[arg-type]
            problem = graph.value(Problem(rules, transform, entrant.coding))
            results.append(graph.call(trial, blocks, graph.value(cuts), self._seed, problem))
        return graph.run(fetch=results)[0]


def _progressive_loss(
    blocks: list[Block], cuts: tuple[Cut, ...], seed: int | None, problem: Problem
) -> float:
    """The loss on the second half of the rows: the first says more about the start than the end."""
    hand, total = Hand(blocks, cuts, problem.coding, seed), 0.0
    for rule in problem.rules:
        losses = hand.learn(_blank_table(blocks), rule, problem.transform, 0.0, 1.0) * hand.weights
        total += losses[len(losses) // 2 :].sum()
    return total


def _rise_with_passes(
    blocks: list[Block], cuts: tuple[Cut, ...], seed: int | None, problem: Problem
) -> Array:
    """For each of the last quarter of the rows, how its loss changes as the rest is repeated."""
    hand = Hand(blocks, cuts, problem.coding, seed)
    learnt, held_out = hand.split(len(hand.weights) * 3 // 4)
    rises, weight = np.zeros(len(held_out.weights)), float(learnt.weights.sum())
    for rule in problem.rules:
        table, losses = _blank_table(blocks), []
        for done in range(_TRIAL_PASSES):
            learnt.learn(table, rule, problem.transform, done * weight, 1.0)
            losses.append(held_out.score(table, rule, problem.transform, (done + 1) * weight))
        rises += (losses[-1] - losses[0]) * held_out.weights
    return rises


def _blank_table(blocks: list[Block]) -> Array:
    return np.zeros((blocks[0].X.shape[1] + 1, 2))
