import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparsedist.ingest import READERS
from sparsedist.jobs.running import run_job
from sparsedist.jobs.trained import Trained
from sparsedist.registry import MODELS
from sparsedist.storage.nodes import FORMAT
from sparsedist.storage.versions import VersionedStore
from tests.formats.fixtures import JOBS, job_for, observe


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def root(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("format")
    with zipfile.ZipFile(Path(__file__).with_name(f"format-{request.param}.zip")) as archive:
        archive.extractall(folder)
    return folder


def test_every_model_type_and_kind_of_data_set_has_a_fixture():
    jobs = [job_for(name, "anywhere") for name in JOBS]
    assert {model.type for job in jobs for model in job.train.model} == set(MODELS)
    assert {job.ingest.kind for job in jobs if job.ingest} == set(READERS)


@pytest.mark.parametrize("name", JOBS)
def test_stored_models_and_data_sets_open_whole(root, name):
    assert Trained.read(VersionedStore(root / "models" / name).get()).metrics["rows"] > 0
    found, expected = observe(name, root), dict(np.load(root / "expected" / f"{name}.npz"))
    assert found.keys() == expected.keys()
    # Another CPU rounds differently, and a greedy coder may then choose another atom.
    close = np.isclose(found.pop("output"), expected["output"], rtol=1e-3, atol=1e-3)
    assert_allclose(close.mean(), 1, atol=0.01 if "dictionary" in name else 0)
    for key, array in found.items():
        assert_array_equal(array, expected[key])


def test_a_stored_linear_model_goes_on_with_the_next_day_alone(root, tmp_path):
    name, copy = "sparse_linear_classifier", shutil.copytree(root, tmp_path / "copy")
    store = VersionedStore(copy / "models" / name)
    before = Trained.read(store.get())
    lines = (copy / "data/clicks/a.csv").read_text().splitlines(keepends=True)
    (copy / "data/clicks/b.csv").write_text("".join(lines[:121]))

    run_job(job_for(name, copy))

    after = Trained.read(store.get())
    assert [entry["name"] for entry in after.extras["ledger"]] == ["a.csv", "b.csv"]
    assert after.metrics["rows so far"] == before.metrics["rows so far"] + 120
    assert after.model.state_["t"] > before.model.state_["t"]
