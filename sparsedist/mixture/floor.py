"""The floor under the variances, which keeps a component from collapsing onto a point."""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.mixture.covariance import diagonals, precisions_of

_SHARE = 1e-6
# Above the rounding error of a component's own second moments.
_ROUNDING = {np.dtype(np.float32): 2e-6, np.dtype(np.float64): 1e-12}
_ROWS = 4096
_GAPS_IN_A_SPREAD = 512


class Floor(NamedTuple):
    """Each variance v becomes v · (1 + relative) + absolute."""

    absolute: Array  # (d,)
    relative: float

    def add(self, covariances: Array) -> Array:
        raised = covariances.copy()
        diagonals(raised)[:] = diagonals(covariances) * (1 + self.relative) + self.absolute
        return raised

    def subtract(self, covariances: Array) -> Array:
        lowered = covariances.copy()
        diagonals(lowered)[:] = (diagonals(covariances) - self.absolute) / (1 + self.relative)
        return lowered

    def binds(self, covariances: Array, factors: Array) -> Array:
        """(k or 1, d): where a feature is part of a direction whose variance is mostly floor."""
        added = diagonals(covariances) - diagonals(self.subtract(covariances))
        # Over the features of one such direction, these shares add up to about one.
        shares = added * diagonals(precisions_of(factors))
        return np.asarray(shares > 0.5 / (added.shape[1] if factors.ndim == 3 else 1))


def fixed_floor(value: float, n_features: int) -> Floor:
    return Floor(np.full(n_features, float(value)), 0.0)


def automatic_floor(sample: Array) -> Floor:
    """A millionth of each feature's variance, so in the data's own units.

    Far-apart clusters inflate a variance but not the gaps between neighbouring values, so those
    cap it.
    """
    columns = np.array(sample[:: -(-len(sample) // _ROWS)].T, order="C")
    columns.sort(axis=1)
    variances = np.array([_local_variance(each[~np.isnan(each)].astype(float)) for each in columns])
    varies = variances > 0
    if varies.any():
        variances[~varies] = np.median(variances[varies])
    else:
        variances[:] = np.square(np.nan_to_num(columns[:, 0]), dtype=float).max() or 1.0
    return Floor(_SHARE * variances, _ROUNDING[sample.dtype])


def _local_variance(ascending: Array) -> float:
    gaps = np.diff(ascending)
    if not len(gaps := gaps[gaps > 0]):
        return 0.0
    middle = (len(gaps) - 1) // 2
    spread = np.partition(gaps, middle)[middle] * min(len(gaps), _GAPS_IN_A_SPREAD)
    return float(min(ascending.var(), spread**2))
