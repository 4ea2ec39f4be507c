"""The loop over passes, the sweep over λ in the first of them, and the verdict on the last."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Outcome, Rows, Step
from sparsedist.errors import InputError
from sparsedist.linear.rules import Rule
from sparsedist.linear.solver import DIVERGED, Passes, Position
from sparsedist.linear.state import State, scaled_weights
from sparsedist.linear.tasks import Problem

# A model has diverged if it ends this many times worse than one that knows nothing.
_HOPELESS = 100


class Training(NamedTuple):
    position: Position
    alpha: float | None  # the winner of a sweep
    path: list[dict[str, float]]
    curve: Array  # (half-rounds of the first pass, 2): the weight of each, and its summed loss
    loss: float  # the mean over the last pass


def train(
    passes: Passes,
    state: State,
    rules_for: Callable[[State, float | None], tuple[Rule, ...]],
    sweep: list[float],
    max_iter: int,
    tol: float | None,
) -> Outcome[Training]:
    """Learn on from `state`, with all of the `sweep` side by side during the first pass."""
    transform = state.scaling.transform(passes.rows)
    unit = state.coding.spread**2  # of the losses, which are reported in the user's units

    def start() -> Training:
        position = passes.start(state.tables, state.t, len(sweep) or 1)
        return Training(position, None, [], np.empty(0), math.inf)

    def step(before: Training, done: int) -> Step[Training]:
        sweeping = bool(sweep) and done == 0
        alphas = sweep if sweeping else [before.alpha]
        rules = tuple(rule for alpha in alphas for rule in rules_for(state, alpha))
        position = passes.run(Problem(rules, transform, state.coding), before.position, done)
        after = before._replace(position=position)
        if sweeping:
            after = _keep_best(passes.rows, after, sweep, rules, unit)
        tallies = after.position.tallies
        curve = np.stack([tallies[:, 0], unit * tallies[:, 2:].sum(axis=1)], axis=1)
        loss = curve[:, 1].sum() / curve[:, 0].sum()
        after = after._replace(loss=loss, curve=before.curve if done else curve)
        finished = done + 1 == max_iter if tol is None else loss > before.loss * (1 - tol)
        return Step(after, {"loss": loss}, finished)

    outcome = passes.loop.iterate("passes", start, step, max_iter)
    weight, ignorant, *losses = _second_half(outcome.state.position.tallies)
    if max(losses) > _HOPELESS * max(ignorant, weight):
        raise InputError(DIVERGED)
    return outcome


def _second_half(tallies: Array) -> Array:
    late: Array = tallies[len(tallies) // 2 :].sum(axis=0)
    return late if late[0] else tallies.sum(axis=0)


def _keep_best(
    rows: Rows, training: Training, alphas: list[float], rules: tuple[Rule, ...], unit: float
) -> Training:
    """Keep the λ that best predicted the second half of the pass before learning it."""
    position = training.position
    tables, late = rows.fetch(position.tables)[0], _second_half(position.tallies)
    losses = unit * late[2:].reshape(len(alphas), -1).sum(axis=1) / late[0]
    weights = scaled_weights(tables, rules, position.t)[:, :-1]
    counts = np.count_nonzero(weights, axis=1).reshape(len(alphas), -1).sum(axis=1)
    path = [
        {"alpha": alpha, "loss": float(loss), "n_nonzero": int(count)}
        for alpha, loss, count in zip(alphas, losses, counts, strict=True)
    ]
    best = len(alphas) - 1 - int(np.argmin(losses[::-1]))  # of equals, the sparsest
    own = np.arange(len(rules)).reshape(len(alphas), -1)[best]
    tallies = position.tallies[:, [0, 1, *(own + 2)]]
    position = position._replace(tables=rows.place([tables[own]]), tallies=tallies)
    return training._replace(position=position, alpha=alphas[best], path=path)
