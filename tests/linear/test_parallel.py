"""Parallel rounds: every row once, the quality of a sequential run, and the same bits anywhere."""

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.linear.data import click_log, held_out_loss
from sparsedist import SparseLinearClassifier, SparseLinearRegressor
from sparsedist.engine import listening
from sparsedist.linear.schedule import Schedule
from tests.linear.oracles import sparse_problem
from tests.support import (
    InterruptedFit,
    at_step,
    checkpoint_every_step,
    chunked,
    interrupt,
    kill_a_worker,
    on,
)

X, RESPONSE, LABELS = sparse_problem(3000)
SORTED = np.argsort(LABELS)


@given(
    sizes=st.lists(st.integers(1, 30), min_size=1, max_size=150),
    slots=st.integers(1, 70),
    tasks=st.integers(1, 9),
    order=st.sampled_from(["file", "shuffled", "mixed"]),
)
def test_a_pass_visits_every_row_once(sizes, slots, tasks, order):
    bounds = np.cumsum([0, *sizes]).tolist()
    slots, rng = min(slots, bounds[-1]), None if order == "file" else np.random.default_rng(0)
    schedule = Schedule(bounds, slots, tasks, rng, mix=order == "mixed")
    cuts = [each for slot in range(slots) for each in schedule.cuts(slot).items()]
    visited = np.concatenate([bounds[block] + cut.rows(sizes[block]) for block, cut in cuts])
    np.testing.assert_array_equal(visited if rng is None else np.sort(visited), range(bounds[-1]))


@pytest.fixture(scope="module")
def clicks():
    return *click_log(200_000, bits=16), *click_log(40_000, seed=1, bits=16)


@pytest.mark.parametrize(
    ("solver", "tasks", "by_label"),
    [("adagrad_rda", 2, False), ("adagrad_rda", 32, True), ("ftrl", 32, False), ("rda", 8, True)],
)
def test_many_tasks_learn_as_well_as_one(clicks, solver, tasks, by_label):
    rows, y, test_rows, test_y = clicks
    order, events = np.argsort(y) if by_label else slice(None), []
    options = {"solver": solver, "random_state": 0, "block_rows": 25_000}
    one = SparseLinearClassifier(parallel_tasks=1, **options).fit(rows, y)
    with listening(events.append):
        many = SparseLinearClassifier(parallel_tasks=tasks, **options).fit(rows[order], y[order])
    assert max(event.metrics.get("tasks", 0) for event in events) == many.parallel_tasks_ == tasks
    losses = [held_out_loss(model.decision_function(test_rows), test_y) for model in (one, many)]
    assert losses[1] < losses[0] + 0.004
    assert np.count_nonzero(many.coef_) < 1.25 * np.count_nonzero(one.coef_)


def test_a_harmful_round_is_done_again_with_fewer_tasks(caplog):
    # Steps that are safe for one task overshoot when each row stands for many.
    options = {"solver": "rda", "gamma": 0.7, "max_iter": 1, "random_state": 0}
    model = SparseLinearRegressor(parallel_tasks=64, **options).fit(X, RESPONSE)
    assert model.parallel_tasks_ < 64
    assert "made the model worse" in caplog.text
    assert model.state_["t"] == len(RESPONSE)
    assert model.score(X, RESPONSE) > 0.7


def test_more_tasks_than_rows():
    model = SparseLinearClassifier(parallel_tasks=64, max_iter=1, block_rows=4)
    assert model.fit(X[SORTED[::100]], LABELS[SORTED[::100]]).state_["t"] == 30


def fit(order=SORTED, **options):
    settings = {"parallel_tasks": 2, "max_iter": 2, "block_rows": 600, "random_state": 0}
    model = SparseLinearClassifier(alpha=[1e-4, 1e-2], **settings | options)
    return model.fit(chunked(X[order], 700), LABELS[order]).state_["tables"]


@pytest.mark.parametrize("order", [SORTED, slice(None)], ids=["mixed", "in place"])
def test_threads_a_cluster_and_streaming_give_the_same_bits(cluster, order):
    expected = fit(order)
    with on(cluster):
        np.testing.assert_array_equal(fit(order), expected)
    with dask.config.set({"sparsedist.cache-fraction": 0}):
        np.testing.assert_array_equal(fit(order), expected)


def test_a_killed_worker_changes_nothing(cluster):
    with on(cluster), at_step(3, lambda: kill_a_worker(cluster)):
        survived = fit()
    np.testing.assert_array_equal(survived, fit())


@pytest.mark.parametrize("step", [2, 5, 7])
def test_an_interrupted_fit_resumes(tmp_path, step):
    with checkpoint_every_step(), pytest.raises(InterruptedFit), at_step(step, interrupt):
        fit(checkpoint=tmp_path)
    everything, remaining = [], []
    with listening(everything.append):
        expected = fit()
    with listening(remaining.append):
        np.testing.assert_array_equal(fit(checkpoint=tmp_path), expected)
    assert remaining == everything[step:]


def test_a_checkpoint_keeps_the_automatic_number_of_tasks(clicks, tmp_path):
    rows, y = (each[np.arange(400_000) % 200_000] for each in clicks[:2])
    model = SparseLinearClassifier(random_state=0, checkpoint=tmp_path)
    with (
        dask.config.set(num_workers=2),
        checkpoint_every_step(),
        pytest.raises(InterruptedFit),
        at_step(1, interrupt),
    ):
        model.fit(rows, y)
    with dask.config.set(num_workers=1):
        assert model.fit(rows, y).parallel_tasks_ == 2
        assert model.fit(rows, y).parallel_tasks_ == 1
