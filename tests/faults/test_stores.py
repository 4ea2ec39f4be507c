"""Fail each write in turn: readers must find the old result or the new one, never a mixture."""

import errno
import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import s3fs
from numpy.testing import assert_array_equal

import sparsedist as sd
from sparsedist.errors import StoreError
from sparsedist.jobs import retrying
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job
from sparsedist.storage import places
from sparsedist.storage.checkpoints import Checkpoint
from sparsedist.storage.versions import VersionedStore
from tests.faults.jobs import learnt, make_job
from tests.mixture.data import blobs
from tests.support import at_step, checkpoint_every_step


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(retrying, "RETRY_DELAYS", [0] * 3)
    monkeypatch.setattr("sparsedist.jobs.report._picture", lambda *_, **__: None)


@contextmanager
def failing_writes(first, count, code):
    """From the `first`-th on, make `count` writes fail with `code`. Yields the failures."""
    numbers, failures = itertools.count(), []

    def gate():
        if first <= (number := next(numbers)) < first + count:
            failures.append(number)
            raise OSError(code, os.strerror(code))

    def guarded(function):
        return lambda *args, **kwargs: gate() or function(*args, **kwargs)

    async def call_s3(self, method, *args, original=s3fs.S3FileSystem._call_s3, **kwargs):
        if method in ("put_object", "copy_object"):
            gate()
        return await original(self, method, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        # Every local write ends in one of these.
        for name in ("link", "rename", "replace"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        patch.setattr(s3fs.S3FileSystem, "_call_s3", call_s3)
        yield failures


def two_versions(tmp_path, folder):
    """A job that has run once, overrides that make a second version, and both outcomes."""
    job = make_job("gaussian_mixture", tmp_path)
    job["train"]["model"]["max_iter"] = 1
    changed, outcomes = {"train.model.n_components": 5}, []
    # Cluster numbers follow the version before, so the new outcome needs the old one first.
    for place, overrides in ((f"{tmp_path}/new", {}), (f"{tmp_path}/new", changed), (folder, {})):
        job["train"]["output"] = f"{place}/model"
        job["apply"] = {"action": "predict_proba", "output": f"{place}/out"}
        run_job(load_job(job, overrides))
        outcomes.append((learnt(f"{place}/model"), sd.read_zarr(f"{place}/out").compute()))
    return load_job(job, changed), *outcomes[1:]


def test_a_full_disk_at_each_write(tmp_path):
    folder = tmp_path / "live"
    job, new, old = two_versions(tmp_path, folder)
    shutil.copytree(folder, tmp_path / "before")
    for first in itertools.count():
        with failing_writes(first, 1, errno.ENOSPC) as failures, suppress(OSError):
            run_job(job)
        assert learnt(folder / "model") in (old[0], new[0])
        result = sd.read_zarr(folder / "out").compute()
        assert np.array_equal(result, old[1]) or np.array_equal(result, new[1])
        run_job(job)
        assert len(VersionedStore(folder / "model").log()) == 2
        assert_array_equal(sd.read_zarr(folder / "out"), new[1])
        if not failures:
            break
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "before", folder)
    assert first > 20


@pytest.mark.faults
def test_s3_going_away_at_each_write(tmp_path, bucket):
    job, new, old = two_versions(tmp_path, bucket)
    before = {name: places.read_bytes(f"{bucket}/{name}") for name in places.list_files(bucket)}
    for first in itertools.count():
        with failing_writes(first, 10**6, errno.EIO) as failures, suppress(OSError):
            run_job(job)
        assert learnt(f"{bucket}/model") in (old[0], new[0])
        # While it is being replaced, a result on S3 does not open at all.
        with suppress(StoreError):
            result = sd.read_zarr(f"{bucket}/out").compute()
            assert np.array_equal(result, old[1]) or np.array_equal(result, new[1])
        run_job(job)
        assert_array_equal(sd.read_zarr(f"{bucket}/out"), new[1])
        if not failures:
            break
        for name in places.list_files(bucket).keys() - before.keys():
            places.remove(f"{bucket}/{name}")
        for name, content in before.items():
            places.write_bytes(f"{bucket}/{name}", content)
    assert first > 20


@pytest.mark.parametrize("first", [0, 8, 22])
def test_s3_throttling_is_ridden_out(tmp_path, bucket, first):
    job, new, _ = two_versions(tmp_path, bucket)
    with failing_writes(first, 2, errno.EBUSY) as failures:
        run_job(job)
    assert failures
    assert learnt(f"{bucket}/model") == new[0]
    assert_array_equal(sd.read_zarr(f"{bucket}/out"), new[1])


def test_a_commit_whose_answer_was_lost_is_not_repeated(tmp_path, monkeypatch):
    def commit_then_fail(self, *args, commit=VersionedStore.commit, **kwargs):
        commit(self, *args, **kwargs)
        raise ConnectionError

    monkeypatch.setattr(VersionedStore, "commit", commit_then_fail)
    run_job(load_job(make_job("gaussian_mixture", tmp_path)))
    assert len(VersionedStore(tmp_path / "model").log()) == 1


def overlapping(monkeypatch, jobs):
    """Run the jobs so that each has trained before any commits."""
    barrier, arrivals = threading.Barrier(len(jobs), timeout=60), itertools.count()

    def commit_together(self, *args, commit=VersionedStore.commit, **kwargs):
        if next(arrivals) < len(jobs):
            barrier.wait()
        return commit(self, *args, **kwargs)

    monkeypatch.setattr(VersionedStore, "commit", commit_together)
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(run_job, jobs))


def test_two_overlapping_runs_commit_once(tmp_path, anywhere, monkeypatch):
    job = load_job(make_job("gaussian_mixture", tmp_path), {"train.output": f"{anywhere}/both"})
    overlapping(monkeypatch, [job, job])
    assert len(VersionedStore(f"{anywhere}/both").log()) == 1
    assert (
        sum(name.endswith("/means_/zarr.json") for name in places.list_files(f"{anywhere}/both"))
        == 1
    )


def test_a_run_whose_checkpoint_the_winner_deletes_finds_the_work_done(tmp_path, monkeypatch):
    job, write = load_job(make_job("gaussian_mixture", tmp_path)), Checkpoint.write

    def lose_the_race(*_):
        monkeypatch.setattr(Checkpoint, "write", write)
        run_job(job)
        raise FileNotFoundError

    monkeypatch.setattr(Checkpoint, "write", lose_the_race)
    with checkpoint_every_step():
        assert not run_job(job)[0].changed
    assert len(VersionedStore(tmp_path / "model").log()) == 1


def test_a_running_job_does_not_make_another_threads_fit_keep_its_checkpoint(tmp_path):
    model = sd.GaussianMixture(2, checkpoint=tmp_path / "own")
    with (
        checkpoint_every_step(),
        ThreadPoolExecutor(1) as other,
        at_step(1, lambda: other.submit(model.fit, blobs()).result()),
    ):
        run_job(load_job(make_job("gaussian_mixture", tmp_path)))
    assert model.converged_
    assert not places.list_files(tmp_path / "own")


def test_the_loser_of_a_race_builds_on_the_winner(tmp_path, monkeypatch):
    job = make_job("gaussian_mixture", tmp_path)
    job["train"]["model"]["warm_start"] = True
    run_job(load_job(job))
    for seed in (1, 2):
        sd.write_zarr(blobs(n_features=12, seed=seed), tmp_path / f"x{seed}")
    overlapping(monkeypatch, [load_job(job, {"train.input": f"{tmp_path}/x{i}"}) for i in (1, 2)])
    assert [each.version.parent for each in VersionedStore(tmp_path / "model").log()] == [
        None,
        1,
        2,
    ]
