"""The Soft-Impute paper's two largest sizes, from Zarr to a saved model, on planted matrices."""

import tempfile
from typing import Any

import numpy as np

import sparsedist as sd
from benchmarks.completion.data import Split, power_law
from benchmarks.harness import Timing, best_of, show


def netflix() -> None:
    split = power_law((480_000, 18_000), 10**8, rank=20, noise=0.7)
    _run(split, 0.7, sd.SoftImpute(60.0, max_rank=95, random_state=0))


def million() -> None:
    """Ten entries a row and a column, spread evenly. The fit searches for λ and the rank."""
    split = power_law((10**6, 10**6), 10**7, rank=2, noise=0.5, skew=(0, 0))
    _run(split, 0.5, sd.SoftImpute(max_rank=32, random_state=0))


def _run(split: Split, noise: float, model: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sd.write_zarr(split.train, f"{folder}/ratings.zarr")
        model.fit(power_law((300, 100), 3000, 2, noise).train)  # loads the kernels
        seconds, _ = best_of(
            1, lambda: model.fit(sd.read_zarr(f"{folder}/ratings.zarr")).save(f"{folder}/model")
        )
    error = split.rmse(model.predict_entries(split.test.row, split.test.col))
    quality = (
        f"λ {model.alpha_:.3g} ({len(model.path_)} tried), rank {model.rank_}, "
        f"{model.n_iter_} passes in the last fit; test RMSE {error:.3f} "
        f"(noise {noise}, the mean {split.rmse(np.mean(split.train.data)):.3f})"
    )
    title = f"{split.train.shape}, {split.train.nnz:,} entries, {model}"
    show(title, [Timing("sparsedist", seconds, quality)])
