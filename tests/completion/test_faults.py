"""The same bits on threads, on a cluster, out of core, and after every kind of interruption."""

import dask
import pytest

from sparsedist import HardImpute, SoftImpute
from sparsedist.completion import threshold
from sparsedist.engine import listening
from tests.completion.matrices import as_sparse, assert_same_bits, planted
from tests.support import (
    InterruptedFit,
    at_step,
    checkpoint_every_step,
    chunked,
    interrupt,
    kill_a_worker,
    on,
)

X = as_sparse(planted()[1])
COMMON = {"block_rows": 60, "random_state": 0}


def test_data_that_is_read_again_each_round_gives_the_same_model():
    with dask.config.set({"sparsedist.cache-fraction": 0}):
        streamed = SoftImpute([5, 2], **COMMON).fit(chunked(X, 50))
    assert_same_bits(streamed, SoftImpute([5, 2], **COMMON).fit(X))


@pytest.mark.parametrize("solver", ["auto", pytest.param("svd", marks=pytest.mark.faults)])
def test_a_cluster_that_loses_a_worker_gives_the_same_model(cluster, solver):
    model = SoftImpute(3.0, max_rank=8, solver=solver, **COMMON)
    with on(cluster), at_step(4, lambda: kill_a_worker(cluster)):
        disturbed = model.fit(chunked(X, 50))
    assert_same_bits(disturbed, SoftImpute(**model.get_params()).fit(X))


@pytest.mark.parametrize(
    ("estimator", "parameters", "step"),
    [
        (SoftImpute, {"alpha": 3.0}, 5),
        (SoftImpute, {"alpha": [9, 3], "solver": "svd", "tol": 1e-2}, 25),
        (SoftImpute, {"tol": 1e-2}, 45),
        (HardImpute, {"rank": 3, "tol": 1e-2}, 60),
    ],
)
def test_an_interrupted_fit_resumes_where_it_stopped(estimator, parameters, step, tmp_path):
    with at_step(1, lambda: None) as all_steps:
        undisturbed = estimator(**parameters, **COMMON).fit(X)
    model = estimator(checkpoint=tmp_path, **parameters, **COMMON)
    with checkpoint_every_step(), at_step(step, interrupt), pytest.raises(InterruptedFit):
        model.fit(X)
    with at_step(1, lambda: None) as remaining:
        model.fit(X)
    assert len(remaining) == len(all_steps) - step
    assert_same_bits(model, undisturbed)


@pytest.mark.parametrize("rounds", [70, pytest.param(500, marks=pytest.mark.faults)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_schedulers_task_count_stays_bounded(cluster, rounds, monkeypatch):
    monkeypatch.setattr(threshold, "has_stalled", lambda *_: False)
    counts = []

    def count(_):
        counts.append(len(cluster.cluster.scheduler.tasks))

    with on(cluster), listening(count):
        SoftImpute(3.0, max_rank=8, solver="svd", max_iter=rounds, **COMMON).fit(X)
    assert len(counts) == rounds
    assert max(counts[50:]) <= 1.2 * max(counts[:50])
