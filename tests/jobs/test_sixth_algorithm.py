"""A new algorithm needs an estimator and a registry line. This one finds the geometric median."""

from pathlib import Path

import numpy as np
import pytest
from jsonschema import validate
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import sparsedist as sd
from sparsedist.engine import Step, map_rows, open_rows
from sparsedist.estimator import Estimator, fitting
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job
from sparsedist.jobs.schema import job_schema
from sparsedist.parameters import Count, NonNegative, Seed, Url
from sparsedist.registry import MODELS
from tests.support import InterruptedFit, at_step, checkpoint_every_step, interrupt


def distances(block, centre):
    return np.linalg.norm(block.X - centre, axis=1)


def weiszfeld_sums(block, centre):
    weights = 1 / distances(block, centre)
    return weights @ block.X, weights.sum()


class GeometricMedian(Estimator):
    def __init__(
        self,
        tol: NonNegative = 1e-7,
        max_iter: Count = 500,
        random_state: Seed = None,
        checkpoint: Url | None = None,
    ):
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.checkpoint = checkpoint

    @fitting
    def fit(self, X, y=None):
        X = self._matrix(X, reset=True)
        with open_rows(X, self.accepts, seconds_per_entry=5e-9) as rows, self._loop(rows) as loop:

            def step(centre, _):
                moved = np.divide(*rows.sum(weiszfeld_sums, centre))
                change = np.linalg.norm(moved - centre)
                return Step(moved, {"change": change}, converged=change < self.tol)

            outcome = loop.iterate("Weiszfeld", lambda: np.zeros(X.shape[1]), step, self.max_iter)
        self.centre_ = outcome.state
        self._record_outcome(outcome)
        return self

    def score_samples(self, X):
        X = self._matrix(X)
        return map_rows(
            distances, X, self.centre_, self.accepts, seconds_per_entry=5e-9, dtype=float
        )


def test_it_gets_jobs_a_schema_stores_reports_and_resuming(job, monkeypatch):
    monkeypatch.setitem(MODELS, "geometric_median", f"{__name__}:GeometricMedian")
    job["train"]["model"] = {"type": "geometric_median"}
    job["apply"] = {"action": "score", "output": "distances.zarr"}
    validate(job, job_schema())
    with checkpoint_every_step(), pytest.raises(InterruptedFit), at_step(3, interrupt):
        run_job(load_job(job))
    with at_step(0, None) as steps:
        trained, _ = run_job(load_job(job))
    assert steps[0].iteration == 4
    assert Path(trained.figures["report"]).is_file()
    X = sd.read_zarr("x.zarr").compute()
    best = minimize(lambda centre: np.linalg.norm(X - centre, axis=1).mean(), X.mean(axis=0))
    assert_allclose(sd.load("model").centre_, best.x, atol=1e-2)
    assert sd.read_zarr("distances.zarr").mean().compute() == pytest.approx(best.fun)
