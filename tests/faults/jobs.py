"""A small job for each algorithm, with enough blocks and steps to be interrupted."""

import numpy as np
import scipy.sparse

import sparsedist as sd
from sparsedist.storage.encoding import digest
from tests.mixture.data import blobs

MODELS = {
    "gaussian_mixture": {"n_components": 4, "tol": 0, "max_iter": 20, "block_rows": 300},
    "soft_impute": {"alpha": 2.0, "max_rank": 6, "tol": 0, "max_iter": 20, "block_rows": 300},
    "dictionary": {"n_components": 20, "n_nonzero_coefs": 2, "max_iter": 20, "block_rows": 300},
    "npe": {"n_components": 2, "n_neighbors": 5, "block_rows": 300},
    "sparse_linear_classifier": {"max_iter": 4, "parallel_tasks": 2, "block_rows": 300},
}


def make_job(kind, folder):
    """Write the input under `folder`, and return the job."""
    X = np.random.default_rng(0).permutation(blobs(1200, n_features=12, spread=1))
    train = {"model": {"type": kind, **MODELS[kind]}, "output": f"{folder}/model"}
    if kind == "sparse_linear_classifier":
        table = np.c_[X[:, 0] > X[:, 1], X]
        header = ",".join(["label", *(f"x{i}" for i in range(12))])
        np.savetxt(folder / "day.csv", table, "%.5g", ",", header=header, comments="")
        ingest = {"kind": "table", "source": f"{folder}/day.csv", "columns": {"label": "label"}}
        return {"ingest": ingest | {"output": f"{folder}/x"}, "train": train}
    sd.write_zarr(scipy.sparse.csr_array(X * (X > 0)) if kind == "soft_impute" else X, folder / "x")
    return {"train": train | {"input": f"{folder}/x"}}


def learnt(store):
    """A hash of all that the store's current model has learnt."""
    return digest(sd.load(store).describe()["fitted"])
