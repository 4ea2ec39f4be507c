"""Input in memory takes the same tiled path as Dask input, without leaving this process."""

from typing import Any

import dask

from sparsedist.engine.threads import inside_task, serial_blas


def compute_here(*collections: Any) -> tuple[Any, ...]:
    with serial_blas():
        return tuple(
            dask.compute(*collections, scheduler="sync" if inside_task.get() else "threads")
        )
