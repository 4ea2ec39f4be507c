import numpy as np
import pandas as pd
import pytest

import sparsedist as sd
from sparsedist.errors import GateError, InputError
from sparsedist.jobs.running import run_job
from sparsedist.jobs.spec import Job
from sparsedist.jobs.trained import Trained
from sparsedist.storage.versions import VersionedStore
from tests.completion.matrices import gap_rmse, planted
from tests.support import on

TRUTH, X = planted((400, 60), density=0.6)
USERS = np.array(["007", "7", "NA", *(f"u{i}" for i in range(3, 400))])
ITEMS = np.array([f"i{j}" for j in range(60)])
MODEL = {"type": "soft_impute", "alpha": [8, 3], "max_rank": 6, "warm_start": True}


def write_ratings(path, matrix):
    rows, columns = np.nonzero(~np.isnan(matrix))
    table = {"who": USERS[rows], "what": ITEMS[columns], "stars": matrix[rows, columns]}
    pd.DataFrame(table).to_csv(path, index=False)


def run(**sections):
    return {result.step: result for result in run_job(Job.model_validate(sections), lambda _: None)}


def ingest(folder, store="ratings"):
    columns = {"row": "who", "column": "what", "value": "stars"}
    source, output = f"{folder}/day*.csv", f"{folder}/{store}"
    return {"kind": "ratings", "source": source, "columns": columns, "output": output}


def nightly(folder, model=MODEL):
    return run(ingest=ingest(folder), train={"model": model, "output": f"{folder}/model"})["train"]


def apply(folder, action, source="ratings", output="out.parquet", **options):
    places = {"input": folder / source, "model": folder / "model", "output": folder / output}
    run(apply={"action": action, "options": options} | {k: str(v) for k, v in places.items()})
    return pd.read_parquet(folder / output)


def current(folder):
    return Trained.read(VersionedStore(folder / "model", "model").get())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, matrix = tmp_path_factory.mktemp("ratings"), X.copy()
    matrix[3] = TRUTH[3]
    matrix[3, 10:12] = np.nan
    write_ratings(folder / "day1.csv", matrix)
    nightly(folder)
    return folder


def test_recommend_lists_each_users_best_unseen_items(trained):
    table = apply(trained, "recommend", n=3)
    assert list(table) == ["user", "item", "rank", "score", "fallback"]
    lists = table.groupby("user")["item"].agg(list)
    assert set(lists.index) == set(USERS)
    assert sorted(lists["u3"]) == ["i10", "i11"]
    table = table[table["user"] != "u3"]
    rows, columns = pd.Index(USERS).get_indexer(table["user"]), table["item"].str[1:].astype(int)
    assert np.isnan(X[rows, columns]).all()
    assert np.sqrt(np.mean((table["score"] - TRUTH[rows, columns]) ** 2)) < 0.45
    best = np.where(np.isnan(X), TRUTH, -np.inf).max(axis=1)
    assert np.mean((best[rows] - TRUTH[rows, columns])[table["rank"] == 1]) < 0.05
    assert not table["fallback"].any()


def test_recommend_for_listed_users_flags_the_unknown(trained):
    (trained / "users.csv").write_text("who\n7\nstranger\n007\n7\n")
    table = apply(trained, "recommend", n=2, users=str(trained / "users.csv"))
    assert table["user"].tolist() == ["007", "007", "7", "7", "stranger", "stranger"]
    assert table["fallback"].tolist() == [False] * 4 + [True] * 2
    stored = current(trained)
    popular = stored.extras["column_ids"][np.argsort(-stored.model.column_bias_)[:2]]
    assert table["item"][4:].tolist() == popular.tolist()
    (trained / "users.csv").write_text("who\nNA\n")
    table = apply(trained, "recommend", n=2, users=str(trained / "users.csv"))
    assert table["user"].tolist() == ["NA", "NA"]


def test_recommend_on_a_cluster_matches_threads(trained, cluster):
    with on(cluster):
        remote = apply(trained, "recommend", output="remote.parquet")
    pd.testing.assert_frame_equal(remote, apply(trained, "recommend"))


def test_recommend_matches_the_items_of_another_data_set_by_id(trained, tmp_path):
    lines = (trained / "day1.csv").read_text().splitlines()
    (tmp_path / "day1.csv").write_text("\n".join([lines[0], "u5,novelty,9", *lines[:0:-1]]))
    run(ingest=ingest(tmp_path))
    tables = [
        apply(trained, "recommend", source, n=3).sort_values(["user", "rank"], ignore_index=True)
        for source in (tmp_path / "ratings", "ratings")
    ]
    pd.testing.assert_frame_equal(*tables, atol=1e-4)


def test_predict_scores_pairs_in_file_order(trained):
    (trained / "pairs.csv").write_text("what;who\ni4;7\ni4;007\ni4;nobody\nnothing;NA\n")
    table, model = apply(trained, "predict", "pairs.csv"), current(trained).model
    assert table["user"].tolist() == ["7", "007", "nobody", "NA"]
    assert table["fallback"].tolist() == [False, False, True, True]
    np.testing.assert_allclose(table["prediction"][:2], TRUTH[[1, 0], 4], atol=0.5)
    assert table["prediction"][3] == pytest.approx(model.mean_ + model.row_bias_[2], abs=1e-6)


@pytest.mark.parametrize(
    ("action", "source", "output", "message"),
    [
        ("predict", "ratings", "x.parquet", "file of users and items"),
        ("recommend", "day1.csv", "x.parquet", "with an ingest section"),
        ("recommend", "ratings", "x.zarr", ".parquet name"),
    ],
)
def test_a_misdirected_action_says_what_it_needs(trained, action, source, output, message):
    with pytest.raises(InputError, match=message):
        apply(trained, action, source, output)


def test_a_version_keeps_its_path_its_error_and_a_picture(trained):
    metrics = current(trained).metrics
    assert {"alpha", "rank", "objective", "rmse"} <= set(metrics["path"][0])
    assert 0.3 < metrics["held-out RMSE"] < 0.42
    assert (
        metrics["entries"] + metrics["held-out entries"]
        == sd.read_zarr(trained / "ratings").indptr[-1]
    )
    [report] = (trained / "model").rglob("*.html")
    assert report.read_text().count("data:image/png") == 2


def test_the_next_night_goes_on_from_the_current_version(tmp_path):
    first = X.copy()
    first[380:], first[:, 57:] = np.nan, np.nan
    write_ratings(tmp_path / "day1.csv", first)
    assert not nightly(tmp_path).figures["warm start"]
    write_ratings(tmp_path / "day2.csv", np.where(np.isnan(first), X, np.nan))
    figures = nightly(tmp_path).figures
    assert (figures["version"], figures["warm start"]) == (2, True)
    assert figures["held-out RMSE"] < 0.42
    assert current(tmp_path).model.components_.shape[1] == 60


@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_ids_that_have_left_the_files_are_not_listed_and_are_flagged(tmp_path, solver):
    model, matrix = MODEL | {"alpha": 3, "solver": solver}, X.copy()
    write_ratings(tmp_path / "day1.csv", matrix)
    run(ingest=ingest(tmp_path))
    matrix[0] = matrix[:, 30:] = np.nan
    write_ratings(tmp_path / "day1.csv", matrix)
    nightly(tmp_path, model)
    table = apply(tmp_path, "recommend", n=60)
    assert set(table["item"]) == set(ITEMS[:30])
    assert len(table) == np.isnan(matrix[:, :30]).sum()
    (tmp_path / "pairs.csv").write_text("who,what\n007,i0\n7,i30\n7,i0\n")
    table = apply(tmp_path, "predict", "pairs.csv", "pairs.parquet")
    assert table["fallback"].tolist() == [True, True, False]


def test_the_gate_rejects_a_worse_model(tmp_path):
    write_ratings(tmp_path / "day1.csv", X)
    nightly(tmp_path)
    with pytest.raises(GateError, match="held-out RMSE"):
        nightly(tmp_path, MODEL | {"max_rank": 1})
    assert current(tmp_path).model.rank_ >= 3


def test_the_same_pairs_are_held_out_however_the_ids_are_numbered(trained, tmp_path):
    lines = (trained / "day1.csv").read_text().splitlines()
    (tmp_path / "day1.csv").write_text("\n".join([lines[0], *lines[:0:-1]]))
    nightly(tmp_path)
    counts = [
        dict(zip(each.extras["column_ids"], each.model.column_counts_, strict=True))
        for each in (current(trained), current(tmp_path))
    ]
    assert counts[0] == counts[1]


def test_the_latest_of_two_ratings_is_learnt(tmp_path):
    (tmp_path / "day1.csv").write_text("who,what,stars\na,x,4\na,x,5\nb,y,5\n")
    nightly(tmp_path, {"type": "soft_impute"})
    assert current(tmp_path).model.predict_entries([0], [0]) == pytest.approx(5)


@pytest.mark.parametrize("model", [MODEL, {"type": "hard_impute", "rank": 3, "center": None}])
def test_transform_fills_the_gaps_of_a_zarr_array(model, tmp_path):
    gaps, filled = str(tmp_path / "gaps.zarr"), str(tmp_path / "filled.zarr")
    sd.write_zarr(X, gaps)
    train = {"input": gaps, "model": model, "output": str(tmp_path / "model")}
    run(train=train, apply={"action": "transform", "output": filled})
    result = sd.read_zarr(filled).compute()
    np.testing.assert_array_equal(result[~np.isnan(X)], X[~np.isnan(X)])
    assert gap_rmse(result, TRUTH, X) < 0.2
