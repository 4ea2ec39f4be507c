"""Build raw Dask graphs."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from dask.task_spec import DataNode, List, Task, TaskRef

from sparsedist.arrays import like
from sparsedist.engine.threads import run_task
from sparsedist.engine.workers import Held, Workers

# A value in a graph under construction.
Ref: TypeAlias = Any
Combine: TypeAlias = Callable[[list[Any]], Any]

_FAN_IN = 8


def add(parts: Sequence[Any]) -> Any:
    """Sum numbers or arrays, or (named) tuples of them field by field, in the order given."""
    first = parts[0]
    if first is None:
        return None
    if isinstance(first, tuple):
        return like(first, [add(field) for field in zip(*parts, strict=True)])
    return sum(parts[1:], start=first)


def nested(function: Callable[..., Any], *args: Any) -> Ref:
    """A call that runs inside the one task that takes it as an argument, and is then freed."""
    return _task(None, function, args)


def deferred(call: Ref) -> Ref:
    """A `nested` call as a function, which the task that takes it calls when it chooses."""
    keys = list(call.dependencies)
    return Task(None, partial(_bound, call, keys), *map(TaskRef, keys))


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
        self._tasks[key] = _task(key, function, args)
        return TaskRef(key)

    def combine(self, parts: Sequence[Ref], combine: Combine = add) -> Ref:
        """Reduce `parts` in a fixed tree, so that rounding is the same whoever finishes first."""
        while len(parts) > 1:
            groups = (list(parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN))
            parts = [self.call(in_pairs, combine, each) if each[1:] else each[0] for each in groups]
        return parts[0]

    def run(
        self, fetch: Sequence[Ref] = (), keep: Sequence[Ref] = (), *, spread: bool = False
    ) -> tuple[list[Any], list[Held]]:
        """Compute; bring `fetch` to the driver, and leave `keep` with the workers.

        If `spread`, each worker makes and keeps an even range of `keep`.
        """
        keys = [ref.key for ref in fetch], [ref.key for ref in keep]
        return self._workers.run(self._needed_for(keys[0] + keys[1]), *keys, spread)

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


def _task(key: Any, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    nodes = [List(*arg) if isinstance(arg, list) and arg else arg for arg in args]
    return Task(key, run_task, function, *nodes)


def _bound(call: Ref, keys: list[Any], *values: Any) -> Callable[[], Any]:
    return partial(call, dict(zip(keys, values, strict=True)))


def in_pairs(combine: Combine, parts: Iterable[Any]) -> Any:
    """Reduce in a binary tree, holding few parts at a time.

    Reducing runs of any power of two first, and then their results, gives the same bits.
    """
    stack: list[Any] = []
    for count, part in enumerate(parts, start=1):
        stack.append(part)
        while count % 2 == 0:
            stack[-2:], count = [combine(stack[-2:])], count // 2
    while stack[1:]:
        stack[-2:] = [combine(stack[-2:])]
    return stack[0]
