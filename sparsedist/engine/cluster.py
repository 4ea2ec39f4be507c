"""Start Dask clusters with the settings that our kernels need."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import LocalCluster

# Dask's default makes the allocator return memory at once, and kernels and reads 2–3x slower.
_NO_TRIMMING = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


@contextmanager
def started(cluster_class: Callable[..., Any], **options: Any) -> Iterator[Any]:
    """A running cluster of any class, closed on the way out."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_NO_TRIMMING))
        # Prefect's log handler would print each routine message of the scheduler and the nannies.
        chatter = logging.getLogger("distributed")
        stack.callback(chatter.setLevel, chatter.level)
        chatter.setLevel(logging.WARNING)
        # Nannies put their workers' thread limits into this process's environment.
        for name in dask.config.get("distributed.nanny.pre-spawn-environ"):
            stack.callback(_restore_variable, name, os.environ.get(name))
        yield stack.enter_context(cluster_class(**options))


def local_cluster(**options: Any) -> Any:
    """As `started`, for worker processes on this machine that listen on loopback only."""
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return started(LocalCluster, **private | options)


def _restore_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
