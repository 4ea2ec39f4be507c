"""One graph over both sides of the matrix: the row blocks and the column shards."""

from collections.abc import Callable, Sequence
from itertools import islice
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.completion.observed import Entries, Observed
from sparsedist.completion.shards import Factor, Piece, Shards, add_pieces, gathered, pieces
from sparsedist.completion.sparse_products import row_slices, zero_factor
from sparsedist.engine import PerBlock, Ref


class Report(NamedTuple):
    """What a block returns from a `Round.exchange`."""

    sums: Any
    arrays: tuple[Array, ...]  # with a row for each of the block's columns
    left: Array | None = None  # stays with the block


class Exchange(NamedTuple):
    sums: Ref
    pieces: PerBlock  # a whole `Piece` for each shard
    left: PerBlock


class Round:
    """A graph in the making. The `PerBlock`s that it returns are promises, until `run`."""

    def __init__(self, data: Observed, shards: Shards) -> None:
        self._data, self._bounds, self._lineage = data, shards.bounds, 0
        self._graph = data.rows.graph()
        self.call, self.value = self._graph.call, self._graph.value

    def each_shard(self, function: Callable[..., Any], *args: Any) -> PerBlock:
        """Call `function` for each shard, on its part of any `PerBlock`, or list of them."""
        indices = range(len(self._bounds) - 1)
        return PerBlock([self.call(function, *self._parts(args, index)) for index in indices])

    def total(self, function: Callable[..., Any], *args: Any) -> Ref:
        """The sum of `each_shard`."""
        return self._graph.combine(self.each_shard(function, *args).parts)

    def turned(self, factor: Factor) -> PerBlock:
        """The factor's own shards, padded to whole vectors."""
        return self.each_shard(_turned, factor.parts, self.value(factor.turn))

    def sum(
        self, function: Callable[..., Any], right: PerBlock, left: PerBlock | None, model: Any
    ) -> Ref:
        """The sum over the blocks of `function(entries, right, left, model)`."""
        results = self._each_block(function, None, [right], [left, self.value(model)])
        return self._graph.combine(results)

    def exchange(
        self, function: Callable[..., Report], rights: Sequence[PerBlock], *args: Any
    ) -> Exchange:
        """Call `function(entries, *rights, *args)` for each block, and add up the reports."""
        results = self._each_block(function, self._bounds, rights, args)
        left, *shares = (
            [self.call(getitem, result, index) for result in results]
            for index in range(len(self._bounds))
        )
        totals = [
            self._graph.combine(each, add_pieces) if each[1:] else self.call(add_pieces, each)
            for each in shares
        ]
        return Exchange(self.call(_sums, totals[0]), PerBlock(totals), PerBlock(left))

    def run(self, *wanted: Any) -> list[Any]:
        """Compute: a `PerBlock` stays with the workers, and the rest comes to the driver."""
        fetch = [each for each in wanted if not isinstance(each, PerBlock)]
        keep = [part for each in wanted if isinstance(each, PerBlock) for part in each.parts]
        values, held = map(iter, self._graph.run(fetch, keep))
        return [
            PerBlock(list(islice(held, len(each.parts))), self._lineage + 1)
            if isinstance(each, PerBlock)
            else next(values)
            for each in wanted
        ]

    def _each_block(
        self,
        function: Callable[..., Any],
        bounds: tuple[int, ...] | None,
        rights: Sequence[PerBlock],
        args: Sequence[Any],
    ) -> list[Ref]:
        job, shards = (function, bounds, len(rights)), [list(each.parts) for each in rights]
        return [
            self._data.call(self._graph, index, _visit, job, *shards, *self._parts(args, index))
            for index in range(self._data.rows.n_blocks)
        ]

    def _parts(self, args: Sequence[Any], index: int) -> list[Any]:
        def part(arg: Any) -> Any:
            if isinstance(arg, PerBlock):
                self._lineage = max(self._lineage, arg.lineage)
                return arg.parts[index]
            return self._parts(arg, index) if isinstance(arg, list) else arg

        return [part(arg) for arg in args]


def _visit(entries: Entries, job: tuple[Any, tuple[int, ...] | None, int], *args: Any) -> Any:
    function, bounds, n_rights = job
    rights = [gathered(shards, entries.columns) for shards in args[:n_rights]]
    result = function(entries, *rights, *args[n_rights:])
    if bounds is None:
        return result
    return result.left, *pieces(result.arrays, result.sums, entries.columns, bounds)


def _turned(part: Array, turn: Array) -> Array:
    out = zero_factor(len(part), turn.shape[1])
    # In float64, as a turn that orthonormalises may cancel several digits.
    for rows in row_slices(part):
        out[rows, : turn.shape[1]] = part[rows].astype(np.float64) @ turn
    return out


def _sums(piece: Piece) -> Any:
    return piece.sums
