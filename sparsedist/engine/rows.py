"""Row blocks that stay where they are, and the rounds that visit them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from dask.task_spec import DataNode
from xxhash import xxh3_128

from sparsedist.arrays import Array, Csr, Matrix, read_only, stack_rows
from sparsedist.engine.blocks import Accepts, Block, make_block
from sparsedist.engine.graph import Graph, Ref, add, deferred, in_pairs, nested
from sparsedist.engine.inputs import as_column, is_lazy, is_sparse, working_dtype
from sparsedist.engine.plan import MAX_BLOCK_BYTES, plan_blocks
from sparsedist.engine.threads import serial_blas
from sparsedist.engine.workers import Held, Workers
from sparsedist.errors import InputError
from sparsedist.regroup import regroup
from sparsedist.storage.encoding import digest

T = TypeVar("T")

# A round on a cluster takes about this long however little it does.
_CLUSTER_ROUND_SECONDS = 0.03


@dataclass(frozen=True)
class PerBlock:
    """One value for each block, left with the workers. Never changed: rounds make new ones."""

    parts: Sequence[Held]
    lineage: int = 0


class Rows:
    """A data set as blocks. Each round calls `function(block, model, *values of that block)`."""

    def __init__(
        self,
        X: Matrix,
        y: Matrix,
        weight: Matrix,
        accepts: Accepts,
        seconds_per_entry: float,
        block_rows: int | None,
    ) -> None:
        self.n_rows: int = X.shape[0]
        self.n_features: int = X.shape[1]
        self.dtype = working_dtype(X.dtype)
        self.sparse = is_sparse(X) and accepts.sparse != "densify"
        plan = plan_blocks(X, accepts, seconds_per_entry, block_rows)
        self.bounds, self.n_entries, self.n_bytes = plan.bounds, plan.n_entries, plan.n_bytes
        self.n_blocks = len(self.bounds) - 1
        self._accepts = accepts

        y = as_column(y, "y", self.n_rows, max_ndim=2)
        inputs: tuple[Matrix, ...] = X, y, as_column(weight, "sample_weight", self.n_rows)
        small = plan.seconds < _CLUSTER_ROUND_SECONDS and plan.n_bytes <= MAX_BLOCK_BYTES
        self.workers = Workers(local=small and block_rows is None)
        if small and block_rows is None:
            inputs = tuple(each.compute() if is_lazy(each) else each for each in inputs)
        tasks, ranges = zip(*(regroup(each, self.bounds) for each in inputs), strict=True)
        self._source_tasks = {key: task for each in tasks for key, task in each.items()}
        self._sources = list(zip(*ranges, strict=True))
        self._cached: Sequence[Held] | None = None
        self.has_nan, self.total_weight = self._check_and_cache()

    def sum(
        self,
        function: Callable[..., T],
        model: Any = None,
        *per_block: PerBlock,
        combine: Callable[[list[T]], T] = add,
        only: Sequence[int] | None = None,
    ) -> T:
        """The round: send `model` to every block, or `only` some, and add up what they return."""
        graph, indices = self.graph(), range(self.n_blocks) if only is None else only
        # A task holds all its dependencies at once, so a run of blocks must add none to memory.
        free = only is None and (self.cached or self._self_contained)
        run, shared = self.workers.run_length(self.n_blocks) if free else 1, graph.value(model)
        parts = [
            graph.call(
                _in_turn,
                function,
                combine,
                shared,
                [self.source(graph, i) for i in indices[at : at + run]],
                *([each.parts[i] for i in indices[at : at + run]] for each in per_block),
            )
            for at in range(0, len(indices), run)
        ]
        total: T = graph.run(fetch=[graph.combine(parts, combine)])[0][0]
        return total

    def collect(
        self,
        function: Callable[..., T],
        model: Any = None,
        *per_block: PerBlock,
        only: Sequence[int] | None = None,
    ) -> list[T]:
        """A round that brings each block's result to the driver."""
        graph = self.graph()
        return graph.run(fetch=self._visit(graph, function, model, per_block, only))[0]

    def map(
        self, function: Callable[..., Any], model: Any = None, *per_block: PerBlock
    ) -> PerBlock:
        """A round that leaves each block's result beside it."""
        graph = self.graph()
        _, held = graph.run(keep=self._visit(graph, function, model, per_block))
        return self.descended(held, per_block)

    def place(self, values: Sequence[Any]) -> PerBlock:
        """Hand one value for each block to the workers."""
        graph = Graph(self.workers)
        return PerBlock(graph.run(keep=[graph.value(value) for value in values])[1])

    def fetch(self, per_block: PerBlock) -> list[Any]:
        """Bring each block's value to the driver."""
        return self.workers.fetch(per_block.parts)

    def take(self, indices: Array) -> Block:
        """The rows at the ascending `indices`, on the driver. Only their blocks are read."""
        graph, cuts = self.graph(), np.searchsorted(indices, self.bounds)
        wanted = [
            graph.call(_take, self.block(graph, i, nest=True), indices[cuts[i] : cuts[i + 1]])
            for i in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        X, y, weight = (
            None if parts[0] is None else stack_rows(parts)
            for parts in zip(*graph.run(fetch=wanted)[0], strict=True)
        )
        return make_block(X, y, weight, 0, self._accepts)

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        """Up to `size` distinct rows from the whole data set, in their order, on the driver."""
        return self.take(np.sort(rng.choice(self.n_rows, min(size, self.n_rows), replace=False)))

    def graph(self) -> Graph:
        """A graph that can reach the blocks through `block`, for work that is no plain round."""
        return Graph(self.workers, self._source_tasks)

    def block(self, graph: Graph, index: int, *, nest: bool = False) -> Ref:
        """Block `index` as an argument for `graph.call`. To `nest` reads it inside that call."""
        if self._cached is not None:
            return self._cached[index]
        read = nested if nest else graph.call
        return read(make_block, *self._sources[index], self.bounds[index], self._accepts)

    def source(self, graph: Graph, index: int) -> Ref:
        """As `block`, for a task that takes many but needs one at a time: see `opened`."""
        block = self.block(graph, index, nest=True)
        return block if self.cached else deferred(block)

    def descended(self, held: Sequence[Held], parents: Sequence[PerBlock]) -> PerBlock:
        """`held`, computed from `parents`. The fit loop cuts a lineage that grows long."""
        return PerBlock(held, 1 + max((parent.lineage for parent in parents), default=0))

    @property
    def cached(self) -> bool:
        """Whether the blocks stay in memory between rounds, rather than being read again."""
        return self._cached is not None

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every value and of the block plan."""
        return digest(self._digests or self.collect(_digest))

    @cached_property
    def _self_contained(self) -> bool:
        """Whether each block reads its own rows, rather than waiting for chunks of other tasks."""
        needs = {key for each in self._sources for source in each for key in source.dependencies}
        return all(isinstance(self._source_tasks.get(key), DataNode) for key in needs)

    def _check_and_cache(self) -> tuple[bool, float]:
        if self.n_bytes <= self.workers.cache_room():
            graph = self.graph()
            blocks = [self.block(graph, index) for index in range(self.n_blocks)]
            total = graph.combine([graph.call(_summarise, block, False) for block in blocks])
            [summary], self._cached = graph.run([total], blocks, spread=True)
            self._sources, self._source_tasks = [], {}
        else:
            # Hashing the blocks now saves reading them again for the fingerprint.
            summary = self.sum(_summarise, True)
        n_with_nan, total_weight, self._digests = summary
        if total_weight == 0:
            raise InputError("sample_weight is zero for every row: at least one must be non-zero")
        return n_with_nan > 0, total_weight

    def _visit(
        self,
        graph: Graph,
        function: Callable[..., Any],
        model: Any,
        per_block: Sequence[PerBlock],
        only: Sequence[int] | None = None,
    ) -> list[Ref]:
        shared = graph.value(model)
        return [
            graph.call(
                function, self.block(graph, i, nest=True), shared, *(p.parts[i] for p in per_block)
            )
            for i in (range(self.n_blocks) if only is None else only)
        ]


@contextmanager
def open_rows(
    X: Matrix,
    accepts: Accepts,
    *,
    seconds_per_entry: float,
    y: Matrix = None,
    weight: Matrix = None,
    block_rows: int | None = None,
) -> Iterator[Rows]:
    """Check the result of `as_matrix` and hold it as blocks, with BLAS on one thread meanwhile.

    `seconds_per_entry` estimates what one round costs one core for each stored value. It sets the
    size of the blocks, so it must depend on nothing but the data's shape and the parameters.
    """
    with serial_blas():
        yield Rows(X, y, weight, accepts, seconds_per_entry, block_rows)


def opened(sources: Sequence[Block | Callable[[], Block]]) -> Iterator[Block]:
    """The blocks of `Rows.source`, each read only when its turn comes."""
    return (read_only(source()) if callable(source) else source for source in sources)


def _in_turn(
    function: Callable[..., T],
    combine: Callable[[list[T]], T],
    model: Any,
    sources: Sequence[Any],
    *per_block: Sequence[Any],
) -> Any:
    return in_pairs(combine, map(function, opened(sources), repeat(model), *per_block))


def _summarise(block: Block, hashed: bool) -> tuple[int, float, list[str]]:
    weight = block.X.shape[0] if block.weight is None else block.weight.sum()
    return int(block.has_nan), float(weight), [_digest(block, None)] if hashed else []


def _digest(block: Block, _: None) -> str:
    # SHA-256 would take as long as reading the block.
    return digest(block, xxh3_128)


def _take(block: Block, indices: Array) -> tuple[Matrix, ...]:
    X = block.X.to_scipy() if isinstance(block.X, Csr) else block.X
    local = indices - block.start
    return tuple(None if each is None else each[local] for each in (X, block.y, block.weight))
