"""Fill in the missing pixels of a photograph."""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from sparsedist.demo import RunJob
from sparsedist.demo.quality import psnr
from sparsedist.storage import read_zarr, write_zarr
from sparsedist.storage.outputs import staged

_MISSING = 0.5


def run(folder: Path, run_job: RunJob) -> str:
    photograph = load_sample_image("flower.jpg").astype(np.float32)
    missing = np.random.default_rng(0).random(photograph.shape[:2]) < _MISSING
    damaged = np.where(missing[..., None], np.nan, photograph)
    gaps, model, filled = (str(folder / name) for name in ("gaps.zarr", "model", "filled.zarr"))
    # A row of the matrix is a row of pixels, with their three colours.
    write_zarr(damaged.reshape(len(damaged), -1), gaps)
    soft_impute = {
        "type": "soft_impute",
        "alpha": 100.0,
        "max_rank": 96,
        "scale": None,
        "clip": True,
    }
    job = {
        "train": {"input": gaps, "model": soft_impute, "output": model},
        "apply": {"action": "transform", "output": filled},
    }
    run_job("completion", job)
    restored = read_zarr(filled).compute().reshape(photograph.shape)
    picture = folder / "before-and-after.png"
    with staged(picture) as staging:
        side_by_side = np.hstack([np.nan_to_num(damaged), restored])
        Image.fromarray(side_by_side.round().astype(np.uint8)).save(staging)
    quality = psnr(restored[missing], photograph[missing])
    return f"Completion: {_MISSING:.0%} of the pixels filled in at {quality:.1f} dB; see {picture}"
