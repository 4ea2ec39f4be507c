"""The L-BFGS direction for the column factor."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import saxpy

from sparsedist.arrays import Array

_MEMORY = 5


class Pair(NamedTuple):
    move: Array
    change: Array  # of the gradient
    product: float


class Curvature(NamedTuple):
    """Column j's Hessian, roughly: weight[j] · shape + λ I."""

    weight: Array  # (n,)
    shape: Array  # (r, r), to any scale


def remember(pairs: tuple[Pair, ...], move: Array, change: Array) -> tuple[Pair, ...]:
    """Add a step to the memory, unless the objective was not convex along it."""
    product = float(np.vdot(move, change))
    return (*pairs[1 - _MEMORY :], Pair(move, change, product)) if product > 0 else pairs


def direction(
    gradient: Array, pairs: tuple[Pair, ...], curvature: Curvature, alpha: float
) -> Array:
    """The two-loop recursion, around the inverse of `curvature`."""
    shares, axes = np.linalg.eigh(curvature.shape)
    shares = np.maximum(shares, 0) / max(shares.sum(), 1e-30)
    axes = axes.astype(np.float32)
    hessian = np.outer(curvature.weight, shares.astype(np.float32))
    hessian += np.float32(alpha)

    result: Array = -gradient
    multiples = []
    for pair in reversed(pairs):
        multiples.append(float(np.vdot(pair.move, result)) / pair.product)
        _add_multiple(result, -multiples[-1], pair.change)
    rotated = result @ axes
    rotated /= hessian
    if pairs:
        change = pairs[-1].change @ axes
        axes = axes * np.float32(pairs[-1].product / np.vdot(change, change / hessian))
    np.matmul(rotated, axes.T, out=result)
    for pair, multiple in zip(pairs, reversed(multiples), strict=True):
        correction = multiple - float(np.vdot(pair.change, result)) / pair.product
        _add_multiple(result, correction, pair.move)
    return result


def _add_multiple(target: Array, multiple: float, source: Array) -> None:
    # In place, where NumPy would make a temporary as large as the factor.
    saxpy(source.reshape(-1), target.reshape(-1), a=multiple)
