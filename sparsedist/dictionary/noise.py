"""Estimate the level of white noise in an image, from its patches."""

import numpy as np

from sparsedist.arrays import Array


def noise_level(patches: Array, n_channels: int) -> float:
    """The noise's standard deviation, given patches without their channels' means.

    An image fills few directions of the patch space, and noise fills them all alike. The variances
    along the others scatter evenly about σ², so they are the longest tail of the spectrum whose
    mean is not above its median (Chen, Zhu and Heng, 2015).
    """
    patches = patches[patches.any(axis=1)].astype(np.float64)
    # Each mean takes a direction away, and few patches cannot fill the rest.
    rank = min(patches.shape[1] - n_channels, len(patches))
    if rank < 2:
        return 0.0
    spectrum = np.linalg.eigvalsh(patches.T @ patches)[-rank:]
    variances = np.maximum(spectrum, 0) / max(patches.shape[1] - n_channels, len(patches))
    tails = (variances[:size] for size in range(rank, 0, -1))
    return float(np.sqrt(next(tail.mean() for tail in tails if tail.mean() <= np.median(tail))))
