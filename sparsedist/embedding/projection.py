"""The data's principal axes, and the generalised eigenproblem on them."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from sklearn.utils.extmath import svd_flip

from sparsedist.arrays import Array
from sparsedist.embedding.points import Points, Source
from sparsedist.errors import InputError

# A square matrix of this size takes 512 MB, and minutes to diagonalise.
_MAX_RANK = 8192
_MAX_WIDE_ENTRIES = 2**28
_CHUNK_ROWS = 1024
# With this many points for each dimension, the plain problem is well posed.
_AMPLE_POINTS = 10


class Spread(NamedTuple):
    """The covariance, as `axes @ diag(variances) @ axes.T` without its null directions."""

    mean: Array
    axes: Array
    variances: Array


class _Moments(NamedTuple):
    n_points: int
    mean: Array
    scatter: Array  # about the mean


def is_wide(source: Source) -> bool:
    """Whether the points take less room than a d × d matrix would."""
    return source.rows.n_features > source.n_points


def check_size(n_rows: int, n_features: int) -> None:
    if n_features > _MAX_RANK and (n_rows > _MAX_RANK or n_rows * n_features > _MAX_WIDE_ENTRIES):
        raise InputError(
            f"X is {n_rows:,} × {n_features:,}, but with more than {_MAX_RANK:,} features NPE "
            f"takes at most {_MAX_RANK:,} rows and {_MAX_WIDE_ENTRIES:,} values: "
            "reduce the features first"
        )


def measure_spread(source: Source) -> Spread:
    n_points = source.n_points
    if is_wide(source):
        X = source.take(np.arange(source.rows.n_rows)).X
        mean = X.mean(axis=0, dtype=np.float64)
        _, singular, axes = scipy.linalg.svd(X - mean, full_matrices=False)
        variances, axes = singular**2 / n_points, axes.T
    else:
        _, mean, scatter = source.sum(_moments, combine=_pooled)
        variances, axes = scipy.linalg.eigh(scatter / n_points, driver="evd")
    # Below these, a variance is the rounding of the solver or of the data themselves.
    solver_noise = len(variances) * np.finfo(float).eps * variances.max()
    magnitudes = mean**2 + axes**2 @ variances
    data_noise = (4 * np.finfo(source.rows.dtype).eps) ** 2 * (magnitudes @ axes**2)
    real = variances > np.maximum(solver_noise, data_noise)
    return Spread(mean, np.ascontiguousarray(axes[:, real]), variances[real])


def automatic_ridge(rank: int, n_points: int, *, supervised: bool) -> float:
    """With few points a dimension, some directions fit the neighbourhoods by chance alone.

    Directions that fit whole classes are seldom chance, so supervision needs far less.
    """
    return (0.1 if supervised else 2) * max(0.0, rank / n_points - 1 / _AMPLE_POINTS)


def solve(spread: Spread, residual: Array, n_components: int, ridge: float) -> tuple[Array, Array]:
    """The least λ of (S + ρI)a = λCa, and their unit vectors a as rows.

    S is the residuals' covariance along the axes, C the data's, and ρ is `ridge` × tr(S) / rank.
    """
    rank, whiten = len(spread.variances), spread.variances**-0.5
    penalty = residual + ridge * np.trace(residual) / rank * np.eye(rank)
    whitened = penalty * whiten * whiten[:, None]
    eigenvalues, vectors = scipy.linalg.eigh(whitened, subset_by_index=(0, n_components - 1))
    components = (vectors.T * whiten) @ spread.axes.T
    components /= np.linalg.norm(components, axis=1, keepdims=True)
    return eigenvalues.clip(min=0), svd_flip(None, components, u_based_decision=False)[1]


def _moments(points: Points, _: None) -> _Moments:
    X = points.X
    mean = X.sum(axis=0, dtype=np.float64) / max(1, len(X))
    scatter = np.zeros((len(mean), len(mean)))
    for start in range(0, len(X), _CHUNK_ROWS):
        centred = X[start : start + _CHUNK_ROWS] - mean
        scatter += centred.T @ centred
    return _Moments(len(X), mean, scatter)


def _pooled(parts: list[_Moments]) -> _Moments:
    """The scatter within the parts, plus that of their means."""
    counts, means = np.array([part.n_points for part in parts]), np.array([p.mean for p in parts])
    mean = counts @ means / max(1, counts.sum())
    offsets = (means - mean) * np.sqrt(counts)[:, None]
    scatter = offsets.T @ offsets
    for part in parts:
        scatter += part.scatter
    return _Moments(int(counts.sum()), mean, scatter)
