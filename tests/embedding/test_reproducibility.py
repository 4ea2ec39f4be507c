"""With fixed blocks, every way of running a fit gives the same bits."""

import os
import subprocess
import sys
import time

import dask
import pytest
from distributed.protocol import serialize_bytelist
from numpy.testing import assert_allclose, assert_array_equal

from sparsedist import NPE, neighbor_graph
from sparsedist.embedding import parts, residuals, tour
from sparsedist.embedding.stowing import stow
from tests.embedding.textbook import sheet
from tests.support import (
    InterruptedFit,
    at_step,
    checkpoint_every_step,
    chunked,
    interrupt,
    kill_a_worker,
    on,
)

X = sheet(30_000, 10)


def fit(X=X, **options):
    return NPE(3, block_rows=2000, random_state=0, **options).fit(X)


def assert_same(model, expected):
    assert_array_equal(model.components_, expected.components_)
    assert model.recall_ == expected.recall_ < 1


def test_a_cluster_and_a_killed_worker_change_nothing(cluster, monkeypatch):
    monkeypatch.setattr(tour, "_PARTS_A_THREAD", 4)
    expected = fit()
    on_disk = dask.config.set({"sparsedist.cache-fraction": 0})
    with on_disk, on(cluster), at_step(1, lambda: kill_a_worker(cluster)) as steps:
        assert_same(fit(chunked(X, 1700)), expected)
    assert len(steps) > 1


def test_a_cluster_builds_the_same_graph_and_keeps_it(cluster):
    expected = neighbor_graph(X, 5, block_rows=8000)
    with on(cluster):
        lazy = neighbor_graph(chunked(X, 1700), 5, block_rows=8000)
        assert all(cluster.has_what().values())
        assert_array_equal(dask.compute(*lazy), expected)


def test_a_resumed_fit_repeats_no_step(anywhere):
    with (
        dask.config.set(num_workers=1),
        checkpoint_every_step(),
        pytest.raises(InterruptedFit),
        at_step(1, interrupt) as first,
    ):
        fit(checkpoint=anywhere)
    with at_step(0, None) as rest:
        resumed = fit(checkpoint=anywhere)
    assert rest[0].iteration == 2
    assert 0 < first[0].metrics["done"] < rest[0].metrics["done"]
    assert_same(resumed, fit())


def test_parts_on_disk_give_the_same_model_and_leave_no_file(monkeypatch, tmp_path):
    expected, seen = fit(), []
    monkeypatch.setattr(tour, "GUEST_BYTES", 20_000)
    monkeypatch.setattr(parts, "GUEST_BYTES", 50_000)
    monkeypatch.setattr("sparsedist.engine.Workers.run_length", lambda *_: 4)
    with (
        dask.config.set({"sparsedist.cache-fraction": 0, "temporary-directory": str(tmp_path)}),
        at_step(1, lambda: seen.extend(stowed_files(tmp_path))),
    ):
        assert_same(fit(chunked(X, 1700)), expected)
    assert len(seen) > 10
    assert not stowed_files(tmp_path)


def stowed_files(folder):
    """Every file but the locks of Dask's scratch space."""
    return [each for each in folder.rglob("*") if each.is_file() and "lock" not in each.suffix]


def test_the_files_of_a_killed_process_go_with_the_next_use(tmp_path):
    program = "import os, sparsedist.embedding.stowing as s; kept = s.stow(b'rows'); os._exit(0)"
    env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=env, check=True)
    assert len(stowed_files(tmp_path)) == 1
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        stow(X)
    assert not stowed_files(tmp_path)


def test_a_stowed_value_spills_as_a_name_and_travels_whole(cluster):
    def files():
        found = cluster.run(lambda dask_worker: os.listdir(dask_worker.local_directory))
        return [name for names in found.values() for name in names if "sparsedist" in name]

    assert sum(map(len, serialize_bytelist(stow((X,))))) < 1000
    held = cluster.submit(stow, (X, "name"), pure=False)
    assert_array_equal(held.result()[0], X)
    assert len(files()) == 1
    del held
    deadline = time.monotonic() + 20
    while files() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not files()


def test_a_part_with_many_foreign_neighbours_is_summed_in_stretches(monkeypatch):
    expected = fit(X[:6000])
    monkeypatch.setattr(residuals, "GUEST_BYTES", 20_000)
    model = fit(X[:6000])
    assert model.n_rebuilt_ == 6000
    assert_allclose(model.components_, expected.components_, atol=1e-9)
