"""Kill parts of a running job at seeded random moments: the model must not change."""

import json
import os
import random
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from sparsedist.engine.cluster import local_cluster
from sparsedist.jobs import retrying
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job
from sparsedist.storage.versions import VersionedStore
from tests.faults.jobs import MODELS, learnt, make_job
from tests.support import at_step, checkpoint_every_step, free_port, kill_a_worker

# The mixture stands for all five in the quick suite.
every_algorithm = pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=() if k == "gaussian_mixture" else pytest.mark.faults) for k in MODELS],
)
KILLED_JOB = """
import json, os, sys
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job
from tests.support import at_step, checkpoint_every_step
with checkpoint_every_step(), at_step(int(sys.argv[2]), lambda: os.kill(os.getpid(), 9)):
    run_job(load_job(json.loads(sys.argv[1])))
"""


class Trial:
    """A job, the outcome of running it undisturbed, and a moment at which to disturb it."""

    def __init__(self, kind, folder, seed):
        self.job, self.store = make_job(kind, folder), folder / "model"
        self.steps = self.run({"train.output": f"{folder}/undisturbed"})
        self.expected = learnt(folder / "undisturbed")
        self.moment = random.Random(seed).randint(1, max(1, self.steps - 1))

    def run(self, overrides=None, fault=None):
        with checkpoint_every_step(), at_step(self.moment if fault else 0, fault) as steps:
            run_job(load_job(self.job, overrides))
        return len(steps)

    def assert_undisturbed(self):
        assert learnt(self.store) == self.expected
        assert len(VersionedStore(self.store).log()) == 1
        assert not list(self.store.glob("checkpoints/*"))


@pytest.fixture
def trial(kind, tmp_path, request):
    return Trial(kind, tmp_path, seed=request.node.name)


@every_algorithm
def test_a_killed_job_resumes_from_its_last_step(trial, pytestconfig):
    command = sys.executable, "-c", KILLED_JOB, json.dumps(trial.job), str(trial.moment)
    assert subprocess.run(command, cwd=pytestconfig.rootpath).returncode == -signal.SIGKILL
    assert trial.run() == trial.steps - trial.moment
    trial.assert_undisturbed()


@pytest.mark.faults
@every_algorithm
def test_a_killed_worker(trial, cluster):
    joined = {"cluster.address": cluster.scheduler.address}
    assert trial.run(joined, lambda: kill_a_worker(cluster)) == trial.steps
    trial.assert_undisturbed()


@pytest.mark.faults
@every_algorithm
def test_a_worker_joins_and_another_leaves(trial):
    with local_cluster(n_workers=1, threads_per_worker=1) as pool, pool.get_client() as client:
        [first] = client.nthreads()

        def exchange():
            pool.scale(2)
            client.wait_for_workers(2, timeout=60)
            client.retire_workers([first])

        trial.run({"cluster.address": pool.scheduler_address}, exchange)
    trial.assert_undisturbed()


@pytest.mark.faults
@every_algorithm
def test_a_killed_scheduler_is_joined_again(trial, monkeypatch, tmp_path):
    monkeypatch.setattr(retrying, "RETRY_DELAYS", [0.1] * 3)
    port, processes = free_port(), []
    address = f"tcp://127.0.0.1:{port}"
    private = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"

    def start(*arguments):
        command = sys.executable, "-m", "dask", *arguments, *private
        processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
        stack.callback(processes[-1].wait)
        stack.callback(processes[-1].kill)

    def restart_cluster():
        if processes:
            os.kill(processes[0].pid, signal.SIGKILL)
            processes[0].wait()
        start("scheduler", "--port", str(port))
        start("worker", address, "--no-nanny", "--nthreads", "2")

    with ExitStack() as stack:
        restart_cluster()
        joined = {"cluster.address": address, "cluster.timeout": 15}
        assert trial.run(joined, restart_cluster) == trial.steps
    trial.assert_undisturbed()
