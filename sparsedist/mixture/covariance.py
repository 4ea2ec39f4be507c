"""The four forms of covariance.

EM works on one covariance for each component: (k, d, d) matrices if the form is `dense`, else
(k, d) variances. A form says how to constrain those, and how scikit-learn lays them out.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from sparsedist.arrays import Array

CovarianceType = Literal["full", "tied", "diag", "spherical"]


class Form(NamedTuple):
    dense: bool
    pool: Callable[[Array, Array], Array]  # (covariances, weights) to scikit-learn's layout
    spread: Callable[[Array], Array]  # from that layout to one that broadcasts to EM's
    pick: Callable[[Array], Array]  # from EM's layout, once constrained, to scikit-learn's
    n_free: Callable[[int, int], int]  # the free parameters, from k and d

    def expand(self, values: Array, n_components: int, n_features: int) -> Array:
        shape = (n_components, *[n_features] * (2 if self.dense else 1))
        return np.array(np.broadcast_to(self.spread(values), shape), np.float64)


FORMS: dict[str, Form] = {
    "full": Form(
        dense=True,
        pool=lambda each, _: each,
        spread=lambda each: each,
        pick=lambda each: each,
        n_free=lambda k, d: k * d * (d + 1) // 2,
    ),
    "tied": Form(
        dense=True,
        pool=lambda each, weights: np.tensordot(weights, each, 1),
        spread=lambda shared: shared[None],
        pick=lambda each: each[0],
        n_free=lambda _, d: d * (d + 1) // 2,
    ),
    "diag": Form(
        dense=False,
        pool=lambda each, _: each,
        spread=lambda each: each,
        pick=lambda each: each,
        n_free=lambda k, d: k * d,
    ),
    "spherical": Form(
        dense=False,
        pool=lambda each, _: each.mean(axis=1),
        spread=lambda variances: variances[:, None],
        pick=lambda each: each[:, 0],
        n_free=lambda k, _: k,
    ),
}


def diagonals(covariances: Array) -> Array:
    """A (k, d) view of the variances."""
    return covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)


def outer(vectors: Array, dense: bool) -> Array:
    return vectors[:, :, None] * vectors[:, None, :] if dense else vectors**2


def per_component(values: Array, like: Array) -> Array:
    """(k,) values shaped to broadcast against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def whitening_factors(covariances: Array) -> Array:
    """W with WᵀW = Σ⁻¹, lower-triangular or (k, d) like Σ. `LinAlgError` if Σ is not positive."""
    if covariances.ndim == 2:
        if not (covariances > 0).all():
            raise np.linalg.LinAlgError
        return covariances**-0.5
    factors = np.empty_like(covariances)
    for k, covariance in enumerate(covariances):
        lower, failed = dpotrf(covariance, lower=True)
        if failed:
            raise np.linalg.LinAlgError
        factors[k] = dtrtri(lower, lower=True, overwrite_c=True)[0]
    return factors


def precisions_of(factors: Array) -> Array:
    return factors**2 if factors.ndim == 2 else factors.transpose(0, 2, 1) @ factors
