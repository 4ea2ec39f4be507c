import os
import re
import time
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import NamedTuple

import dask
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sparsedist.arrays import Csr
from sparsedist.engine import Accepts, FitLoop, Step, as_matrix, map_rows, open_rows
from sparsedist.engine.graph import in_pairs
from sparsedist.errors import InputError
from tests.support import awkward_forms, chunked, kill_a_worker, no_compute, on

X = np.random.default_rng(0).normal(size=(300, 4))
SPARSE = scipy.sparse.random_array((300, 20), density=0.2, format="csr", rng=0)


class Sums(NamedTuple):
    count: int
    total: np.ndarray


def rows_of(X, accepts=None, **options):
    options = {"seconds_per_entry": 1e-9, "block_rows": 16} | options
    return open_rows(as_matrix(X), accepts or Accepts(), **options)


def column_sums(block, scale):
    dense = block.X.to_scipy().toarray() if isinstance(block.X, Csr) else block.X
    return Sums(len(dense), scale * dense.sum(axis=0))


def zeros(block, _):
    return np.zeros(len(block.X))


def accumulate(block, step, state):
    return state + step * block.X[:, 0]


def process_id(*_):
    return os.getpid()


@given(st.lists(st.integers(0, 300), max_size=6), st.sampled_from([0, 0.4]))
def test_any_chunking_gives_the_same_bits(cuts, cache_fraction):
    sizes = tuple(np.diff([0, *sorted(cuts), 300]).tolist())
    for data, accepts in ((X, Accepts()), (SPARSE, Accepts("sorted"))):
        with rows_of(data, accepts) as rows:
            expected = rows.sum(column_sums, 2.0)
        with (
            dask.config.set({"sparsedist.cache-fraction": cache_fraction}),
            rows_of(chunked(data, sizes), accepts) as rows,
        ):
            assert_array_equal(rows.sum(column_sums, 2.0).total, expected.total)
        assert expected.count == 300
        assert_allclose(expected.total, 2 * data.sum(axis=0))


@pytest.mark.parametrize("form", awkward_forms(X))
def test_awkward_input_becomes_the_same_blocks(form):
    with rows_of(X) as clean, rows_of(awkward_forms(X)[form]) as awkward:
        assert awkward.fingerprint == clean.fingerprint


def test_sparse_input_is_made_canonical():
    wide = SPARSE.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    by_columns = dask.array.from_array(SPARSE, chunks=(70, 7), asarray=False)
    with rows_of(SPARSE, Accepts("sorted")) as clean:
        for form in (wide, SPARSE.tocoo(), SPARSE.tocsc(), by_columns):
            with rows_of(form, Accepts("sorted")) as rows:
                assert rows.fingerprint == clean.fingerprint


def test_sparse_blocks_share_skewed_work_equally():
    lengths = np.r_[np.full(10, 1000), np.full(1000, 10)]
    skewed = scipy.sparse.csr_array(np.arange(1000) < lengths[:, None], dtype=float)
    with rows_of(skewed, Accepts("any"), seconds_per_entry=1e-6, block_rows=None) as rows:
        assert_allclose(np.diff(skewed.indptr[list(rows.bounds)]), 10_000, rtol=0.1)


@pytest.mark.parametrize(
    ("value", "named"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "too large")]
)
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, lambda X: chunked(X, 70)])
def test_bad_values_are_named_with_their_place(value, named, form):
    bad = X.copy()
    bad[211, 2] = value
    with pytest.raises(InputError, match=f"{named}.* row 211, column 2"):
        rows_of(form(bad), Accepts("sorted")).__enter__()


def test_bad_weights_and_indices_are_named():
    with pytest.raises(InputError, match=r"sample_weight.*row 40"):
        rows_of(X, weight=np.where(np.arange(300) == 40, -1, 1)).__enter__()
    with pytest.raises(InputError, match="300 rows"):
        rows_of(X, y=np.ones(7)).__enter__()
    broken = SPARSE.copy()
    broken.indices[broken.indptr[100]] = 99
    with pytest.raises(InputError, match="out of bounds in row 100"):
        rows_of(broken).__enter__()


def test_take_keeps_labels_and_weights_with_their_rows():
    wanted = np.array([0, 15, 16, 200, 299])
    y, weight = chunked(np.arange(300), 41), np.arange(300.0)
    with rows_of(chunked(SPARSE, 70), Accepts("any"), y=y, weight=weight) as rows:
        block = rows.take(wanted)
    assert_array_equal(block.X.to_scipy().toarray(), SPARSE[wanted].toarray())
    assert_array_equal(block.y, wanted)
    assert_array_equal(block.weight, wanted)


def test_tasks_cannot_change_their_inputs():
    with rows_of(X) as rows, pytest.raises(ValueError, match="read-only"):
        rows.sum(lambda block, _: block.X.fill(0))


def test_map_rows_is_lazy_for_dask_input_only():
    def double(data):
        options = {"seconds_per_entry": 1e-5, "dtype": float, "width": 4}
        return map_rows(lambda block, by: by * block.X, as_matrix(data), 2, Accepts(), **options)

    with no_compute():
        lazy = double(chunked(X, (100, 0, 200)))
    assert_array_equal(lazy.compute(), 2 * X)
    assert_array_equal(double(X), 2 * X)


@pytest.mark.parametrize("cache_fraction", [0, 0.4])
def test_a_cluster_gives_the_bits_of_threads(cluster, cache_fraction):
    with rows_of(X) as rows:
        expected = rows.sum(column_sums, 3.0).total
    with on(cluster), dask.config.set({"sparsedist.cache-fraction": cache_fraction}):
        for data in (X, chunked(X, 70), chunked(X, 70).persist()):
            with rows_of(data) as rows:
                assert_array_equal(rows.sum(column_sums, 3.0).total, expected)
                assert os.getpid() not in rows.collect(process_id)


def test_the_blocks_of_one_chunk_are_spread_over_the_workers(cluster):
    with on(cluster), rows_of(chunked(X, 300), block_rows=75) as rows:
        assert len(set(rows.collect(process_id))) == 2


def test_cancelled_and_failed_work_raises_rather_than_hangs(cluster):
    with on(cluster), rows_of(X) as rows:
        with pytest.raises(ZeroDivisionError):
            rows.sum(lambda *_: 1 / 0)
        state = rows.map(zeros)
        cluster.cancel(state.parts)
        with pytest.raises(CancelledError):
            rows.fetch(state)


def test_small_problems_stay_on_the_driver(cluster):
    with on(cluster), rows_of(chunked(X, 70), block_rows=None) as rows:
        assert set(rows.collect(process_id)) == {os.getpid()}


def test_block_state_survives_a_killed_worker_with_bounded_lineage(cluster):
    def evolve(fault):
        with rows_of(X, block_rows=100) as rows:
            # Other tests' tasks stay until Python collects their futures.
            tasks, earlier = [], set(cluster.cluster.scheduler.tasks)

            def step(state, done):
                tasks.append(len(set(cluster.cluster.scheduler.tasks) - earlier))
                if done == 40:
                    fault()
                return Step(rows.map(accumulate, done, state), {})

            state = FitLoop(rows, 0).iterate("add", lambda: rows.map(zeros), step, 80).state
            return np.concatenate(rows.fetch(state)), max(tasks)

    expected, _ = evolve(lambda: None)
    with on(cluster):
        result, most_tasks = evolve(lambda: kill_a_worker(cluster))
    assert_array_equal(result, expected)
    assert 0 < most_tasks < 150


@given(st.integers(1, 70), st.sampled_from([2, 4, 16, 128]))
def test_the_order_of_a_sum_does_not_depend_on_how_many_blocks_a_task_takes(count, run):
    parts = [str(i) for i in range(count)]
    runs = [in_pairs("({0[0]} {0[1]})".format, parts[at : at + run]) for at in range(0, count, run)]
    whole = in_pairs("({0[0]} {0[1]})".format, parts)
    assert in_pairs("({0[0]} {0[1]})".format, runs) == whole
    assert re.findall(r"\d+", whole) == parts


@pytest.mark.parametrize("cache_fraction", [0, 0.4])
def test_many_blocks_take_few_tasks_and_stay_on_their_workers(cluster, cache_fraction):
    with rows_of(X, block_rows=1) as rows:
        expected, fingerprint = rows.sum(column_sums, 3.0).total, rows.fingerprint
    with (
        on(cluster),
        dask.config.set({"sparsedist.cache-fraction": cache_fraction}),
        rows_of(X, block_rows=1) as rows,
    ):
        before = cluster.cluster.scheduler.n_tasks
        assert_array_equal(rows.sum(column_sums, 3.0).total, expected)
        assert cluster.cluster.scheduler.n_tasks - before < 40
        assert rows.fingerprint == fingerprint
        if rows.cached:
            holders = cluster.who_has(blocks := [rows.block(None, i) for i in (0, 159, 160, 299)])
            first, second = sorted(cluster.nthreads())
            for block, home in zip(blocks, [first, first, second, second], strict=True):
                assert home in holders[block.key]


def process_id_after_a_while(block, _):
    time.sleep(0.02)
    return os.getpid()


def test_a_round_leaves_each_block_with_its_worker(cluster):
    """Even where sending for a block looks cheaper to Dask than waiting for its worker."""
    with on(cluster), no_work_stealing(cluster), rows_of(X, block_rows=38) as rows:
        first = rows.collect(process_id)
        for _ in range(3):
            graph = rows.graph()
            shared = graph.call(np.zeros, 10**5)
            blocks = [rows.block(graph, index) for index in range(rows.n_blocks)]
            visits = [graph.call(process_id_after_a_while, block, shared) for block in blocks]
            assert graph.run(visits)[0] == first
    assert first == [first[0]] * 4 + [first[-1]] * 4 != [first[0]] * 8


@contextmanager
def no_work_stealing(client):
    stealing = client.cluster.scheduler.extensions["stealing"]
    client.sync(stealing.stop)
    try:
        yield
    finally:
        client.sync(stealing.start)
