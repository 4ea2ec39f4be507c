import pytest

from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job
from sparsedist.storage.datasets import open_dataset


@pytest.mark.parametrize(
    ("kind", "text", "shape"),
    [
        ("ratings", "user,item,rating\na,b,1\n", (1, 1)),
        ("table", "a,b\n1,2\n", (1, 2)),
        ("libsvm", "1 3:1\n", (1, 3)),
        ("signal", "1\n2\n", (2,)),
    ],
)
def test_a_job_ingests_each_kind(save, tmp_path, kind, text, shape):
    section = {"kind": kind, "source": str(save(text)), "output": str(tmp_path / "out"), "keep": 1}
    run_job(load_job({"ingest": section}))
    assert open_dataset(tmp_path / "out").X.shape == shape
