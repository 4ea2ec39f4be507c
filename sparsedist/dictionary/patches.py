"""Kernels between an (H, W, C) image and its square patches, flattened in that order."""

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.kernels.jit import kernel


@kernel
def cut_patches(image: Array, side: int, corners: Array) -> tuple[Array, Array]:
    """The patches at the (row, column) `corners` less each channel's mean, and those means."""
    n_channels = image.shape[2]
    lines, span = image.reshape(len(image), -1), side * n_channels
    patches = np.empty((len(corners), side * span), np.float32)
    means = np.empty((len(corners), span))
    sums = np.empty(span)
    for n in range(len(corners)):
        top, left = corners[n, 0], corners[n, 1] * n_channels
        for j in range(span):
            sums[j] = 0
        for i in range(side):
            for j in range(span):
                sums[j] += lines[top + i, left + j]
        for j in range(n_channels, span):
            sums[j] += sums[j - n_channels]
        for j in range(span - 1, -1, -1):
            sums[j] = sums[j + n_channels] if j + n_channels < span else sums[j] / side**2
            means[n, j] = sums[j]
        for i in range(side):
            for j in range(span):
                patches[n, i * span + j] = lines[top + i, left + j] - sums[j]
    return patches, means


@kernel
def add_patches(
    codes: Csr, atoms: Array, means: Array, corners: Array, sums: Array, weights: Array
) -> None:
    """Add each rebuilt patch to the image `sums`, and its weight to each of its pixels.

    Each atom in a code also carries some noise, so patches with short codes count for more.
    """
    lines, span = sums.reshape(len(sums), -1), means.shape[1]
    patch = np.empty(atoms.shape[1], np.float32)
    for n in range(len(corners)):
        for j in range(len(patch)):
            patch[j] = 0
        for at in range(codes.indptr[n], codes.indptr[n + 1]):
            atom, coefficient = atoms[codes.indices[at]], codes.data[at]
            for j in range(len(patch)):
                patch[j] += coefficient * atom[j]
        weight = np.float32(1 / (1 + codes.indptr[n + 1] - codes.indptr[n]))
        top, left = corners[n, 0], corners[n, 1] * sums.shape[2]
        for i in range(len(patch) // span):
            for j in range(span):
                lines[top + i, left + j] += weight * (patch[i * span + j] + means[n, j])
            for j in range(span // sums.shape[2]):
                weights[top + i, corners[n, 1] + j] += weight
