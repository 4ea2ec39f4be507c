"""Estimate the level of white noise in an image, from its patches."""

import numpy as np

from sparsedist.arrays import Array

# With fewer patches than this for each of their values, the spectrum is too rough to read.
_PATCHES_A_VALUE = 32
_CALM_SHARE = 0.25


def noise_level(patches: Array, is_clipped: Array, n_channels: int) -> float:
    """The noise's standard deviation, given patches without their channels' means.

    Texture passes for noise and clipping hides it, so calm, unclipped patches are used if there are
    enough. Calm is judged along the leading axes only, which leaves the noise on the rest unbiased.
    """
    enough, varies = _PATCHES_A_VALUE * patches.shape[1], patches.any(axis=1)
    unclipped = varies & ~is_clipped
    patches = patches[unclipped if unclipped.sum() >= enough else varies]
    if len(patches) > enough:
        axes = np.linalg.eigh(patches.T @ patches)[1][:, -max(1, patches.shape[1] // 8) :]
        order = np.argsort(np.square(patches @ axes).sum(axis=1), kind="stable")
        patches = patches[order[: max(enough, int(_CALM_SHARE * len(patches)))]]
    return _floor_of_spectrum(patches.astype(np.float64), patches.shape[1] - n_channels)


def _floor_of_spectrum(patches: Array, freedom: int) -> float:
    """An image fills few of the `freedom` directions, and noise fills them all alike.

    The variances along the others scatter evenly about σ², so they are the longest tail of the
    spectrum whose mean is not above its median (Chen, Zhu and Heng, 2015).
    """
    rank = min(freedom, len(patches))
    if rank < 2:
        return 0.0
    spectrum = np.linalg.eigvalsh(patches.T @ patches)[-rank:]
    variances = np.maximum(spectrum, 0) / max(freedom, len(patches))
    tails = (variances[:size] for size in range(rank, 0, -1))
    return float(np.sqrt(next(tail.mean() for tail in tails if tail.mean() <= np.median(tail))))
