"""Helpers that the tests of every algorithm share."""

import os
import signal
import socket
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
import scipy.sparse


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def on(client):
    """Send the Dask work inside the block to `client`. Small fits need `block_rows` to go there."""
    return client.as_current()


def no_compute():
    """Fail if anything inside the block computes a Dask collection."""

    def refuse(*_, **__):
        raise AssertionError("a lazy operation computed")

    return dask.config.set(scheduler=refuse)


def chunked(X, rows):
    """Dense or sparse X as a Dask array with the given row chunks: a size, or a tuple of sizes."""
    X = scipy.sparse.csr_array(X) if scipy.sparse.issparse(X) else X
    return da.from_array(X, chunks=(rows, *X.shape[1:]), asarray=False)


def awkward_forms(X):
    """The dense float64 X in forms that must all give the answer of X itself."""
    lazy, n = chunked(X, 37), len(X)
    return {
        "unknown chunk sizes": lazy[da.ones(n, dtype=bool, chunks=37)],
        "empty blocks": chunked(X, (0, n // 3, 0, n - n // 3, 0)),
        "column chunks": da.from_array(X, chunks=(50, 1)),
        "big-endian": X.astype(">f8"),
        "Fortran order": np.asfortranarray(X),
        "strided": np.repeat(X, 2, axis=1)[:, ::2],
        "lists": X.tolist(),
    }


class InterruptedFit(Exception):
    """Stands in for the death of the driver."""


@contextmanager
def at_step(number, action):
    """Call `action()` after the `number`-th step of the fits inside; yields the steps seen."""
    from sparsedist.engine import listening

    events = []

    def count(event):
        events.append(event)
        if len(events) == number:
            action()

    with listening(count):
        yield events
    assert len(events) >= number, "the fit ended before the fault"


def interrupt():
    raise InterruptedFit


def checkpoint_every_step():
    return dask.config.set({"sparsedist.checkpoint-seconds": 0, "sparsedist.checkpoint-share": 1})


def kill_a_worker(client):
    """Kill the worker that holds the most results. Its nanny starts another."""
    held, pids = client.has_what(), client.run(os.getpid)
    os.kill(pids[max(pids, key=lambda worker: len(held.get(worker, ())))], signal.SIGKILL)
