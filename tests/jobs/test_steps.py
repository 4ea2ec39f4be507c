import os
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import sparsedist as sd
from sparsedist.errors import GateError, InputError, StoreError
from sparsedist.jobs.holdout import hold_out_rows, row_hashes
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.recipes.mixture import MixtureRecipe
from sparsedist.jobs.running import Run, run_job
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.versions import VersionedStore
from tests.mixture.data import blobs
from tests.support import chunked


def run(job, **overrides):
    return run_job(load_job(job, {key.replace("__", "."): v for key, v in overrides.items()}))


def read(url):
    return sd.read_zarr(url).compute()


def test_a_job_trains_applies_and_then_has_nothing_to_do(job, anywhere):
    places = {"train__output": f"{anywhere}/m", "apply__output": f"{anywhere}/labels"}
    assert [result.changed for result in run(job, **places)] == [True, True]
    assert_array_equal(read(f"{anywhere}/labels"), sd.load(f"{anywhere}/m").predict(read("x.zarr")))
    assert all("nothing to do" in result.message for result in run(job, **places))


def test_input_rewritten_in_place_is_noticed(job):
    run(job)
    before = sd.load("model").means_
    zarr.open_array("x.zarr")[:] = read("x.zarr") + 1
    assert [result.changed for result in run(job)] == [True, True]
    assert_allclose(sd.load("model").means_, before + 1, atol=0.05)


def test_a_deleted_result_is_made_again(job):
    run(job)
    next(Path("labels.zarr/c").iterdir()).unlink()
    assert [result.changed for result in run(job)] == [False, True]


def test_a_rerun_does_not_undo_a_rollback(job):
    run(job)
    run(job, train__model__n_components=4)
    VersionedStore("model").rollback()
    assert [result.changed for result in run(job, train__model__n_components=4)] == [False, True]
    assert read("labels.zarr").max() == 2


def test_a_fit_that_stops_at_max_iter_says_so_and_succeeds(job):
    assert "stopped at max_iter" in run(job, train__model__max_iter=1)[0].message


def test_cluster_numbers_last_from_version_to_version(job):
    run(job)
    labels = read("labels.zarr")
    for seed in range(1, 4):
        run(job, train__model__random_state=seed)
        assert_array_equal(read("labels.zarr"), labels)


def test_a_warm_start_continues_from_the_current_version(job):
    slow = {"train__model": {"warm_start": True, "n_components": 6, "tol": 0, "max_iter": 3}}
    run(job, **slow)
    first = sd.load("model").lower_bound_
    run(job, **slow, train__model__random_state=1)
    assert sd.load("model").lower_bounds_[0] > first
    run(job, train__model__warm_start=True)
    assert sd.load("model").n_components_ == 3


def test_parquet_results_hold_clusters_scores_and_flags(job):
    run(job, train__model__contamination=0.1, apply__output="out.parquet")
    table, model, X = pq.read_table("out.parquet"), sd.load("model"), read("x.zarr")
    assert_array_equal(table["cluster"], model.predict(X))
    assert_array_equal(table["anomaly_score"], -model.score_samples(X))
    assert np.mean(table["is_anomaly"]) == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize(
    ("overrides", "error", "cause"),
    [
        ({"train__input": "typo"}, StoreError, "no Zarr array at typo"),
        ({"train__input": "notes.txt"}, InputError, "train.input notes.txt is not Zarr"),
        ({"apply__input": "notes.txt"}, InputError, "apply.input notes.txt is not Zarr"),
        ({"train__output": "x.zarr"}, StoreError, "is x.zarr"),
        ({"train__output": "x.zarr/model"}, StoreError, "lies in x.zarr"),
        ({"apply__output": "x.zarr"}, StoreError, "is x.zarr"),
        ({"apply__output": "link"}, StoreError, "is x.zarr"),
        ({"apply__output": "."}, StoreError, "holds"),
        ({"apply__output": "model/labels"}, StoreError, "lies in model"),
        ({"apply__output": "notes.txt"}, StoreError, "did not write"),
        ({"apply__output": "notes.txt/labels"}, StoreError, "cannot write"),
        ({"apply__output": "labels.csv"}, InputError, "a .parquet or a .zarr name"),
        ({"apply__action": "recommend"}, InputError, "can only do: predict"),
        ({"apply__action": "transform"}, InputError, "can only do: predict"),
        ({"apply__options": {"n": 3}}, InputError, "apply.options.n: unknown key"),
    ],
)
def test_a_job_that_cannot_succeed_stops_before_training(job, overrides, error, cause):
    Path("notes.txt").write_text("precious")
    Path("link").symlink_to("x.zarr")
    with pytest.raises(error, match=cause):
        run(job, **overrides)
    assert not Path("model").exists()


@pytest.mark.parametrize(("row", "held_out"), [(11_000, False), (11_999, False), (7000, True)])
def test_a_bad_value_is_named_by_its_row_in_the_input(job, row, held_out):
    bad = blobs(1000)
    bad[:, 2] = np.inf
    zarr.open_array("x.zarr")[row] = bad[(row_hashes(bad) < 0.02) == held_out][0]
    with pytest.raises(InputError, match=f"row {row}, column 2"):
        run(job)


def test_an_apply_input_of_another_width_is_refused_before_training(job):
    sd.write_zarr(blobs(n_features=2), "narrow.zarr")
    narrow, cause = {"apply.input": "narrow.zarr"}, "has 2 columns, but the model takes 5"
    with pytest.raises(InputError, match=cause):
        run_job(load_job(job, narrow))
    assert not Path("model").exists()
    run(job)
    with pytest.raises(InputError, match=cause):
        Run(load_job(job, narrow), only="apply").check()


def test_the_gate_keeps_a_worse_version_from_becoming_current(job):
    run(job)
    for _ in range(2):
        with pytest.raises(GateError, match=r"version 2 .* held-out perplexity .* margin"):
            run(job, train__model__n_components=1)
    store = VersionedStore("model")
    assert (store.current().number, list(store.versions())) == (1, [1, 2])
    store.mark("promote", 2)
    run(job, train__model__n_components=1)
    assert not read("labels.zarr").any()


def test_the_gate_refuses_an_unsound_version(job, monkeypatch):
    def poisoned(self, training, fit=MixtureRecipe.fit):
        trained = fit(self, training)
        trained.model.covariances_ = trained.model.covariances_ * np.nan
        return trained

    monkeypatch.setattr(MixtureRecipe, "fit", poisoned)
    with pytest.raises(GateError, match="covariances_ is not finite"):
        run(job)
    assert VersionedStore("model").current() is None


def test_versions_of_another_width_are_not_compared(job):
    run(job)
    sd.write_zarr(100 * blobs(12_000, n_features=2), "x.zarr")
    run(job)
    assert sd.load("model").n_features_in_ == 2


def test_the_hold_out_depends_on_values_alone_and_spares_repeated_rows():
    X = blobs(30_000)
    common = X[row_hashes(X).argmin()]
    X = np.vstack([X, np.tile(common, (500, 1))])
    ids = {"row_ids": chunked(np.arange(len(X)), 999)}
    rest, held_out = hold_out_rows(Dataset(chunked(X, 7000), "", ids), 0.02)
    _, again = hold_out_rows(Dataset(chunked(X[::-1].astype("f4"), 4000), ""), 0.02)
    assert sorted(held_out.hashes) == sorted(again.hashes)
    assert len(held_out.X) == len(X) - len(rest.X) == pytest.approx(600, abs=75)
    assert_array_equal(rest.X, X[rest.arrays["row_ids"].compute()])
    assert (rest.X.compute() == common).all(axis=1).sum() == 501
    assert sorted([*row_hashes(rest.X.compute()), *held_out.hashes]) == sorted(row_hashes(X))
    assert rest.X.chunks[0][:-1] == (7000,) * 4


def test_row_hashes_never_change():
    X = [[1.5, -2.0], [0.0, np.nan], [-0.0, -np.nan], [np.inf, -1e300]]
    assert row_hashes(np.array(X)).tolist() == [
        0.21495474141100465,
        0.8241401992669884,
        0.8241401992669884,
        0.8132370278164341,
    ]


def test_retention_spares_the_current_version_and_live_drafts(job):
    run(job)
    store = VersionedStore("model")
    live, dead = (Path(store.draft().url) / "part" for _ in range(2))
    for file in (live, dead):
        file.parent.mkdir()
        file.touch()
    os.utime(dead, (0, time.time() - 30 * 86400))
    for seed in (1, 2):
        with pytest.raises(GateError):
            run(job, train__keep=1, train__model={"n_components": 1, "random_state": seed})
    assert list(store.versions()) == [1, 3]
    assert (live.exists(), dead.exists()) == (True, False)
    assert len(list(Path("model/versions").iterdir())) == 3
    assert sd.load("model").n_components == 3


def test_the_report_is_self_contained_and_keeps_names_as_text(job, caplog):
    run(job)
    sd.write_zarr(read("x.zarr"), "<script>$x_$.zarr")
    [trained, _] = run(job, train__input="<script>$x_$.zarr", train__model__n_components=[2, 3])
    page = Path(trained.figures["report"]).read_text()
    assert "&lt;script&gt;$x_$.zarr" in page
    assert "<script" not in page
    assert page.count("src=") == page.count('src="data:image/png') == 2
    assert "Last version" in page
    assert "<td>EM with 3 components<td>" in page, "each stage is timed"
    assert "lacks a picture" not in caplog.text
