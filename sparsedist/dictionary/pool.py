"""Random signals from the whole data set, drawn in one pass and kept with the workers.

A random batch touches every block. So one pass draws many batches' worth, into a few *lanes*; each
round then has one task a lane, however many blocks the data set has.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block, FitLoop, Rows
from sparsedist.engine.graph import Held

_POOL_BYTES = 128 * 2**20
_POOL_BATCHES = 32
_HELD_OUT_ROWS = 8192
_HELD_OUT_SHARE = 0.1
# With fewer rows, a tenth is too few to judge by, and the rest could not spare them.
_FEWEST_ROWS_TO_HOLD_OUT = 2000
# Up to this share, all-zero runs cost less than the passes that would leave them out.
_MOST_SILENCE = 0.5


class Lane(NamedTuple):
    """Runs of consecutive rows, each array (runs, rows of a run, N)."""

    training: Array
    held_out: Array

    def batch(self, share: float, seed: int) -> Array:
        """This share of the training runs, one after another."""
        runs = self.training
        if share < 1:
            rng = np.random.default_rng(seed)
            chosen = rng.choice(len(runs), round(share * len(runs)), replace=False, shuffle=False)
            runs = runs.take(np.sort(chosen), axis=0)
        return runs.reshape(-1, runs.shape[2])


class Pool:
    """Draws runs of `run` consecutive rows. Those held out are the same in every draw."""

    def __init__(
        self, rows: Rows, loop: FitLoop, batch_size: int, n_lanes: int, run: int = 1
    ) -> None:
        self.rows, self._loop = rows, loop
        self._run, self._n_lanes = min(run, rows.bounds[1]), min(n_lanes, rows.n_blocks)
        affordable = max(2 * batch_size, _POOL_BYTES * rows.n_rows // rows.n_bytes)
        self._size = min(_POOL_BATCHES * batch_size, affordable)
        self.peak = 0.0  # the largest magnitude in the lanes
        self._n_silent = 0  # the all-zero training runs in the lanes
        self._allot(np.diff(rows.bounds) // self._run, rows.n_rows)

    def skip_silence(self) -> None:
        """If most runs are all zero, draw only the others: zeros neither teach nor test atoms."""
        self.lanes(0)
        if self._n_silent * self._run > _MOST_SILENCE * self.n_rows:
            runs = np.array(self.rows.collect(_count_sounding, self._run))
            if runs.any():
                self._allot(runs, int(runs.sum()) * self._run)

    def _allot(self, runs: Array, n_rows: int) -> None:
        """Decide how many of each block's `runs`, of `n_rows` rows in all, a draw takes."""
        self.eligible_share = n_rows / self.rows.n_rows
        held_out = min(_HELD_OUT_ROWS, _HELD_OUT_SHARE * n_rows) // self._run
        self.holds_out = n_rows >= _FEWEST_ROWS_TO_HOLD_OUT and held_out > 0
        self._n_held_out = _spread(held_out * self.holds_out, runs)
        self._n_training = _spread(max(1, self._size // self._run), runs - self._n_held_out)
        self._has_everything = (self._n_training + self._n_held_out == runs).all()
        self.n_rows = int(self._n_training.sum()) * self._run
        self._lanes: dict[int, list[Held]] = {}

    def lanes(self, draw: int) -> list[Held]:
        """The lanes of the `draw`-th pass."""
        draw = 0 if self._has_everything else draw
        if draw not in self._lanes:
            self._lanes = {}
            graph = self.rows.graph()
            parts = [
                graph.call(
                    _draw,
                    self.rows.block(graph, i),
                    self._run,
                    self.eligible_share < 1,
                    (self._n_held_out[i], self.seed("held out", i)),
                    (self._n_training[i], self.seed("pool", draw, i)),
                )
                for i in range(self.rows.n_blocks)
            ]
            edges = np.linspace(0, len(parts), self._n_lanes + 1).astype(int).tolist()
            joined = [graph.call(_join, parts[start:stop]) for start, stop in pairwise(edges)]
            surveys, lanes = graph.run([graph.call(_survey, lane) for lane in joined], joined)
            peaks, silences = zip(*surveys, strict=True)
            self.peak, self._n_silent = max(peaks), sum(silences)
            self._lanes = {draw: self.rows.workers.spread(lanes)}
        return self._lanes[draw]

    def seed(self, *labels: str | int) -> int:
        """For a task. A generator would not do: a second attempt could find it used."""
        return int(self._loop.rng(*labels).integers(2**63))

    def share_for(self, n_rows: int) -> float:
        """The share of each lane that makes about `n_rows` rows in all, and never none."""
        return max(n_rows, self._run * self._n_lanes) / self.n_rows

    def sample(self, n_rows: int) -> Array:
        """About `n_rows` training rows, on the driver."""
        graph, share = self.rows.graph(), self.share_for(n_rows)
        parts = [
            graph.call(Lane.batch, lane, share, self.seed("sample", i))
            for i, lane in enumerate(self.lanes(0))
        ]
        return np.concatenate(graph.run(fetch=parts)[0])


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
) -> Lane:
    runs, drawn = _runs(block, run), []
    left = np.flatnonzero(_sounds(runs)) if skips_silence else np.arange(len(runs))
    for count, seed in held_out, training:
        chosen, rng = np.zeros(len(left), bool), np.random.default_rng(seed)
        chosen[rng.choice(len(left), count, replace=False, shuffle=False)] = True
        drawn.append(runs.take(left[chosen], axis=0))
        left = left[~chosen]
    return Lane(held_out=drawn[0], training=drawn[1])


def _survey(lane: Lane) -> tuple[float, int]:
    """The largest magnitude, and how many training runs are all zero."""
    peak = max(max(runs.max(initial=0), -runs.min(initial=0)) for runs in lane)
    return float(peak), int((~_sounds(lane.training)).sum())


def _join(parts: list[Lane]) -> Lane:
    return Lane(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
