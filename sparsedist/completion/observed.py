"""Rounds over the observed entries, with some held out and the rest standardised."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.completion.entries import (
    is_held_out,
    keep_entries,
    observed_entries,
    rows_of_entries,
    touched_columns,
)
from sparsedist.completion.scaling import RowEffects, Scaling, row_effects, standardised
from sparsedist.engine import Block, Graph, Held, PerBlock, Ref, Rows, add

T = TypeVar("T")

# A dense block's entries take twice its bytes as sparse rows, and the block itself stays.
_CACHE_GROWTH = 3


class HoldOut(NamedTuple):
    share: float
    salt: int


_View: TypeAlias = tuple[HoldOut | None, Scaling | None]


class Entries(NamedTuple):
    """What a round sees of a block: z, or the raw values if there is no scaling yet.

    Columns are numbered among those that the block touches, so that its work follows its entries.
    """

    learnt: Csr
    columns: Array  # in the whole matrix, ascending
    held: Csr | None = None
    effects: RowEffects | None = None


class Observed:
    """The blocks as `Entries`: kept between rounds if memory allows, else derived each time."""

    def __init__(
        self,
        rows: Rows,
        hold_out: HoldOut | None,
        scaling: Scaling | None = None,
        *,
        keep: bool = True,
    ) -> None:
        self.rows, self._how, self._keep = rows, (hold_out, scaling), keep

    def call(self, graph: Graph, index: int, function: Callable[..., Any], *args: Any) -> Ref:
        """Add `function(entries of block index, *args)` to one of `rows`' graphs."""
        if self._kept:
            return graph.call(function, self._kept.parts[index], *args)
        block = self.rows.block(graph, index, nest=True)
        return graph.call(_visit, block, self._view, function, *args)

    def sum(
        self, function: Callable[..., T], model: Any, combine: Callable[[list[T]], T] = add
    ) -> T:
        """The sum over the blocks of `function(entries, model)`."""
        graph = self.rows.graph()
        shared = graph.value(model)
        parts = [self.call(graph, index, function, shared) for index in range(self.rows.n_blocks)]
        total: T = graph.run([graph.combine(parts, combine)])[0][0]
        return total

    @cached_property
    def _view(self) -> Held:
        return self.rows.place([self._how]).parts[0]

    @cached_property
    def _kept(self) -> PerBlock | None:
        rows = self.rows
        room = rows.workers.cache_room() if self._keep else -1
        if _CACHE_GROWTH * rows.n_bytes > room:
            return None
        return PerBlock(rows.workers.spread(rows.map(_prepare, self._how).parts))


def _visit(block: Block, view: _View, function: Callable[..., T], *args: Any) -> T:
    return function(read_only(_prepare(block, view)), *args)


def _prepare(block: Block, view: _View) -> Entries:
    hold_out, scaling = view
    (learnt, columns), held = touched_columns(observed_entries(block)), None
    if hold_out is not None:
        row_keys = np.arange(block.start, block.start + learnt.shape[0], dtype=np.uint64)
        column_keys = columns.astype(np.uint64) + np.uint64(hold_out.salt << 32)
        marks = is_held_out(learnt, row_keys, column_keys, hold_out.share)
        learnt, held = keep_entries(learnt, ~marks), keep_entries(learnt, marks)
    if scaling is None:
        return Entries(learnt, columns)
    scaling = scaling.at(columns)
    learnt, effects = row_effects(learnt, scaling)
    if held is not None:
        z = standardised(held.data, rows_of_entries(held), held.indices, scaling, effects)
        held = held._replace(data=z)
    return Entries(learnt, columns, held, effects)
