import numpy as np
import pytest

import sparsedist as sd
from tests.mixture.data import blobs


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A mixture job in the working directory, on enough rows for a hold-out."""
    monkeypatch.chdir(tmp_path)
    sd.write_zarr(np.random.default_rng(0).permutation(blobs(12_000)), "x.zarr")
    model = {"type": "gaussian_mixture", "n_components": 3}
    return {
        "train": {"input": "x.zarr", "model": model, "output": "model"},
        "apply": {"action": "predict", "output": "labels.zarr"},
    }
