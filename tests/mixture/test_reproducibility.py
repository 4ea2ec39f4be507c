"""With fixed blocks, every way of running a fit gives the same bits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sparsedist import GaussianMixture
from tests.mixture.data import blobs
from tests.support import (
    InterruptedFit,
    at_step,
    checkpoint_every_step,
    chunked,
    interrupt,
    kill_a_worker,
    on,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = blobs(n_rows=18_000, spread=1, missing=0.01)
# Two sizes, each with two starts of 3 steps on a sample and 3 on all rows.
OPTIONS = {"n_components": [2, 3], "n_init": 2, "tol": 0, "max_iter": 3, "contamination": 0.1}
STEPS = 24


def fit(X=X, **options):
    return GaussianMixture(**OPTIONS | {"block_rows": 2000, "random_state": 0} | options).fit(X)


def assert_same(model, expected):
    assert_array_equal(model.covariances_, expected.covariances_)
    assert (model.history_, model.path_) == (expected.history_, expected.path_)
    assert model.threshold_ == expected.threshold_


def interrupted(step, **options):
    with checkpoint_every_step(), pytest.raises(InterruptedFit), at_step(step, interrupt):
        fit(**options)


def steps_of(**options):
    with at_step(0, None) as steps:
        return fit(**options), len(steps)


def test_a_cluster_and_a_killed_worker_change_nothing(cluster):
    expected = fit()
    with on(cluster):
        assert_same(fit(chunked(X, 1700)), expected)
        with at_step(5, lambda: kill_a_worker(cluster)):
            assert_same(fit(chunked(X, 1700)), expected)


@pytest.mark.parametrize("step", [2, 4, 6, 13, 24])
def test_a_resumed_fit_repeats_no_step(anywhere, step):
    interrupted(step, checkpoint=anywhere)
    resumed, steps = steps_of(checkpoint=anywhere)
    assert_same(resumed, fit())
    assert steps == STEPS - step
    assert steps_of(checkpoint=anywhere)[1] == STEPS, "a finished fit leaves no checkpoint"


def test_a_fit_without_a_seed_resumes_too(tmp_path):
    interrupted(8, checkpoint=tmp_path, random_state=None)
    assert steps_of(checkpoint=tmp_path, random_state=None)[1] == STEPS - 8


def one_value_changed():
    changed = X.copy()
    changed[-1, -1] = np.nextafter(1, 2)
    return changed


@pytest.mark.parametrize(
    "change", [{"X": one_value_changed()}, {"random_state": 1}, {"reg_covar": 0.1}]
)
def test_a_checkpoint_for_other_data_or_parameters_is_not_used(tmp_path, change):
    interrupted(8, checkpoint=tmp_path)
    model, steps = steps_of(checkpoint=tmp_path, **change)
    assert steps == STEPS
    assert_same(model, fit(**change))


def test_a_damaged_checkpoint_is_not_used(tmp_path):
    interrupted(8, checkpoint=tmp_path)
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes().replace(b"EM with 2", b"EM with 3"))
    model, steps = steps_of(checkpoint=tmp_path)
    assert steps == STEPS
    assert_same(model, fit())
