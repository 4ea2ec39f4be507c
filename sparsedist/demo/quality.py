"""How well a demo has restored a picture."""

import numpy as np

from sparsedist.arrays import Array


def psnr(image: Array, original: Array) -> float:
    """The peak signal-to-noise ratio in dB, for values up to 255."""
    return float(10 * np.log10(255**2 / np.mean((image.astype(float) - original) ** 2)))
