"""Run a small graph that has no parallel work: a scheduler would take longer than its tasks."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from operator import getitem
from typing import Any

from dask.task_spec import DataNode, Task

_MOST_NODES = 20


def is_short_chain(tasks: Mapping[Any, Any]) -> bool:
    """Whether no two tasks that do work lie at the same depth."""
    if len(tasks) > _MOST_NODES or not all(isinstance(t, Task | DataNode) for t in tasks.values()):
        return False
    working = {
        key
        for key, task in tasks.items()
        if isinstance(task, Task) and not (task.args and task.args[0] is getitem)
    }
    depths: dict[Any, int] = {}
    for key in TopologicalSorter(
        {k: task.dependencies for k, task in tasks.items()}
    ).static_order():
        depths[key] = (key in working) + max(
            map(depths.__getitem__, tasks[key].dependencies), default=0
        )
    return len({depths[key] for key in working}) == len(working)


def run_chain(tasks: Mapping[Any, Any], wanted: Sequence[Sequence[Any]]) -> list[list[Any]]:
    done: dict[Any, Any] = {}
    return [[_value(key, tasks, done) for key in keys] for keys in wanted]


def _value(key: Any, tasks: Mapping[Any, Any], done: dict[Any, Any]) -> Any:
    if key not in done:
        done[key] = tasks[key](
            {each: _value(each, tasks, done) for each in tasks[key].dependencies}
        )
    return done[key]
