"""Cluster the patches of two photographs."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_sample_images

from sparsedist.arrays import Array
from sparsedist.demo import RunJob
from sparsedist.storage import read_zarr, write_zarr


def photograph_patches(size: int, stride: int = 1) -> Array:
    """Grey `size` × `size` patches in [0, 1], one a row, dithered to undo their 8-bit rounding."""
    rng = np.random.default_rng(0)
    greys = [image.mean(axis=2) for image in load_sample_images().images]
    images = [((grey + rng.random(grey.shape)) / 256).astype(np.float32) for grey in greys]
    windows = [sliding_window_view(image, (size, size))[::stride, ::stride] for image in images]
    return np.concatenate([each.reshape(-1, size * size) for each in windows])


def run(folder: Path, run_job: RunJob) -> str:
    patches, model, labels = (str(folder / n) for n in ("patches.zarr", "model", "labels.zarr"))
    write_zarr(photograph_patches(8, stride=2), patches)
    job = {
        "train": {
            "input": patches,
            "model": {"type": "gaussian_mixture", "n_components": 16, "contamination": 0.01},
            "output": model,
        },
        "apply": {"action": "predict", "output": labels},
    }
    run_job("mixture", job)
    counts = np.bincount(read_zarr(labels).compute())
    return f"Mixture: {counts.sum():,} patches in {len(counts)} clusters; labels in {labels}"
