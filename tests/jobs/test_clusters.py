import os

import pytest
from numpy.testing import assert_array_equal

import sparsedist as sd
from sparsedist.engine import listening
from sparsedist.errors import ClusterError, InputError
from sparsedist.jobs import worker_checks
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import Run, run_job
from tests.support import free_port

BLOCKS = {"train.model.block_rows": 1000}


def test_a_job_on_a_cluster_gives_the_model_of_threads_and_sees_new_data(job, cluster):
    run_job(load_job(job, BLOCKS | {"train.output": "threads"}))
    joined = load_job(job, BLOCKS | {"cluster.address": cluster.scheduler.address})
    holders = set()
    with listening(lambda _: holders.update(w for w, keys in cluster.has_what().items() if keys)):
        run_job(joined)
    assert len(holders) == 2
    assert_array_equal(sd.load("model").covariances_, sd.load("threads").covariances_)
    sd.write_zarr(sd.read_zarr("x.zarr").compute() + 1000, "x.zarr")
    run_job(joined)
    assert sd.load("model").means_.min() > 900


def test_a_cluster_class_is_started_checked_and_closed(job):
    before = dict(os.environ)
    options = {"n_workers": 1, "threads_per_worker": 64, "memory_limit": "400MB"}
    section = {"class": "distributed.LocalCluster", "options": options}
    with Run(load_job(job | {"cluster": section})) as run:
        with pytest.raises(ClusterError, match="raise memory_limit"):
            run.check()
        client = run._client
        assert client.scheduler.address.startswith("tcp://127.0.0.1:")
    assert client.status == "closed"
    assert dict(os.environ) == before


@pytest.mark.parametrize(
    ("section", "error", "cause"),
    [
        ({"address": f"tcp://127.0.0.1:{free_port()}"}, ClusterError, "cannot reach .* within 1 s"),
        ({"options": {"n_workers": 0}}, ClusterError, "no workers for 1 s"),
        ({"class": "no.such.Cluster"}, InputError, "cannot import"),
        ({"class": "subprocess.Popen"}, InputError, "not a Dask cluster class"),
    ],
)
def test_an_unusable_cluster_fails_in_time(job, section, error, cause):
    with pytest.raises(error, match=cause):
        run_job(load_job(job | {"cluster": section | {"timeout": 1}}))


def test_workers_with_other_packages_are_refused(job, cluster, monkeypatch):
    monkeypatch.setattr(worker_checks, "installed_version", lambda name: "0.0")
    with pytest.raises(ClusterError, match=r"has sparsedist .*, not 0\.0"):
        run_job(load_job(job, {"cluster.address": cluster.scheduler.address}))


def test_a_place_that_workers_do_not_share_is_refused(job, cluster):
    private = {
        "train.output": "memory://driver/model",
        "cluster.address": cluster.scheduler.address,
    }
    with pytest.raises(ClusterError, match="cannot reach memory://driver"):
        run_job(load_job(job, private))
