"""Settings that tune a run without changing its result.

They live in Dask's configuration: `dask.config.set({"sparsedist.cache-fraction": 0})`, or
`DASK_SPARSEDIST__CACHE_FRACTION=0` in the environment.
"""

from typing import Any

import dask

DEFAULTS = {
    # Input is kept in memory between rounds if it fits in this share of it, else read again.
    "cache-fraction": 0.4,
    # The least time between checkpoints.
    "checkpoint-seconds": 5.0,
    # The largest share of a fit's time that checkpoints may take.
    "checkpoint-share": 0.05,
    # A state above this size bypasses the driver: the workers write it beside the checkpoint.
    "driver-state-bytes": 32 * 2**20,
    # How long to wait on a cluster that has no workers.
    "worker-wait-seconds": 300.0,
}


def setting(name: str) -> Any:
    return dask.config.get(f"sparsedist.{name}", DEFAULTS[name])
