"""Build raw Dask graphs, and run them on threads or on the active cluster."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.task_spec import DataNode, List, Task, TaskRef

from sparsedist.arrays import like
from sparsedist.engine.threads import inside_task, run_task
from sparsedist.errors import ClusterError
from sparsedist.settings import setting

# A value in a graph under construction.
Ref: TypeAlias = Any
# A finished value that stays where it was made. Later graphs take it as an argument.
Held: TypeAlias = Any

_FAN_IN = 8
_POLL_SECONDS = 2


def add(parts: Sequence[Any]) -> Any:
    """Sum numbers or arrays, or (named) tuples of them field by field, in the order given."""
    first = parts[0]
    if first is None:
        return None
    if isinstance(first, tuple):
        return like(first, [add(field) for field in zip(*parts, strict=True)])
    return sum(parts[1:], start=first)


class Workers:
    """Where graphs run: the active Dask client, or else this process's threads."""

    def __init__(self, *, local: bool = False) -> None:
        self._get = dask.get if inside_task.get() else get_scheduler() or dask.threaded.get
        owner = getattr(self._get, "__self__", None)
        self.client: Any = owner if hasattr(owner, "scheduler_info") else None
        if local and self.client is not None:
            self._get, self.client = dask.threaded.get, None

    def memory(self) -> int:
        """The bytes that all workers may use together."""
        from distributed.system import MEMORY_LIMIT

        if self.client is None:
            return int(MEMORY_LIMIT)
        return sum(worker["memory_limit"] or MEMORY_LIMIT for worker in self._describe().values())

    def threads(self) -> int:
        """How many tasks can run at once."""
        if self.client is None:
            cores = dask.config.get("num_workers", None) or dask.system.CPU_COUNT
            return 1 if self._get is dask.get else int(cores)
        return sum(worker["nthreads"] for worker in self._describe().values())

    def fetch(self, held: Sequence[Held]) -> list[Any]:
        """Bring held values to the driver."""
        if self.client is None:
            return [node.value for node in held]
        self._wait(held)
        return list(self.client.gather(list(held)))

    def spread(self, held: Sequence[Held]) -> list[Held]:
        """Move values off workers that hold more than their share: Dask leaves short tasks put."""
        if self.client is None:
            return list(held)
        workers = {address: each["nthreads"] for address, each in self._describe().items()}
        room = {w: -(-len(held) * n // sum(workers.values())) for w, n in workers.items()}
        holders, surplus, spread = self.client.who_has(held), [], list(held)
        for index, future in enumerate(held):
            holder = next((w for w in holders.get(future.key, ()) if room.get(w)), None)
            if holder is None:
                surplus.append(index)
            else:
                room[holder] -= 1
        for index in surplus:
            room[target := max(room, key=room.__getitem__)] -= 1
            where = {"workers": [target], "allow_other_workers": True}
            spread[index] = self.client.submit(_moved, held[index], pure=False, **where)
        self._wait(spread)
        return spread

    def run(
        self, tasks: Mapping[Any, Any], fetch: list[Any], keep: list[Any]
    ) -> tuple[list[Any], list[Held]]:
        if self.client is None:
            # Handing a lone task to a thread takes longer than many small tasks do.
            alone = sum(isinstance(task, Task) for task in tasks.values()) <= 1
            values, kept = (dask.get if alone else self._get)(tasks, [fetch, keep])
            return list(values), [DataNode(None, value) for value in kept]
        # Values travel in the graph on purpose: scattered ones die with their worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            futures = self.client.get(tasks, fetch + keep, sync=False)
        self._wait(futures)
        return self.fetch(futures[: len(fetch)]), futures[len(fetch) :]

    def _describe(self) -> dict[str, Any]:
        patience = setting("worker-wait-seconds")
        deadline = time.monotonic() + patience
        while not (workers := self.client.scheduler_info(n_workers=-1)["workers"]):
            if time.monotonic() > deadline:
                raise ClusterError(f"the cluster has had no workers for {patience:g} s")
            time.sleep(0.1)
        return dict(workers)

    def _wait(self, futures: Sequence[Held]) -> None:
        """Return once all are finished. Raise if one fails, or can no longer finish."""
        for future in futures:
            while future.status != "finished":
                if future.status in ("error", "cancelled"):
                    future.result()
                try:
                    future.exception(timeout=_POLL_SECONDS)
                except TimeoutError:
                    self._describe()


class Graph:
    """One submission of tasks, each under a fresh key."""

    def __init__(self, workers: Workers, tasks: Mapping[Any, Any] | None = None) -> None:
        self._workers = workers
        self._tasks = dict(tasks or {})
        self._token = uuid.uuid4().hex

    def value(self, value: Any) -> Ref:
        """Add a value that several tasks need. It reaches each worker once."""
        key = self._key("value")
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def call(self, function: Callable[..., Any], *args: Any) -> Ref:
        """Add a call of a module-level function on refs, held values, lists of them or literals."""
        key = self._key(getattr(function, "__name__", "call").strip("_"))
        nodes = [List(*arg) if isinstance(arg, list) and arg else arg for arg in args]
        self._tasks[key] = Task(key, run_task, function, *nodes)
        return TaskRef(key)

    def combine(self, parts: Sequence[Ref], combine: Callable[[list[Any]], Any] = add) -> Ref:
        """Reduce `parts` in a fixed tree, so that rounding is the same whoever finishes first."""
        while len(parts) > 1:
            groups = (list(parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN))
            parts = [self.call(combine, group) if group[1:] else group[0] for group in groups]
        return parts[0]

    def run(
        self, fetch: Sequence[Ref] = (), keep: Sequence[Ref] = ()
    ) -> tuple[list[Any], list[Held]]:
        """Compute; bring `fetch` to the driver, and leave `keep` with the workers."""
        keys = [ref.key for ref in fetch], [ref.key for ref in keep]
        return self._workers.run(self._needed_for(keys[0] + keys[1]), *keys)

    def _key(self, name: str) -> tuple[str, int]:
        return f"{name}-{self._token}", len(self._tasks)

    def _needed_for(self, keys: list[Any]) -> dict[Any, Any]:
        needed = {}
        while keys:
            key = keys.pop()
            if key not in needed and key in self._tasks:
                needed[key] = self._tasks[key]
                keys.extend(getattr(needed[key], "dependencies", ()))
        return needed


def _moved(value: Any) -> Any:
    return value
