"""The column side of a fit: factors cut into ranges of columns, which the workers hold.

A block gathers the rows that it needs from the shards, and sends each shard its piece of a result.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.completion.sparse_products import zero_factor
from sparsedist.engine import PerBlock, Rows, add
from sparsedist.kernels.jit import kernel

_MOST_COLUMNS = 65_536
_WORTH_TWO_SHARDS = 4096


class Factor(NamedTuple):
    """The matrix `vstack(parts) @ turn`, with a row for each column of X."""

    parts: PerBlock
    turn: Array

    @property
    def width(self) -> int:
        return int(self.turn.shape[1])

    def first(self, count: int) -> "Factor":
        return Factor(self.parts, self.turn[:, :count])


class Shards:
    """The ranges. As with blocks, they follow from the data's shape alone."""

    def __init__(self, rows: Rows, counts: Array) -> None:
        self._rows, self._counts, n = rows, counts, len(counts)
        count = max(-(-n // _MOST_COLUMNS), 1 if n < _WORTH_TWO_SHARDS else 2)
        self.bounds = tuple(n * index // count for index in range(count + 1))

    @cached_property
    def counts(self) -> PerBlock:
        """Each column's entries over their mean, as (n, 1) shards. Other shards settle by them."""
        placed = self.place(self._counts[:, None] / self._counts.mean()).parts
        return PerBlock(self._rows.workers.spread(placed.parts))

    @property
    def nothing(self) -> Factor:
        """The factor of rank zero."""
        return Factor(self.counts, np.zeros((1, 0)))

    def place(self, whole: Array) -> Factor:
        parts = [np.ascontiguousarray(whole[a:b], np.float32) for a, b in pairwise(self.bounds)]
        return Factor(self._rows.place(parts), np.eye(whole.shape[1]))


class Piece(NamedTuple):
    """What some blocks contribute to one shard of `size` columns."""

    size: int
    columns: Array | None  # within the shard, for each row of the arrays; None stands for all
    arrays: tuple[Array, ...]
    sums: Any  # the blocks' small statistics, which travel with the first shard's piece


def gathered(shards: Sequence[Array], columns: Array) -> Array:
    """The rows of the padded shards at the ascending `columns`, and then a row of zeros."""
    out, first = zero_factor(len(columns) + 1, shards[0].shape[1]), 0
    for shard in shards:
        a, b = np.searchsorted(columns, (first, first + len(shard)))
        # Any mode but the default writes straight to `out`.
        np.take(shard, columns[a:b] - first, axis=0, out=out[a:b], mode="clip")
        first += len(shard)
    return out


def pieces(
    arrays: Sequence[Array], sums: Any, columns: Array, bounds: Sequence[int]
) -> list[Piece]:
    """Cut 2-D float32 `arrays`, which have a row for each of the ascending `columns`."""
    cuts = np.searchsorted(columns, bounds)
    return [
        Piece(
            stop - start,
            None if b - a == stop - start else columns[a:b] - start,
            tuple(array[a:b] for array in arrays),
            None if start else sums,
        )
        for (start, stop), (a, b) in zip(pairwise(bounds), pairwise(cuts), strict=True)
    ]


def add_pieces(parts: Sequence[Piece]) -> Piece:
    """Their sum, with a row for every column of the shard."""
    first, sums = parts[0], add([part.sums for part in parts])
    if all(part.columns is None for part in parts):
        return Piece(first.size, None, add([part.arrays for part in parts]), sums)
    totals = tuple(np.zeros((first.size, each.shape[1]), np.float32) for each in first.arrays)
    for part in parts:
        columns = np.arange(part.size) if part.columns is None else part.columns
        for total, array in zip(totals, part.arrays, strict=True):
            _add_rows(total, *read_only((columns, array)))
    return Piece(first.size, None, totals, sums)


@kernel
def _add_rows(total: Array, places: Array, rows: Array) -> None:
    for k in range(len(places)):
        j = np.uint32(places[k])
        for at in range(rows.shape[1]):
            total[j, at] += rows[k, at]
