import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import sparsedist as sd
from sparsedist.demo import embedding as demo
from sparsedist.errors import InputError
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.recipes.embedding import EmbeddingRecipe
from sparsedist.jobs.running import run_job
from sparsedist.jobs.trained import Trained
from sparsedist.storage.datasets import open_dataset
from tests.embedding.textbook import distances, nearest, sheet

X = sheet(400)
IDS = np.array(["007", "7", "NA", *(f"row {i}" for i in range(3, 400))])
LABELS = np.where(X[:, 0] > 0, "high", "low")


def run(**sections):
    return {result.step: result for result in run_job(load_job(sections), lambda _: None)}


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("x").assign(name=IDS, kind=LABELS).to_csv("rows.csv", index=False)
    columns = {"id": "name", "label": "kind"}
    return {"kind": "table", "source": "rows.csv", "columns": columns, "output": "rows"}


def neighbors(output, source="rows", **options):
    return {"action": "neighbors", "input": source, "options": options, "output": output}


def test_neighbours_go_to_parquet_with_the_rows_ids(table):
    run(ingest=table, apply=neighbors("edges.parquet", n_neighbors=3))
    edges, (indices, expected) = pd.read_parquet("edges.parquet"), nearest(X, 3)
    assert_array_equal(edges["id"], IDS.repeat(3))
    assert_array_equal(edges["neighbor"], IDS[indices.ravel()])
    assert_array_equal(edges["rank"], [1, 2, 3] * 400)
    assert_allclose(edges["distance"], expected.ravel())


def test_rows_without_ids_go_by_their_numbers_across_blocks():
    many = sheet(12_000)
    sd.write_zarr(many, "x.zarr")
    run(apply=neighbors("edges.parquet", "x.zarr"))
    edges = pd.read_parquet("edges.parquet")
    assert_array_equal(edges["id"], np.arange(12_000).repeat(12))
    assert_array_equal(edges["neighbor"][-12:], nearest(many, 12, [11_999])[0][0])


@pytest.mark.parametrize("radius", [0.5, 1e-9])
def test_balls_go_to_csr_zarr(table, radius):
    run(ingest=table, apply=neighbors("graph.zarr", radius=radius))
    D = distances(X)
    assert_allclose(sd.read_zarr("graph.zarr").compute().toarray(), np.where(radius >= D, D, 0))


def test_a_count_and_a_radius_are_refused_together(table):
    with pytest.raises(InputError, match="either n_neighbors or radius"):
        run(ingest=table, apply=neighbors("graph.zarr", radius=1, n_neighbors=3))


def test_a_format_that_is_not_written_is_refused(table):
    with pytest.raises(InputError, match=r"\.parquet or a \.zarr"):
        run(ingest=table, apply=neighbors("edges.csv"))


def test_a_supervised_job_gives_neighbours_in_its_embedding(table):
    train = {"model": {"type": "npe", "n_components": 3, "supervised": True}, "output": "model"}
    run(ingest=table, train=train, apply=neighbors("edges.parquet", n_neighbors=1))
    embedded = sd.NPE(3, supervised=True).fit_transform(X, LABELS)
    assert_array_equal(
        pd.read_parquet("edges.parquet")["neighbor"], IDS[nearest(embedded, 1)[0][:, 0]]
    )


@pytest.mark.parametrize("n_components", [1, 3])
def test_the_report_shows_the_embedding_and_the_spectrum(table, n_components):
    run(ingest=table)
    model, figure = sd.NPE(n_components).fit(X), Figure()
    EmbeddingRecipe().draw(Trained([model]), open_dataset("rows"), figure)
    assert figure.axes[0].has_data()
    assert_allclose([bar.get_height() for bar in figure.axes[1].patches], model.eigenvalues_)


def test_a_chain_keeps_its_cluster_numbers_when_its_basis_changes():
    rng = np.random.default_rng(0)
    centres, nights = rng.normal(size=(5, 12)) * 6, []
    sd.write_zarr(centres[np.arange(500) % 5] + rng.normal(size=(500, 12)), "fixed.zarr")
    for night in range(3):
        sd.write_zarr(centres[rng.integers(5, size=2000)] + rng.normal(size=(2000, 12)), "x.zarr")
        mixture = {"type": "gaussian_mixture", "n_components": 5, "contamination": 0.02}
        chain = [{"type": "npe", "n_components": 4}, mixture | {"random_state": night}]
        run(
            train={"input": "x.zarr", "model": chain, "output": "model"},
            apply={"action": "predict", "input": "fixed.zarr", "output": "out.parquet"},
        )
        nights.append(pd.read_parquet("out.parquet"))
    assert adjusted_rand_score(nights[0]["cluster"], np.arange(500) % 5) == 1
    for later in nights[1:]:
        assert_array_equal(later["cluster"], nights[0]["cluster"])
        assert not np.allclose(later["embedding"][0], nights[0]["embedding"][0])
    pipeline, fixed = sd.load("model"), sd.read_zarr("fixed.zarr").compute()
    assert_allclose(np.stack(nights[-1]["embedding"]), pipeline[0].transform(fixed))
    assert_allclose(nights[-1]["anomaly_score"], -pipeline.score_samples(fixed))


def test_the_demo_clusters_digits_and_names_them(tmp_path):
    print(demo.run(tmp_path / "demo", lambda _, job: run(**job)))
    results = pd.read_parquet(tmp_path / "demo" / "clusters.parquet")
    assert list(results) == ["id", "embedding", "cluster", "anomaly_score", "is_anomaly"]
    assert results["id"][5] == "image-5"
    assert adjusted_rand_score(results["cluster"], demo.load_digits().target) > 0.5
