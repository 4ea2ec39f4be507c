import os
import time

import numpy as np
import psutil
import pytest
from distributed import Client, get_worker

from sparsedist.engine import Accepts, open_rows
from sparsedist.engine.cluster import local_cluster
from tests.support import on

LIMIT = 750 * 10**6


@pytest.fixture(scope="module")
def small_worker():
    options = {"n_workers": 1, "threads_per_worker": 1, "memory_limit": LIMIT}
    with local_cluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def rows(small_worker):
    options = {"seconds_per_entry": 0, "block_rows": 2}
    with on(small_worker), open_rows(np.ones((2, 2)), Accepts(), **options) as rows:
        yield rows


def size(*_):
    return psutil.Process().memory_info().rss


def fragment_the_heap(*_):
    """Fill 3/4 of the limit, then free it behind a few allocations that stay."""
    pieces = [b"x" * 50_000 for _ in range((int(0.75 * LIMIT) - size()) // 50_000)]
    get_worker().kept = pieces[::1000] + pieces[-1:]
    return size()


def take_ballast(*_):
    get_worker().ballast = np.ones(int(0.86 * LIMIT) - size(), np.uint8)


def test_an_idle_worker_that_is_short_of_memory_returns_its_free_heap(small_worker, rows):
    swollen, deadline = rows.sum(fragment_the_heap), time.monotonic() + 20
    worker = psutil.Process(*small_worker.run(os.getpid).values())
    while worker.memory_info().rss > swollen - 100e6 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert worker.memory_info().rss < swollen - 100e6


def pause_threshold(dask_worker):
    return dask_worker.memory_manager.memory_pause_fraction


@pytest.mark.timeout(60)
def test_a_paused_worker_with_nothing_to_free_goes_on_and_may_pause_later(small_worker, rows):
    rows.sum(take_ballast)
    time.sleep(1)  # Dask looks ten times a second, and pauses the worker at 0.8
    assert rows.sum(size) > 0.8 * LIMIT
    small_worker.run(lambda dask_worker: delattr(dask_worker, "ballast"))
    time.sleep(1)
    assert list(small_worker.run(pause_threshold).values()) == [0.8]
