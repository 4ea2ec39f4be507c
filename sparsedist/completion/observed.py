"""Rounds over the observed entries, with some held out and the rest standardised."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparsedist.arrays import Csr, read_only
from sparsedist.completion.entries import (
    is_held_out,
    keep_entries,
    observed_entries,
    rows_of_entries,
)
from sparsedist.completion.scaling import RowEffects, Scaling, row_effects, standardised
from sparsedist.engine import Block, PerBlock, Rows, add
from sparsedist.settings import setting

T = TypeVar("T")

# A dense block's entries take twice its bytes as sparse rows, and the block itself stays.
_CACHE_GROWTH = 3


class HoldOut(NamedTuple):
    share: float
    salt: int


class Entries(NamedTuple):
    """What a round sees of a block: z, or the raw values if there is no scaling yet."""

    learnt: Csr
    held: Csr | None = None
    effects: RowEffects | None = None


class Observed:
    """As `Rows`, but each round calls `function(entries, model, *values of that block)`.

    Values that are None are left out. Entries are kept between rounds if memory allows, and else
    derived from the block each time.
    """

    def __init__(
        self,
        rows: Rows,
        hold_out: HoldOut | None,
        scaling: Scaling | None = None,
        *,
        keep: bool = True,
    ) -> None:
        self._rows, self._view, self._keep = rows, (hold_out, scaling), keep

    def sum(
        self,
        function: Callable[..., T],
        model: Any = None,
        *per_block: PerBlock | None,
        combine: Callable[[list[T]], T] = add,
    ) -> T:
        return self._rows.sum(_visit, *self._job(function, model, per_block), combine=combine)

    def update(
        self, function: Callable[..., tuple[T, Any]], model: Any, *per_block: PerBlock | None
    ) -> tuple[T, PerBlock]:
        return self._rows.update(_visit, *self._job(function, model, per_block))

    def collect(
        self, function: Callable[..., T], model: Any, *per_block: PerBlock | None
    ) -> list[T]:
        return self._rows.collect(_visit, *self._job(function, model, per_block))

    @cached_property
    def _kept(self) -> PerBlock | None:
        rows = self._rows
        room = setting("cache-fraction") * rows.workers.memory() if self._keep else -1
        return rows.map(_prepare, self._view) if _CACHE_GROWTH * rows.n_bytes <= room else None

    def _job(self, function: Any, model: Any, per_block: tuple[PerBlock | None, ...]) -> list[Any]:
        job = function, model, None if self._kept else self._view
        return [job, *filter(None, (self._kept, *per_block))]


def _visit(block: Block, job: tuple[Any, Any, Any], *values: Any) -> Any:
    function, model, view = job
    if view is None:
        return function(values[0], model, *values[1:])
    return function(read_only(_prepare(block, view)), model, *values)


def _prepare(block: Block, view: tuple[HoldOut | None, Scaling | None]) -> Entries:
    hold_out, scaling = view
    learnt, held = observed_entries(block), None
    if hold_out is not None:
        row_keys = np.arange(block.start, block.start + learnt.shape[0], dtype=np.uint64)
        column_keys = np.arange(learnt.n_columns, dtype=np.uint64) + np.uint64(hold_out.salt << 32)
        marks = is_held_out(learnt, row_keys, column_keys, hold_out.share)
        learnt, held = keep_entries(learnt, ~marks), keep_entries(learnt, marks)
    if scaling is None:
        return Entries(learnt)
    learnt, effects = row_effects(learnt, scaling)
    if held is not None:
        z = standardised(held.data, rows_of_entries(held), held.indices, scaling, effects)
        held = held._replace(data=z)
    return Entries(learnt, held, effects)
