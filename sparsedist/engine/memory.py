"""Keep a worker that runs short of memory going."""

import ctypes
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any

# Dask starts to spill at 0.7 of a worker's limit.
_SHORT = 0.6
# Where the nanny restarts a worker: an error in the end, rather than a silent wait.
_LAST_RESORT = 0.95
_WATCH_SECONDS = 0.05


def watch_this_worker() -> None:
    """Dask judges by the process's size, which counts heap that is free but was never returned."""
    if "distributed" not in sys.modules or sys.platform != "linux":
        return
    from distributed import get_worker

    # No worker runs this task, or the C library is not glibc.
    with suppress(ValueError, AttributeError):
        _start_watching(get_worker())


@cache
def _start_watching(worker: Any) -> None:
    trim, manager = ctypes.CDLL(None).malloc_trim, worker.memory_manager
    limit, pauses_at = manager.memory_limit, manager.memory_pause_fraction

    def watch() -> None:
        while worker.status.name != "closed":
            if (used := worker.monitor.get_process_memory() / limit) > _SHORT:
                trim(0)
            if used < pauses_at:
                manager.memory_pause_fraction = pauses_at
            elif _is_stuck(worker):
                manager.memory_pause_fraction = _LAST_RESORT
            time.sleep(_WATCH_SECONDS)

    # A thread of its own, because a worker that Dask has paused runs no tasks.
    if limit:
        threading.Thread(target=watch, name="sparsedist-memory", daemon=True).start()


def _is_stuck(worker: Any) -> bool:
    """Paused, with no task to finish and no data to spill: nothing would ever resume it."""
    in_memory = getattr(worker.data, "fast", ())
    return worker.status.name == "paused" and not worker.state.executing and not in_memory
