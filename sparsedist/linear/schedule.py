"""Which rows each task of a pass learns from.

A pass is cut into equal *slots*, a task's worth each. Blocks are put into groups and the groups
end to end; a slot is a stretch of that line, and takes the same share of every block in a group.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from sparsedist.engine import Rows
from sparsedist.linear.hands import Cut

# Sorted input is mixed from this many blocks at once, spread over the whole data set.
_GROUP_BLOCKS = 64
# A task that mixes its rows must hold them all.
_MOST_TASK_BYTES, _MOST_MIXED_BYTES = 256 * 2**20, 128 * 2**20
# Below these, a task costs more to start and merge than it saves, and its model is too noisy.
_LEAST_TASK_ENTRIES, _LEAST_TASK_ROWS = 1_000_000, 2_000
_MOST_AUTOMATIC_TASKS = 256
# What a row costs besides its entries.
_ENTRIES_A_ROW = 32


def rounds_for(tasks: int) -> int:
    """How often in a pass so many tasks must merge to stay close to a sequential run."""
    return 4 if tasks <= 2 else 8 if tasks <= 4 else 16


def automatic_tasks(rows: Rows, n_vectors: int) -> int:
    """One task for each thread, as far as the data gives each enough to do."""
    # A task copies and scans the whole state, which costs about as much as two entries a feature.
    least_entries = max(_LEAST_TASK_ENTRIES // n_vectors, 4 * rows.n_features)
    entries = rows.n_entries + _ENTRIES_A_ROW * rows.n_rows
    slots = min(entries // least_entries, rows.n_rows // _LEAST_TASK_ROWS)
    most = min(rows.workers.threads(), _MOST_AUTOMATIC_TASKS)
    return max(k for k in range(1, most + 1) if k == 1 or k * rounds_for(k) <= slots)


def count_slots(rows: Rows, tasks: int, *, ordered: bool, mix: bool) -> int:
    # The last of a few rounds in time order would leave the model a long way behind.
    rounds = 1 if tasks == 1 else 16 if ordered else rounds_for(tasks)
    most_bytes = _MOST_MIXED_BYTES if mix else _MOST_TASK_BYTES
    rounds = max(rounds, math.ceil(rows.n_bytes / most_bytes / tasks))
    return min(rounds * tasks, rows.n_rows)


class Schedule:
    """The slots of one pass: in file order if `rng` is None, else shuffled.

    Unless asked to `mix`, a slot stays within as few blocks as it can, so that little data moves.
    """

    def __init__(
        self,
        bounds: Sequence[int],
        n_slots: int,
        tasks: int,
        rng: np.random.Generator | None,
        *,
        mix: bool,
    ) -> None:
        self.n_slots = n_slots
        self._sizes = [stop - start for start, stop in pairwise(bounds)]
        n_blocks = len(self._sizes)
        n_groups = math.ceil(n_blocks / _GROUP_BLOCKS) if mix else n_blocks
        # A round's tasks each keep to their own range of blocks, which one worker holds.
        lanes = 1 if rng is None or mix else tasks
        firsts = list(range(n_groups))
        if rng is not None:
            lane_of = np.arange(n_groups) * lanes // n_groups
            firsts = np.argsort(lane_of + rng.random(n_groups)).tolist()
        self._groups = [range(first, n_blocks, n_groups) for first in firsts]
        self._turns = [None if rng is None else int(rng.integers(size)) for size in self._sizes]
        self._edges = [0, *accumulate(sum(self._sizes[i] for i in each) for each in self._groups)]
        self._stretches = np.argsort(np.arange(n_slots) % math.ceil(n_slots / lanes), kind="stable")
        self._seeds = None if rng is None else rng.integers(2**62, size=n_slots)

    def seed(self, slot: int) -> int | None:
        """For the order of the slot's rows."""
        return None if self._seeds is None else int(self._seeds[slot])

    def _span(self, slot: int) -> list[int]:
        """Where on the line a slot starts and stops: between groups, if it has several."""
        stretch, n_groups = int(self._stretches[slot]), len(self._groups)
        if n_groups >= 4 * self.n_slots:
            return [self._edges[end * n_groups // self.n_slots] for end in (stretch, stretch + 1)]
        return [end * self._edges[-1] // self.n_slots for end in (stretch, stretch + 1)]

    def cuts(self, slot: int) -> dict[int, Cut]:
        """The rows of a slot, by block."""
        start, stop = self._span(slot)
        cuts = {}
        for group in range(
            bisect_right(self._edges, start) - 1, bisect_right(self._edges, stop - 1)
        ):
            first, last = self._edges[group : group + 2]
            ends = max(start, first) - first, min(stop, last) - first
            blocks, size = self._groups[group], last - first
            for place, block in enumerate(blocks):
                # Each block rounds at another point, so that slots come out even.
                phase = place * size // len(blocks)
                low, high = ((end * self._sizes[block] + phase) // size for end in ends)
                if low < high:
                    cuts[block] = Cut(low, high, self._turns[block])
        return cuts
