"""Jobs on ingested tables, whose columns have names and whose data sets have versions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import sparsedist as sd
from sparsedist.errors import InputError, StoreError
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import Run, run_job
from sparsedist.storage.versions import VersionedStore
from tests.mixture.data import blobs

FRAME = pd.DataFrame(blobs(), columns=list("abcde"))
TRAIN = {"model": {"type": "gaussian_mixture", "n_components": 3}, "output": "model"}
APPLY = {"action": "score", "model": "model", "output": "scores.zarr"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def job_on(frame, store, **sections):
    frame.to_parquet(f"{store}.parquet")
    ingest = {"kind": "table", "source": f"{store}.parquet", "output": store}
    return load_job({"ingest": ingest, **sections})


def scores():
    return sd.read_zarr("scores.zarr").compute()


def test_apply_finds_the_models_columns_by_name():
    run_job(job_on(FRAME, "learnt", train=TRAIN, apply=APPLY))
    expected = scores()
    run_job(job_on(FRAME.assign(f=1.0)[list("efdcba")], "shuffled", apply=APPLY))
    assert_array_equal(scores(), expected)
    with pytest.raises(InputError, match="no column 'c'"):
        run_job(job_on(FRAME.rename(columns={"c": "z"}), "other", apply=APPLY))


def test_a_version_of_other_columns_is_neither_continued_nor_matched():
    warm = TRAIN | {"model": TRAIN["model"] | {"warm_start": True}}
    run_job(job_on(FRAME, "first", train=warm))
    _, trained = run_job(job_on(FRAME[list("edcba")], "second", train=warm))
    assert "rows that kept their cluster" not in trained.figures
    assert np.ptp(sd.load("model").lower_bounds_) < 0.01


def test_a_rerun_does_not_undo_the_rollback_of_a_data_set():
    run_job(job_on(FRAME, "rows"))
    run_job(job := job_on(FRAME[:10], "rows"))
    VersionedStore("rows").rollback()
    assert not run_job(job)[0].changed
    assert sd.read_zarr("rows").shape == FRAME.shape


def test_a_run_keeps_to_the_version_it_ingested_though_another_replaces_it():
    with Run(job_on(FRAME, "rows", train=TRAIN, apply=APPLY)) as run:
        run.step("ingest")
        run_job(job_on(FRAME[:10], "rows"))
        assert [run.step(step).figures["rows"] for step in ("train", "apply")] == [len(FRAME)] * 2


def test_no_output_goes_where_the_next_run_would_take_it_for_input(tmp_path):
    (tmp_path / "in").mkdir()
    FRAME.to_parquet("in/a.parquet")
    ingest = {"kind": "table", "source": "in", "output": "rows"}
    with pytest.raises(StoreError, match="lies in in"):
        run_job(load_job({"ingest": ingest, "train": TRAIN | {"output": "in/model"}}))
