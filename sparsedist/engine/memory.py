"""Give freed memory back to the system, but only when a worker runs short."""

import ctypes
import sys
from contextlib import suppress

# Dask starts to spill at 0.7 of a worker's limit.
_SHORT = 0.6


def return_memory_if_short() -> None:
    """Dask spills by the process's size, which counts heap that is free but was never returned."""
    if "distributed" not in sys.modules or sys.platform != "linux":
        return
    from distributed import get_worker

    # No worker runs this task, or the C library is not glibc.
    with suppress(ValueError, AttributeError):
        worker = get_worker()
        limit = worker.memory_manager.memory_limit
        if limit and worker.monitor.get_process_memory() > _SHORT * limit:
            ctypes.CDLL(None).malloc_trim(0)
