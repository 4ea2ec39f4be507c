"""The column factor in shards: the same optimum, the same bits, and never whole on the driver."""

import pickle
from contextlib import contextmanager

import dask
import numpy as np
import pytest
import scipy.sparse

from sparsedist import HardImpute, SoftImpute
from sparsedist.completion import base
from sparsedist.engine import Workers
from tests.completion.matrices import (
    assert_same_bits,
    dense_soft_impute,
    low_rank_part,
    objective,
    planted,
)
from tests.support import (
    InterruptedFit,
    at_step,
    checkpoint_every_step,
    interrupt,
    kill_a_worker,
    on,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_blocks_that_miss_whole_shards_reach_the_dense_optimum(solver, monkeypatch):
    monkeypatch.setattr("sparsedist.completion.shards._MOST_COLUMNS", 11)
    _, X = planted((60, 30))
    X[:20, 8:21], X[40:], X[:, 3] = np.nan, np.nan, np.nan
    best = objective(X, dense_soft_impute(X, 3.0)[0], 3.0)
    plain = {"center": None, "scale": None, "random_state": 0, "block_rows": 20}
    model = SoftImpute(3.0, solver=solver, tol=1e-7, **plain).fit(X)
    assert objective(X, low_rank_part(model), 3.0) == pytest.approx(best, rel=2e-6)
    assert model.objective_ == pytest.approx(best, rel=2e-6)
    assert model.duality_gap_ < 1e-2


def test_a_warm_search_on_shards_does_as_well_as_on_one(monkeypatch):
    _, X = planted()
    errors = []
    for most in (40, 14):
        monkeypatch.setattr("sparsedist.completion.shards._MOST_COLUMNS", most)
        model = HardImpute(3, tol=1e-2, warm_start=True, random_state=0)
        errors.append(model.fit(X[:, :35]).fit(X).held_out_rmse_)
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


@contextmanager
def watching_the_driver(monkeypatch):
    """The pickled size of every graph sent and of every fetch, until the model is collected."""
    sizes, run, fetch, fetch_rows = [], Workers.run, Workers.fetch, base.fetch_rows

    def measured_run(self, tasks, *args):
        sizes.append(len(pickle.dumps(tasks)))
        return run(self, tasks, *args)

    def measured_fetch(self, held):
        values = fetch(self, held)
        sizes.append(len(pickle.dumps(values)))
        return values

    with monkeypatch.context() as patch:
        patch.setattr(Workers, "run", measured_run)
        patch.setattr(Workers, "fetch", measured_fetch)
        patch.setattr(base, "fetch_rows", lambda *args: patch.undo() or fetch_rows(*args))
        yield sizes


def test_the_driver_never_holds_the_factor_through_cuts_a_crash_and_a_kill(
    cluster, tmp_path, monkeypatch
):
    n_columns, rank = 4500, 64
    X = scipy.sparse.random_array((200, n_columns), density=0.01, format="csr", rng=0)
    parameters = {"max_rank": rank, "tol": 0, "max_iter": 9, "block_rows": 100, "random_state": 0}
    model = SoftImpute(0.1, checkpoint=tmp_path, **parameters)
    monkeypatch.setattr("sparsedist.engine.stash._LONGEST_LINEAGE", 3)
    with (
        on(cluster),
        dask.config.set({"sparsedist.driver-state-bytes": 100_000}),
        watching_the_driver(monkeypatch) as sizes,
    ):
        with checkpoint_every_step(), at_step(2, interrupt), pytest.raises(InterruptedFit):
            model.fit(X)
        with at_step(5, lambda: kill_a_worker(cluster)) as steps:
            model.fit(X)
    assert (len(steps), model.rank_) == (7, rank)
    # The largest are the columns' moments, at 40 bytes each, and the Gram matrices.
    assert max(sizes) < 4 * n_columns * rank / 4
    assert not list(tmp_path.iterdir())
    assert_same_bits(model, SoftImpute(0.1, **parameters).fit(X))
