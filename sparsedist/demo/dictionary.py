"""Learn atoms from one photograph, and use them to take the noise out of another."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_image

from sparsedist.demo import RunJob
from sparsedist.demo.quality import psnr
from sparsedist.ingest.pictures import read_image, write_image
from sparsedist.storage.files import find_files
from sparsedist.storage.outputs import staged

_SIGMA = 20


def run(folder: Path, run_job: RunJob) -> str:
    example, noisy, denoised = (folder / f"{name}.png" for name in ("example", "noisy", "denoised"))
    original = load_sample_image("flower.jpg")
    noise = np.random.default_rng(0).normal(0, _SIGMA, original.shape)
    spoilt = np.clip(np.rint(original + noise), 0, 255).astype(np.uint8)
    for path, pixels in (example, load_sample_image("china.jpg")), (noisy, spoilt):
        if not path.exists():
            with staged(path) as staging:
                write_image(pixels, staging)
    job = {
        "ingest": {
            "kind": "images",
            "source": str(example),
            "n_patches": 60_000,
            "remove_mean": True,
            "output": str(folder / "patches"),
        },
        "train": {
            "model": {"type": "dictionary", "n_components": 256, "n_nonzero_coefs": 6},
            "output": str(folder / "model"),
        },
        "apply": {"action": "denoise", "input": str(noisy), "output": str(denoised)},
    }
    run_job("dictionary", job)
    before, after = psnr(spoilt, original), psnr(read_image(*find_files(str(denoised))), original)
    return f"Dictionary: denoised a photograph from {before:.1f} to {after:.1f} dB; see {denoised}"
