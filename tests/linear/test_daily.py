"""Daily jobs: each file is learnt once, whatever happens in between."""

import csv
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import sparsedist as sd
from sparsedist.demo import linear as demo
from sparsedist.errors import GateError, InputError
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job
from sparsedist.jobs.trained import Trained
from sparsedist.storage.versions import VersionedStore
from tests.linear.oracles import sparse_problem

CONFIGS = Path(__file__).parents[2] / "configs"
STORE = "models/clicks"
SMALL = {"ingest.hash_bits": 12, "train.model.max_iter": 1}


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("clicks", "requests", "libsvm"):
        Path("data", name).mkdir(parents=True)


def write_day(day, n_rows=1000, flipped=False):
    rng = np.random.default_rng(day)
    site, price = rng.integers(6, size=n_rows), rng.uniform(100, 900, n_rows)
    word = rng.choice(["cheap", "red", "shoes"], n_rows)
    chance = expit(2.0 * (site == 3) - (price - 500) / 200 + 1.5 * (word == "cheap") - 1)
    table = pd.DataFrame(
        {
            "request": [f"{day:02}{row:05}" for row in range(n_rows)],
            "clicked": ((rng.random(n_rows) < chance) ^ flipped).astype(int),
            "price": price.round(2),
            "site": [f"s{number}" for number in site],
            "device": rng.choice(["phone", "desk"], n_rows),
            "query": [f"buy {each}" for each in word],
        }
    )
    table.to_csv(f"data/clicks/{day:02}.csv", index=False)
    return table


def train(**overrides):
    """Whether the run made a new version."""
    settings = SMALL | {"apply": None, "train.gate.holdout": 0} | overrides
    return run_job(load_job(CONFIGS / "clicks.yaml", settings))[-1].changed


def apply(action, output, source="data/requests/*.csv"):
    section = {"action": action, "model": STORE, "input": source, "output": output}
    run_job(load_job({"apply": section}))


def current():
    return Trained.read(VersionedStore(STORE, "model").get())


def rows_learnt():
    return current().model.state_["t"]


def test_retries_copies_and_late_files_train_once():
    write_day(1), write_day(3)
    assert train()
    assert not train()
    shutil.copy("data/clicks/01.csv", "data/clicks/01-again.csv")
    assert not train()
    write_day(2)
    assert train()
    assert rows_learnt() == current().metrics["rows so far"] == 3000
    assert [entry["name"] for entry in current().extras["ledger"]] == ["01.csv", "03.csv", "02.csv"]


def test_a_day_without_files_is_a_no_op_and_a_backfill_trains_once():
    def night(day):
        return train(**{"ingest.source": f"data/clicks/{day:02}*.csv"})

    write_day(1), write_day(3)
    assert [night(1), night(2), night(3), night(1)] == [True, False, True, False]
    assert rows_learnt() == 2000


def test_a_file_that_grew_gives_only_its_new_rows():
    table = write_day(1)
    table[:600].to_csv("data/clicks/01.csv", index=False)
    train()
    table.to_csv("data/clicks/01.csv", index=False)
    assert train()
    table.to_csv("data/clicks/01.csv", index=False, lineterminator="\r\n")
    assert not train()
    assert rows_learnt() == 1000
    write_day(2).to_csv("data/clicks/01.csv", index=False)
    assert train()
    assert rows_learnt() == 2000


def test_a_rollback_rewinds_the_ledger():
    for day in (1, 2):
        write_day(day)
        train()
    expected = current().model.coef_
    VersionedStore(STORE).rollback()
    assert rows_learnt() == 1000
    assert train()
    np.testing.assert_array_equal(current().model.coef_, expected)


def test_a_day_is_scored_before_it_is_learnt_as_apply_scores_its_raw_file():
    write_day(1)
    train()
    table = write_day(2)
    table.drop(columns="clicked").to_csv("data/requests/today.csv", index=False)
    apply("predict_proba", "chances.parquet")
    apply("score", "scores.zarr")
    train()
    scored, metrics = pd.read_parquet("chances.parquet"), current().metrics
    assert scored.id.tolist() == table.request.tolist()
    assert metrics["log-loss"] == pytest.approx(log_loss(table.clicked, scored.probability), 1e-5)
    assert metrics["AUC"] == pytest.approx(roc_auc_score(table.clicked, scored.probability), 1e-3)
    assert metrics["AUC"] > 0.8
    np.testing.assert_allclose(
        expit(sd.read_zarr("scores.zarr").compute()), scored.probability, 1e-5
    )


@pytest.mark.parametrize("remedy", ["readmit", "promote"])
def test_a_broken_day_is_rejected_and_then_skipped(remedy):
    gated = {"train.gate.holdout": 0.1}
    write_day(1, 2000)
    train(**gated)
    write_day(2, 4000, flipped=True)
    with pytest.raises(GateError, match="on rows like the earlier ones"):
        train(**gated)
    assert not train(**gated)
    write_day(3)
    assert train(**gated)
    assert rows_learnt() == 1800 + 900
    VersionedStore(STORE).mark(remedy, 2)
    assert train(**gated, **{"train.gate.margin": 10})
    assert rows_learnt() == 1800 + 3600 + 900


def test_changed_settings_start_afresh_only_if_nothing_is_lost():
    write_day(1), write_day(2)
    train()
    assert train(**{"train.model.alpha": 0.05})
    assert (rows_learnt(), current().model.alpha_) == (2000, 0.05)
    Path("data/clicks/01.csv").unlink()
    write_day(3)
    assert train()
    assert rows_learnt() == 3000
    with pytest.raises(InputError, match="features have changed"):
        train(**{"ingest.hash_bits": 10})
    with pytest.raises(InputError, match="other columns or settings"):
        apply("predict", "labels.zarr", "work/clicks")
    assert train(**{"ingest.hash_bits": 10, "train.options.allow_restart": True})
    assert rows_learnt() == 2000


def test_another_label_or_weight_column_is_another_model():
    table = write_day(1)
    table.assign(left=1 - table.clicked, worth=table.price).to_csv(
        "data/clicks/01.csv", index=False
    )
    train()
    price = current().model.coef_[0, 0]
    assert train(**{"ingest.columns.weight": "worth"})
    assert train(**{"ingest.columns.label": "left"})
    assert current().model.coef_[0, 0] == pytest.approx(-price, rel=0.2)
    Path("data/clicks/01.csv").unlink()
    write_day(2)
    with pytest.raises(InputError, match="label column has changed"):
        train()


def test_a_version_saved_by_hand_is_not_silently_thrown_away():
    write_day(1)
    train()
    sd.load(STORE).save(STORE)
    assert not current().extras
    with pytest.raises(InputError, match="no job made it"):
        train()
    assert train(**{"train.options.allow_restart": True})


def test_ruinous_parameters_are_rejected_but_not_that_days_files():
    gated = {"train.gate.holdout": 0.1}
    write_day(1, 2000)
    train(**gated)
    write_day(2)
    with pytest.raises(GateError, match="held-out log-loss"):
        train(**gated, **{"train.model.alpha": 100})
    assert train(**gated)
    assert rows_learnt() == 1800 + 900


def test_held_out_rows_count_in_the_days_scores_and_are_not_stored():
    settings = {"train.gate.holdout": 0.2, "ingest.columns.weight": "price"}
    write_day(1)
    train(**settings)
    table = write_day(2)
    apply("predict_proba", "chances.parquet", "data/clicks/02.csv")
    train(**settings)
    chances = pd.read_parquet("chances.parquet").probability
    expected = log_loss(table.clicked, chances, sample_weight=table.price)
    assert current().metrics["log-loss"] == pytest.approx(expected, 1e-5)
    assert rows_learnt() < 1700
    assert set(current().extras) == {"features", "ledger", "names"}


def _rarer(table):
    return table.clicked * (np.arange(len(table)) % 2)


@pytest.mark.parametrize(
    ("label", "change", "sound"),
    [
        ("clicked", _rarer, True),
        ("clicked", lambda table: table.clicked.where(table.device == "desk", 2), True),
        ("clicked", lambda table: 0, False),
        ("clicked", lambda table: table.clicked + 5, False),
        ("clicked", lambda table: np.roll(table.clicked, 1), False),
        ("spent", lambda table: 1.5 * table.spent + 20, True),
        ("spent", lambda table: table.spent / 100, False),
        ("spent", lambda table: table.spent * 100, False),
    ],
    ids=["rarer", "new class", "lost", "renamed", "misaligned", "dearer", "/100", "*100"],
)
def test_the_gate_tells_a_sudden_change_from_a_broken_day(label, change, sound):
    settings = {"train.gate.holdout": 0.02, "ingest.columns.label": label}
    if label == "spent":
        settings["train.model.type"] = "sparse_linear_regressor"
    for day in (1, 2):
        table = write_day(day, 3000).assign(spent=lambda t: t.price / 10 + 50 * t.clicked)
        table = table.assign(**{label: change}) if day == 2 else table
        table.to_csv(f"data/clicks/{day:02}.csv", index=False)
        with nullcontext() if sound or day == 1 else pytest.raises(GateError, match="earlier ones"):
            assert train(**settings)


def test_versions_are_compared_only_on_rows_that_neither_has_learnt():
    write_day(1, 2000)
    train(**{"train.gate.holdout": 0.1})
    with pytest.raises(GateError, match="held-out log-loss"):
        train(**{"train.gate.holdout": 0.1, "train.model.alpha": 100})
    assert train(**{"train.gate.holdout": 0.2, "train.model.alpha": 100})


def test_a_grown_file_is_known_although_its_labels_are_no_longer_whole():
    lines = [f"{row % 7} 1:{row % 5}\n" for row in range(100)]
    job = load_job(CONFIGS / "libsvm-sweep.yaml", {"train.model.type": "sparse_linear_regressor"})
    for more in ([], ["0.5 1:2\n"]):
        Path("data/libsvm/log.svm").write_text("".join(lines + more))
        figures = run_job(job)[1].figures
    assert figures["rows so far"] == 101


def test_export_names_the_weights_and_keeps_text_inert():
    write_day(1).rename(columns={"price": "=price"}).to_csv("data/clicks/01.csv", index=False)
    train(**{"ingest.columns.numeric": ["=price"]})
    for name in ("weights.csv", "weights.parquet"):
        apply("export", name, "work/clicks")
    table, model = pd.read_parquet("weights.parquet"), current().model
    assert len(table) == 1 + np.count_nonzero(model.coef_)
    np.testing.assert_array_equal(table.weight[1:], model.coef_[0, table.column[1:].astype(int)])
    weights = dict(zip(table.feature, table.weight, strict=True))
    assert weights["site=s3"] > 0 > weights["=price"]
    with open("weights.csv") as file:
        assert "'=price" in [row["feature"] for row in csv.DictReader(file)]


def test_libsvm_days_may_bring_new_features():
    for day, width in ((1, 40), (2, 60)):
        X, _, y = sparse_problem(600, seed=day)
        lines = (
            f"{2 * label - 1} " + " ".join(f"{j + 1}:{row[j]}" for j in np.flatnonzero(row))
            for row, label in zip(X.toarray()[:, :width], y, strict=True)
        )
        Path(f"data/libsvm/{day}.svm").write_text("\n".join(lines))
        results = run_job(load_job(CONFIGS / "libsvm-sweep.yaml"))
    model = sd.load("models/libsvm")
    assert model.score(X, 2 * y - 1) > 0.8
    assert len(model.path_) == 4
    exported = pd.read_csv("out/weights.csv")[1:]
    assert (exported.feature.astype(int) == exported.column + 1).all()
    assert Path(results[1].figures["report"]).read_text().count("data:image/png") == 2


def test_the_example_job_runs_as_it_is():
    write_day(1).to_csv("data/requests/today.csv", index=False)
    run_job(load_job(CONFIGS / "clicks.yaml"))
    assert len(pd.read_parquet("out/click-probabilities.parquet")) == 1000


def test_plain_zarr_with_labels_beside_it():
    X, response, _ = sparse_problem(1200)
    section = {"input": "X.zarr", "model": {"type": "sparse_linear_regressor"}, "output": STORE}
    sd.write_zarr(X[:700].toarray(), "X.zarr")
    with pytest.raises(InputError, match="no labels"):
        run_job(load_job({"train": section}))
    for n_rows in (700, 1200):
        sd.write_zarr(X[:n_rows].toarray(), "X.zarr")
        sd.write_zarr(response[:n_rows], "y.zarr")
        run_job(load_job({"train": section | {"options": {"labels": "y.zarr"}}}))
    assert current().metrics["new rows"] == 500
    assert current().model.score(X, response) > 0.8


def test_the_demo_learns_two_days_once(tmp_path):
    for _ in range(2):
        outcome = demo.run(tmp_path, lambda _, job: run_job(load_job(job)))
    store = VersionedStore(tmp_path / "model")
    assert list(store.versions()) == [1, 2]
    assert Trained.read(store.get()).metrics["accuracy"] > 0.92
    assert "non-zero weights" in outcome
