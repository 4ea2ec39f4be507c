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
_MOST_TASK_BYTES = 256 * 2**20
# Below these, a task costs more to start and merge than it saves, and its model is too noisy.
_LEAST_TASK_ENTRIES, _LEAST_TASK_ROWS = 1_000_000, 2_000
_MOST_AUTOMATIC_TASKS = 256


def rounds_for(tasks: int) -> int:
    """How often in a pass so many tasks must merge to stay close to a sequential run."""
    return 4 if tasks <= 2 else 8 if tasks <= 4 else 16


def automatic_tasks(rows: Rows) -> int:
    """One task for each thread, as far as the data gives each enough to do."""
    # A task copies and scans the whole state, which costs about as much as two entries a feature.
    least_entries = max(_LEAST_TASK_ENTRIES, 4 * rows.n_features)
    slots = min(rows.n_entries // least_entries, rows.n_rows // _LEAST_TASK_ROWS)
    most = min(rows.workers.threads(), _MOST_AUTOMATIC_TASKS)
    return max(k for k in range(1, most + 1) if k == 1 or k * rounds_for(k) <= slots)


def count_slots(rows: Rows, tasks: int, *, ordered: bool) -> int:
    # The last of a few rounds in time order would leave the model a long way behind.
    rounds = 2 if tasks == 1 else 16 if ordered else rounds_for(tasks)
    rounds = max(rounds, math.ceil(rows.n_bytes / _MOST_TASK_BYTES / tasks))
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
        firsts = range(n_groups) if rng is None else rng.permutation(n_groups).tolist()
        self._groups = [range(first, n_blocks, n_groups) for first in firsts]
        self._turns = [None if rng is None else int(rng.integers(size)) for size in self._sizes]
        self._edges = [0, *accumulate(sum(self._sizes[i] for i in each) for each in self._groups)]
        # A round's tasks work far apart on the line, and so on blocks that different workers hold.
        lanes = 1 if rng is None or mix else tasks
        self._stretches = np.argsort(np.arange(n_slots) % math.ceil(n_slots / lanes), kind="stable")

    def span(self, slot: int) -> tuple[int, int]:
        """Where on the line a slot starts and stops."""
        stretch, n_rows = int(self._stretches[slot]), self._edges[-1]
        return stretch * n_rows // self.n_slots, (stretch + 1) * n_rows // self.n_slots

    def cuts(self, slot: int) -> dict[int, Cut]:
        """The rows of a slot, by block."""
        start, stop = self.span(slot)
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
