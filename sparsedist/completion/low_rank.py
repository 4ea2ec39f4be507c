"""The problem that the solvers share, and the low-rank matrices that they pass around."""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.completion.observed import Observed
from sparsedist.completion.scaling import Scaling
from sparsedist.engine import FitLoop, PerBlock

# Directions whose squared length is below this share of the longest are float32 rounding.
_NEGLIGIBLE = 1e-12


class Problem(NamedTuple):
    """Standardised entries. Whatever is fitted to them, λ included, is in the scaling's unit."""

    loop: FitLoop
    data: Observed
    scaling: Scaling
    counts: Array  # of the learnt entries in each column
    full_rank: int  # the shorter side of the matrix


class Spectrum(NamedTuple):
    """The right half of an SVD: all that a warm start needs."""

    values: Array  # (r,), descending
    right: Array  # (n, r)


class LowRank(NamedTuple):
    """Z = (left @ turn) @ right.T, where `right` has orthonormal columns.

    `left` stays with its blocks, so a change of basis goes into `turn`. The columns of
    `left @ turn` have the lengths `values`; those that are zero mark where the rank may grow.
    """

    left: PerBlock | None
    turn: Array
    values: Array
    right: Array

    @classmethod
    def zero(cls, right: Array) -> "LowRank":
        return cls(None, np.zeros((0, right.shape[1])), np.zeros(right.shape[1]), right)

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values))

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.values[: self.rank], self.right[:, : self.rank])

    def trimmed(self) -> "LowRank":
        return LowRank(self.left, self.turn[:, : self.rank], *self.spectrum)


def gram(factor: Array) -> Array:
    """factor.T @ factor, in float64."""
    result = np.zeros((factor.shape[1],) * 2)
    # In slices, so that the float64 copy stays in the cache.
    for start in range(0, len(factor), 2048):
        part = factor[start : start + 2048].astype(np.float64)
        result += part.T @ part
    return result


def principal_axes(products: Array) -> tuple[Array, Array]:
    """A factor's singular values, descending, and right singular vectors, from its `gram`."""
    squares, axes = np.linalg.eigh(products)
    kept = np.flatnonzero(squares > _NEGLIGIBLE * squares.max(initial=1e-18))[::-1]
    return np.sqrt(squares[kept]), axes[:, kept]


def thin_svd(factor: Array) -> tuple[Array, Array, Array]:
    """U, s and V with factor = U diag(s) V.T, leaving out what is negligible."""
    values, axes = principal_axes(gram(factor))
    return factor @ (axes / values).astype(factor.dtype), values, axes


def column_noise(problem: Problem, rank: int) -> Array:
    """A random column factor of about the size of a fitted one: smaller for rarer columns."""
    counts = problem.counts
    size = np.sqrt(counts / (counts + counts.mean()) / np.sqrt(rank)).astype(np.float32)
    noise = problem.loop.rng("columns", rank).standard_normal((len(counts), rank), np.float32)
    noise *= size[:, None]
    return noise


def has_stalled(objectives: tuple[float, ...], window: int, tol: float) -> bool:
    """Whether the last `window` steps together gained no more than `tol` of the objective."""
    if len(objectives) <= window:
        return False
    return objectives[-1 - window] - objectives[-1] <= tol * objectives[-1]
