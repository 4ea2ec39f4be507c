"""The problem that the solvers share, and the low-rank matrices that they pass around."""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.completion.observed import Observed
from sparsedist.completion.rounds import Round
from sparsedist.completion.scaling import Scaling
from sparsedist.completion.shards import Factor, Shards
from sparsedist.engine import FitLoop, PerBlock


class Problem(NamedTuple):
    """Standardised entries. Whatever is fitted to them, λ included, is in the scaling's unit."""

    loop: FitLoop
    data: Observed
    shards: Shards
    scaling: Scaling
    counts: Array  # of the learnt entries in each column

    @property
    def full_rank(self) -> int:
        return min(self.data.rows.n_rows, self.data.rows.n_features)

    def round(self) -> Round:
        return Round(self.data, self.shards)

    def zero(self) -> "LowRank":
        return LowRank(None, np.zeros((0, 0)), np.zeros(0), self.shards.nothing)


class Spectrum(NamedTuple):
    """The right half of an SVD: all that a warm start needs."""

    values: Array  # (r,), descending
    right: Factor


class LowRank(NamedTuple):
    """Z = (left @ turn) @ right.T, where `right` has orthonormal columns.

    `left` stays with its blocks, so a change of basis goes into `turn`. The columns of
    `left @ turn` have the lengths `values`; those that are zero mark where the rank may grow.
    """

    left: PerBlock | None
    turn: Array
    values: Array
    right: Factor

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values))

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.values[: self.rank], self.right.first(self.rank))

    def trimmed(self) -> "LowRank":
        return LowRank(self.left, self.turn[:, : self.rank], *self.spectrum)


def has_stalled(objectives: tuple[float, ...], window: int, tol: float) -> bool:
    """Whether the last `window` steps together gained no more than `tol` of the objective."""
    if len(objectives) <= window:
        return False
    return objectives[-1 - window] - objectives[-1] <= tol * objectives[-1]
