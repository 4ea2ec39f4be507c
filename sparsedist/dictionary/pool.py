"""Random signals from the whole data set, drawn in one pass and kept with the workers.

A random batch touches every block. So one pass draws many batches' worth, into *lanes*, however
many blocks the data set has. The lanes follow from the data and the model alone. They are dealt
out as one *hand* for each thread of the cluster, and a round has one task a hand.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block, FitLoop, Held, Rows

_POOL_BYTES = 128 * 2**20
_POOL_BATCHES = 32
_HELD_OUT_ROWS = 8192
_HELD_OUT_SHARE = 0.1
# With fewer rows, a tenth is too few to judge by, and the rest could not spare them.
_FEWEST_ROWS_TO_HOLD_OUT = 2000
# Up to this share, all-zero runs cost less than the passes that would leave them out.
_MOST_SILENCE = 0.5


class Runs(NamedTuple):
    """Lane i has the runs of consecutive rows `values[edges[i] : edges[i + 1]]`."""

    values: Array  # (runs, rows of a run, N)
    edges: Array

    def rows(self) -> tuple[Array, list[int]]:
        """The rows of all runs, one after another, and the edges of the lanes among them."""
        _, run, length = self.values.shape
        return self.values.reshape(-1, length), (run * self.edges).tolist()


class Hand(NamedTuple):
    """Consecutive lanes, from number `first` on."""

    training: Runs
    held_out: Runs
    first: int

    def batch(self, share: float, seed: int) -> Runs:
        """This share of each lane's training runs."""
        if share >= 1:
            return self.training
        chosen = []
        for lane, (start, stop) in enumerate(pairwise(self.training.edges.tolist()), self.first):
            rng, count = np.random.default_rng([seed, lane]), max(1, round(share * (stop - start)))
            drawn = rng.choice(stop - start, count, replace=False, shuffle=False)
            chosen.append(start + np.sort(drawn))
        values = self.training.values.take(np.concatenate(chosen), axis=0)
        return Runs(values, np.cumsum([0, *map(len, chosen)]))


class Pool:
    """Draws runs of `run` consecutive rows. Those held out are the same in every draw.

    `n_lanes` is a power of two.
    """

    def __init__(
        self,
        rows: Rows,
        loop: FitLoop,
        batch_size: int,
        n_lanes: int,
        run: int = 1,
        *,
        may_hold_out: bool = True,
    ) -> None:
        self.rows, self._loop, self._may_hold_out = rows, loop, may_hold_out
        self._run, self._most_lanes = min(run, rows.bounds[1]), n_lanes
        affordable = max(2 * batch_size, _POOL_BYTES * rows.n_rows // rows.n_bytes)
        self._size = min(_POOL_BATCHES * batch_size, affordable)
        self.peak = 0.0  # the largest magnitude in the lanes
        self._n_silent = 0  # the all-zero training runs in the lanes
        self._allot(np.diff(rows.bounds) // self._run, rows.n_rows)

    def skip_silence(self) -> None:
        """If most runs are all zero, draw only the others: zeros neither teach nor test atoms."""
        self.hands(0)
        if self._n_silent * self._run > _MOST_SILENCE * self.n_rows:
            runs = np.array(self.rows.collect(_count_sounding, self._run))
            if runs.any():
                self._allot(runs, int(runs.sum()) * self._run)
                self.hands(0)

    def _allot(self, runs: Array, n_rows: int) -> None:
        """Decide how many of each block's `runs`, of `n_rows` rows in all, a draw takes."""
        self.eligible_share = n_rows / self.rows.n_rows
        held_out = int(min(_HELD_OUT_ROWS, _HELD_OUT_SHARE * n_rows) // self._run)
        self.holds_out = self._may_hold_out and n_rows >= _FEWEST_ROWS_TO_HOLD_OUT and held_out > 0
        self._n_held_out = _spread(held_out * self.holds_out, runs)
        self._n_training = _spread(max(1, self._size // self._run), runs - self._n_held_out)
        self._has_everything = (self._n_training + self._n_held_out == runs).all()
        n_runs = int(self._n_training.sum())
        fewest = min(n_runs, held_out) if self.holds_out else n_runs
        self._n_lanes = min(self._most_lanes, 1 << fewest.bit_length() - 1)
        self.n_rows = n_runs * self._run
        self._hands: dict[int, list[Held]] = {}

    def hands(self, draw: int) -> list[Held]:
        """The hands of the `draw`-th pass. There are a power of two, with as many lanes each."""
        draw = 0 if self._has_everything else draw
        if draw not in self._hands:
            self._hands = {}  # frees the last draw first
            self._hands = {draw: self._deal(draw)}
        return self._hands[draw]

    def _deal(self, draw: int) -> list[Held]:
        graph = self.rows.graph()
        parts = [
            graph.call(
                _draw,
                self.rows.block(graph, i, nest=True),
                self._run,
                self.eligible_share < 1,
                (self._n_held_out[i], self.seed("held out", i)),
                (self._n_training[i], self.seed("pool", draw, i)),
            )
            for i in range(self.rows.n_blocks)
        ]
        # Both have a column for the training runs, and one for those held out.
        blocks = np.cumsum([(0, 0), *zip(self._n_training, self._n_held_out, strict=True)], axis=0)
        lanes = np.arange(self._n_lanes + 1)[:, None] * blocks[-1] // self._n_lanes
        size = max(1, self._n_lanes >> (self.rows.workers.threads() - 1).bit_length())
        hands = []
        for first in range(0, self._n_lanes, size):
            edges = lanes[first : first + size + 1]
            needed = np.flatnonzero(((blocks[:-1] < edges[-1]) & (blocks[1:] > edges[0])).any(1))
            inputs = [parts[i] for i in needed], blocks[needed], edges, first
            hands.append(graph.call(_join, *inputs))
        surveys, held = graph.run([graph.call(_survey, hand) for hand in hands], hands, spread=True)
        peaks, silences = zip(*surveys, strict=True)
        self.peak, self._n_silent = max(peaks), sum(silences)
        return held

    def seed(self, *labels: str | int) -> int:
        """For a task. A generator would not do: a second attempt could find it used."""
        return int(self._loop.rng(*labels).integers(2**63))

    def sample(self, n_rows: int) -> Array:
        """About `n_rows` training rows, on the driver, of which few are all zero."""
        self.skip_silence()
        graph, draw = self.rows.graph(), (n_rows / self.n_rows, self.seed("sample"))
        parts = [graph.call(Hand.batch, hand, *draw) for hand in self.hands(0)]
        return np.concatenate([runs.rows()[0] for runs in graph.run(fetch=parts)[0]])


def _spread(count: float, available: Array) -> Array:
    """Up to `count`, shared among the blocks in proportion to what each has."""
    running = np.cumsum(available) * int(min(count, available.sum())) // available.sum()
    return np.asarray(np.diff(running, prepend=0))


def _runs(block: Block, run: int) -> Array:
    return np.asarray(block.X[: len(block.X) // run * run].reshape(-1, run, block.X.shape[1]))


def _sounds(runs: Array) -> Array:
    """Whether each run has a non-zero value. In most data the first one settles it."""
    first: Array = runs[:, 0, 0] != 0
    if 2 * first.sum() < len(runs):
        return np.asarray(runs.any(axis=(1, 2)))
    first[~first] = runs[~first].any(axis=(1, 2))
    return first


def _count_sounding(block: Block, run: int) -> int:
    return int(_sounds(_runs(block, run)).sum())


def _draw(
    block: Block,
    run: int,
    skips_silence: bool,
    held_out: tuple[int, int],
    training: tuple[int, int],
) -> tuple[Array, Array]:
    """The block's training runs, and those that it holds out."""
    runs, drawn = _runs(block, run), []
    left = np.flatnonzero(_sounds(runs)) if skips_silence else np.arange(len(runs))
    for count, seed in held_out, training:
        chosen, rng = np.zeros(len(left), bool), np.random.default_rng(seed)
        chosen[rng.choice(len(left), count, replace=False, shuffle=False)] = True
        drawn.append(runs.take(left[chosen], axis=0))
        left = left[~chosen]
    return drawn[1], drawn[0]


def _survey(hand: Hand) -> tuple[float, int]:
    """The largest magnitude, and how many training runs are all zero."""
    both = hand.training.values, hand.held_out.values
    peak = max(max(runs.max(initial=0), -runs.min(initial=0)) for runs in both)
    return float(peak), int((~_sounds(both[0])).sum())


def _join(parts: list[tuple[Array, Array]], starts: Array, edges: Array, first: int) -> Hand:
    """The runs between the `edges`, from parts that begin at `starts` among all that were drawn."""

    def runs(kind: int) -> Runs:
        cuts = (edges[[0, -1], kind] - starts[:, [kind]]).clip(min=0)
        values = [part[kind][start:stop] for part, (start, stop) in zip(parts, cuts, strict=True)]
        return Runs(np.concatenate(values), edges[:, kind] - edges[0, kind])

    return Hand(runs(0), runs(1), first)
