"""The accelerated schedule: over-relaxed least-squares steps with momentum, on random batches.

Codes start with a quarter of their atoms and grow. The step then holds until the held-out error
levels off, and finally falls to zero, which averages out the noise of the batches.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.dictionary.learning import Encoder, Plateau, Settings, State
from sparsedist.dictionary.pool import Hand, Pool, Runs
from sparsedist.dictionary.statistics import Statistics, Totals, gather, merge
from sparsedist.dictionary.update import (
    damping_for,
    least_squares_step,
    normalised,
    replace_weak_atoms,
)
from sparsedist.engine import FitLoop, Outcome, Rows, Step, add

# An iteration is one graph of this many rounds, so a cluster waits for the driver less often.
ROUNDS = 5
_RAMP_ITERATIONS = 2
_COOLING_ITERATIONS = 3
_ITERATIONS_A_DRAW = 10
_RELAXATION, _MOMENTUM = 1.8, 0.5
# A plateau must last for this many signals a round, or for this many iterations.
_PATIENCE_ROWS, _MOST_PATIENCE = 16384, 8
# A lane is the least work that is worth a task, and far more than adding up its statistics.
_LANE_SECONDS, _LANE_SECONDS_A_STATISTIC, _MOST_LANES = 0.004, 1.2e-8, 1024
_WORTH_TWO_LANES_SECONDS = 0.001


class _Round(NamedTuple):
    sparsity: float  # as a share of the full one
    momentum: bool
    step: float
    replaces: bool


def lane_count(settings: Settings, shape: tuple[int, int], rows: Rows) -> int:
    """How many tasks a batch is worth at most: a power of two."""
    n_entries = min(settings.batch_size, rows.n_rows) * rows.n_features
    seconds = n_entries * settings.encoder.seconds_per_entry(shape)
    n_pieces = shape[0] * shape[1] // rows.n_features
    least = max(_LANE_SECONDS, _LANE_SECONDS_A_STATISTIC * n_pieces * (n_pieces / 2 + shape[1]))
    count = int(np.clip(seconds / least, 1 + (seconds > _WORTH_TWO_LANES_SECONDS), _MOST_LANES))
    return 1 << count.bit_length() - 1


def learn_accelerated(
    name: str, pool: Pool, loop: FitLoop, settings: Settings, start: Callable[[], Array], cold: bool
) -> Outcome[State]:
    """From `start()`, which needs no ramp unless it is a `cold` guess."""
    ramp = min(_RAMP_ITERATIONS, settings.max_iter // 2) * cold
    cooling = min(_COOLING_ITERATIONS, settings.max_iter - ramp)
    pool.skip_silence()
    share = settings.batch_size / pool.n_rows
    patience = min(-(-_PATIENCE_ROWS // min(settings.batch_size, pool.n_rows)), _MOST_PATIENCE)

    def schedule(number: int, last: int) -> _Round:
        step = min(1, (last * ROUNDS - number) / (cooling * ROUNDS + 1))
        sparsity = min(1, 0.25 + 0.75 * number / (ramp * ROUNDS)) if ramp else 1
        replaces = settings.replace_atoms and number % ROUNDS == 0 and step == 1 and sparsity == 1
        return _Round(sparsity, number >= 2, step, replaces)

    def iterate(state: State, done: int) -> Step[State]:
        graph, hands = pool.rows.graph(), pool.hands(done // _ITERATIONS_A_DRAW)
        shared, current = graph.value(settings), graph.value(state._replace(plateau=Plateau()))
        for number in range(done * ROUNDS, (done + 1) * ROUNDS):
            plan = schedule(number, state.last or settings.max_iter)
            study = current, settings.encoder.thinned(plan.sparsity), share, pool.peak
            parts = [graph.call(_study, hand, *study, pool.seed(name, number)) for hand in hands]
            parts = parts if len(parts) <= 8 else [graph.combine(parts, merge)]
            current = graph.call(_advance, current, parts, shared, plan)
        test = current, settings.encoder, pool.holds_out, pool.peak
        (moved, *results), _ = graph.run([current, *(graph.call(_test, x, *test) for x in hands)])
        totals = add([lane for hand in results for lane in hand])
        state = moved._replace(plateau=state.plateau.after(totals, moved.atoms, settings))
        if state.last is None and done >= ramp and state.plateau.length >= patience:
            state = state._replace(last=min(done + 1 + cooling, settings.max_iter))
        metrics = totals.metrics("held_out_" * pool.holds_out)
        is_last = done + 1 == (state.last or settings.max_iter)
        return Step(state.at_its_best() if is_last else state, metrics, done + 1 == state.last)

    return loop.iterate(name, lambda: State.at(start()), iterate, settings.max_iter)


def _study(
    hand: Hand, state: State, encoder: Encoder, share: float, peak: float, seed: int
) -> Statistics:
    lanes = _coded(hand.batch(share, seed), encoder, state.atoms)
    return _merged(lambda at: gather(*lanes[at], state.atoms, peak=peak), 0, len(lanes))


def _test(hand: Hand, state: State, encoder: Encoder, holds_out: bool, peak: float) -> list[Totals]:
    lanes = _coded(hand.held_out if holds_out else hand.training, encoder, state.atoms)
    return [gather(X, codes, state.atoms, peak=peak).totals for X, codes in lanes]


def _coded(runs: Runs, encoder: Encoder, atoms: Array) -> list[tuple[Array, Csr]]:
    X, edges = runs.rows()
    lanes = (X[start:stop] for start, stop in pairwise(edges))
    return list(zip(lanes, encoder.encode_apart(X, edges, atoms), strict=True))


def _merged(part: Callable[[int], Statistics], start: int, stop: int) -> Statistics:
    """Sums go by halves, within hands and between them, so any deal gives the same bits."""
    if (middle := (start + stop) // 2) == start:
        return part(start)
    return merge([_merged(part, start, middle), _merged(part, middle, stop)])


def _advance(state: State, parts: list[Statistics], settings: Settings, plan: _Round) -> State:
    statistics, structure = _merged(parts.__getitem__, 0, len(parts)), settings.structure
    energies = statistics.atom_energies(len(state.atoms))
    step = least_squares_step(statistics, len(energies), structure, damping_for(energies))
    velocity = step.astype(np.float64, order="C")
    if plan.momentum:
        velocity = _MOMENTUM * state.velocity + _RELAXATION * velocity
    atoms = normalised(state.atoms + plan.step * velocity, structure)
    # Motion along an atom only changes its length.
    velocity = velocity - np.einsum("kj,kj->k", velocity, atoms)[:, None] * atoms
    if plan.replaces:
        atoms, before = replace_weak_atoms(atoms, statistics, structure), atoms
        velocity[(atoms != before).any(axis=1)] = 0
    return state._replace(
        atoms=atoms, velocity=velocity, energies=energies / statistics.totals.n_rows
    )
