"""From Zarr to a saved model, on a planted matrix of the shape of the Netflix ratings."""

import tempfile

import numpy as np

import sparsedist as sd
from benchmarks.completion.data import power_law
from benchmarks.harness import Timing, best_of, show

_NOISE, _PLANTED_RANK, _RANK = 0.7, 20, 95


def run(share: float, alpha: float) -> None:
    """`share` of 480k users and of 1e8 ratings, with all 18k items."""
    split = power_law((int(480_000 * share), 18_000), int(1e8 * share), _PLANTED_RANK, _NOISE)
    model = sd.SoftImpute(alpha, max_rank=_RANK, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        sd.write_zarr(split.train, f"{folder}/ratings.zarr")
        model.fit(split.train[:100])
        seconds, _ = best_of(
            1, lambda: model.fit(sd.read_zarr(f"{folder}/ratings.zarr")).save(f"{folder}/model")
        )
    error = split.rmse(model.predict_entries(split.test.row, split.test.col))
    quality = (
        f"rank {model.rank_}, {model.n_iter_} passes; test RMSE {error:.3f} "
        f"(noise {_NOISE}, the mean {split.rmse(np.mean(split.train.data)):.3f})"
    )
    title = f"{split.train.shape}, {split.train.nnz:,} entries, λ = {alpha:g}, cap {_RANK}"
    show(title, [Timing("sparsedist", seconds, quality)])
