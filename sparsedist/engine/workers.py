"""Where graphs run, and where their results stay."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.task_spec import DataNode

from sparsedist.engine.chains import is_short_chain, run_chain
from sparsedist.engine.threads import inside_task
from sparsedist.errors import ClusterError
from sparsedist.settings import setting

# A finished value that stays where it was made. Later graphs take it as an argument.
Held: TypeAlias = Any

_POLL_SECONDS = 2
# What a process takes before it holds any data.
_LIBRARY_BYTES = 350 * 10**6
# The scheduler's work follows the tasks, so a round has no more than it needs for an even load.
_FEW_TASKS = 32
_TASKS_A_THREAD = 8


class Workers:
    """The active Dask client, or else this process's threads."""

    def __init__(self, *, local: bool = False) -> None:
        self._get = dask.get if inside_task.get() else get_scheduler() or dask.threaded.get
        owner = getattr(self._get, "__self__", None)
        self.client: Any = owner if hasattr(owner, "scheduler_info") else None
        if local and self.client is not None:
            self._get, self.client = dask.threaded.get, None
        self._settled: WeakKeyDictionary[Held, str] = WeakKeyDictionary()

    def memory(self) -> int:
        """The bytes that all workers may use together."""
        from distributed.system import MEMORY_LIMIT

        if self.client is None:
            return int(MEMORY_LIMIT)
        self._slots()
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        return sum(worker["memory_limit"] or MEMORY_LIMIT for worker in workers)

    def cache_room(self) -> float:
        """The bytes that may stay in memory between rounds."""
        processes = 1 if self.client is None else len(set(self._slots()))
        return float(setting("cache-fraction") * (self.memory() - processes * _LIBRARY_BYTES))

    def threads(self) -> int:
        """How many tasks can run at once."""
        if self.client is None:
            cores = dask.config.get("num_workers", None) or dask.system.CPU_COUNT
            return 1 if self._get is dask.get else int(cores)
        return len(self._slots())

    def run_length(self, n_blocks: int) -> int:
        """How many neighbouring blocks, a power of two, one task should take."""
        if n_blocks <= _FEW_TASKS:
            return 1
        most_tasks = max(_FEW_TASKS, _TASKS_A_THREAD * self.threads())
        return 1 << ((n_blocks - 1) // most_tasks).bit_length()

    def fetch(self, held: Sequence[Held]) -> list[Any]:
        """Bring held values to the driver."""
        if self.client is None:
            return [node.value for node in held]
        self._wait(held)
        return list(self.client.gather(list(held)))

    def spread(self, held: Sequence[Held]) -> list[Held]:
        """Give each worker an even range of neighbouring values. Tasks then come to them."""
        if self.client is None:
            return list(held)
        holders, homes = self.client.who_has(held), self._homes(len(held))
        spread = [
            future
            if home in holders.get(future.key, ())
            else self.client.submit(
                _moved, future, pure=False, workers=[home], allow_other_workers=True
            )
            for future, home in zip(held, homes, strict=True)
        ]
        self._wait(spread)
        self._settled.update(zip(spread, homes, strict=True))
        return spread

    def run(
        self, tasks: Mapping[Any, Any], fetch: list[Any], keep: list[Any], spread: bool = False
    ) -> tuple[list[Any], list[Held]]:
        if self.client is None:
            values, kept = (run_chain if is_short_chain(tasks) else self._get)(tasks, [fetch, keep])
            return list(values), [DataNode(None, value) for value in kept]
        homes = self._beside_their_input(tasks)
        homes |= self._made_at_home(tasks, keep) if spread else {}
        # Values travel in the graph on purpose: scattered ones die with their worker.
        with (
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}),
            preferring(homes),
        ):
            futures = self.client.get(tasks, fetch + keep, sync=False)
        self._wait(futures)
        fetched, held = self.fetch(futures[: len(fetch)]), futures[len(fetch) :]
        return fetched, self.spread(held) if spread else held

    def _beside_their_input(self, tasks: Mapping[Any, Any]) -> dict[Any, list[str]]:
        """Left to itself, Dask sends for a block whenever its worker has a task or two waiting."""
        known, homes = {held.key: home for held, home in self._settled.items()}, {}
        for key, task in tasks.items():
            places = {known[each] for each in getattr(task, "dependencies", ()) if each in known}
            if len(places) == 1:
                homes[key] = list(places)
        return homes

    def _made_at_home(self, tasks: Mapping[Any, Any], keys: list[Any]) -> dict[Any, list[str]]:
        """Run each of `keys`, and the tasks behind it, on the worker that is to keep it."""
        homes, pending = {}, list(zip(keys, self._homes(len(keys)), strict=True))
        while pending:
            key, home = pending.pop()
            if key in tasks and key not in homes:
                homes[key] = [home]
                pending.extend((each, home) for each in getattr(tasks[key], "dependencies", ()))
        return homes

    def _homes(self, count: int) -> list[str]:
        """A worker for each of so many values. No run of blocks is split between two."""
        slots, run = self._slots(), self.run_length(count)
        n_runs = -(-count // run)
        return [slots[index // run * len(slots) // n_runs] for index in range(count)]

    def _slots(self) -> list[str]:
        """Each worker's address, once for each of its threads. Waits while there are none."""
        patience = setting("worker-wait-seconds")
        deadline = time.monotonic() + patience
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise ClusterError(f"the cluster has had no workers for {patience:g} s")
            time.sleep(0.1)
        return [worker for worker in sorted(threads) for _ in range(threads[worker])]

    def _wait(self, futures: Sequence[Held]) -> None:
        """Return once all are finished. Raise if one fails, or can no longer finish."""
        for future in futures:
            while future.status != "finished":
                if future.status in ("error", "cancelled"):
                    future.result()
                try:
                    future.exception(timeout=_POLL_SECONDS)
                except TimeoutError:
                    self._slots()


def preferring(homes: Mapping[Any, list[str]]) -> Any:
    """Inside, tasks go to their `homes`, unless those are gone or another worker is idle."""
    if not homes:
        return nullcontext()
    return dask.annotate(workers=defaultdict(list, homes).__getitem__, allow_other_workers=True)


def _moved(value: Any) -> Any:
    return value
