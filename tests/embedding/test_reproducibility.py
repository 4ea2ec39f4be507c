"""With fixed blocks, every way of running a fit gives the same bits."""

import dask
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparsedist import NPE, neighbor_graph
from sparsedist.embedding import parts, residuals, shuffle, tour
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
    with on(cluster), at_step(1, lambda: kill_a_worker(cluster)) as steps:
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


def test_input_that_is_read_again_for_every_pass_gives_the_same_model():
    with dask.config.set({"sparsedist.cache-fraction": 0}):
        uncached = fit(chunked(X, 1700))
    assert_same(uncached, fit())


@pytest.mark.parametrize("spills", [False, True])
def test_short_memory_means_another_order_and_the_same_model(monkeypatch, spills):
    expected = fit()
    # These threads stand in for a cluster, which could spill.
    monkeypatch.setattr(parts.Layout, "spills", spills)
    monkeypatch.setattr(parts.Layout, "room_for_guests", 200_000)
    monkeypatch.setattr(tour, "GUEST_BYTES", 20_000)
    monkeypatch.setattr(shuffle, "_MOST_PIECES", 10)
    assert_same(fit(), expected)


def test_a_part_with_many_foreign_neighbours_is_summed_in_stretches(monkeypatch):
    expected = fit(X[:6000])
    monkeypatch.setattr(residuals, "GUEST_BYTES", 20_000)
    model = fit(X[:6000])
    assert model.n_rebuilt_ == 6000
    assert_allclose(model.components_, expected.components_, atol=1e-9)
