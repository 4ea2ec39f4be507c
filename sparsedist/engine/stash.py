"""Put the workers' part of a state somewhere safe, for a checkpoint or to cut its lineage.

A small state passes through the driver. A large one never does: each worker writes its parts
beside the checkpoint, and reads them back from there.
"""

import uuid
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from dask.sizeof import sizeof

from sparsedist.arrays import map_leaves
from sparsedist.engine.graph import Graph
from sparsedist.engine.rows import PerBlock, Rows
from sparsedist.errors import StoreError
from sparsedist.settings import setting
from sparsedist.storage import places
from sparsedist.storage.checkpoints import Checkpoint

S = TypeVar("S")

# The scheduler remembers every task behind a held value, in case a worker dies.
_LONGEST_LINEAGE = 25


class _Gathered(NamedTuple):
    values: list[Any]


class _Filed(NamedTuple):
    folder: str
    # Each part without its values. Stored data never causes an import, so a new worker learns
    # the parts' named tuples from these.
    outlines: list[Any]


class Stash:
    """Swaps the `PerBlock`s of a state for plain values, and back."""

    def __init__(self, rows: Rows, checkpoint: Checkpoint | None) -> None:
        self._rows, self._checkpoint = rows, checkpoint
        # For each folder of parts, the keys of the tasks that read it.
        self._readers: dict[str, list[Any]] = {}
        self._in_checkpoint: set[str] = set()

    def put(self, state: Any) -> Any:
        return _swap(state, PerBlock, self._file if self._is_large(state) else self._gather)

    def get(self, stashed: Any) -> Any:
        return _swap(stashed, (_Gathered, _Filed), self._bring_back)

    def shortened(self, state: S) -> S:
        """`state`, with its lineage cut if that has grown long and there is a way to cut it.

        All of it is cut at once, as its values may descend from each other.
        """
        if self._rows.workers.client is None:
            return state
        lineage = max((each.lineage for each in _leaves(state, PerBlock)), default=0)
        if lineage < _LONGEST_LINEAGE or (self._checkpoint is None and self._is_large(state)):
            return state
        fresh: S = self.get(self.put(state))
        self._tidy()
        return fresh

    def checkpointed(self, stashed: Any) -> None:
        """Note what the checkpoint now holds, and delete the files that nothing needs."""
        self._in_checkpoint = {each.folder for each in _leaves(stashed, _Filed)}
        self._tidy()

    def _tidy(self) -> None:
        client = self._rows.workers.client
        for folder in set(self._readers) - self._in_checkpoint:
            # While the scheduler knows a read, the death of a worker may have it done again.
            keys = self._readers[folder]
            if not keys or not any(
                client.sync(client.scheduler.get_task_status, keys=keys).values()
            ):
                places.discard(self._url(folder))
                del self._readers[folder]

    def _is_large(self, state: Any) -> bool:
        graph = Graph(self._rows.workers)
        parts = [part for each in _leaves(state, PerBlock) for part in each.parts]
        sizes = graph.run([graph.call(_size, part) for part in parts])[0] if parts else []
        return bool(sum(sizes) > setting("driver-state-bytes"))

    def _gather(self, held: PerBlock) -> _Gathered:
        return _Gathered(self._rows.fetch(held))

    def _file(self, held: PerBlock) -> _Filed:
        graph, folder = Graph(self._rows.workers), uuid.uuid4().hex
        url, self._readers[folder] = self._url(folder), []
        writes = [graph.call(_write, url, index, part) for index, part in enumerate(held.parts)]
        outlines = graph.run(writes)[0]
        if len(places.list_files(url)) < len(held.parts):
            raise StoreError(
                f"the workers do not share {places.redact(url)} with this machine: "
                "give the checkpoint a place that all of them can reach"
            )
        return _Filed(folder, outlines)

    def _bring_back(self, stashed: _Gathered | _Filed) -> PerBlock:
        if isinstance(stashed, _Gathered):
            return self._rows.place(stashed.values)
        graph, url = Graph(self._rows.workers), self._url(stashed.folder)
        reads = [graph.call(_read, url, *each) for each in enumerate(stashed.outlines)]
        held = graph.run(keep=reads, spread=True)[1]
        self._readers[stashed.folder] = [r.key for r in reads] if self._rows.workers.client else []
        return PerBlock(held)

    def _url(self, folder: str) -> str:
        assert self._checkpoint is not None
        return f"{self._checkpoint.parts}/{folder}"


def _leaves(tree: Any, kind: Any) -> list[Any]:
    """Each distinct leaf of `kind`."""
    found: list[Any] = []
    _swap(tree, kind, found.append)
    return found


def _swap(tree: Any, kind: Any, function: Callable[[Any], Any]) -> Any:
    """`tree` with `function` applied to the leaves of `kind`: once, to one that recurs."""
    done: dict[Any, Any] = {}

    def swapped(leaf: Any) -> Any:
        if not isinstance(leaf, kind):
            return leaf
        if (key := leaf.folder if isinstance(leaf, _Filed) else id(leaf)) not in done:
            done[key] = function(leaf)
        return done[key]

    return map_leaves(swapped, tree, leaf_type=kind)


def _size(part: Any) -> int:
    return int(sizeof(part))


def _write(url: str, index: int, part: Any) -> Any:
    Checkpoint(url, str(index)).write([part])
    return map_leaves(lambda _: None, part)


def _read(url: str, index: int, _outline: Any) -> Any:
    if (stored := Checkpoint(url, str(index)).read()) is None:
        raise StoreError(f"part {index} of {places.redact(url)} is missing or damaged")
    return stored[0]
