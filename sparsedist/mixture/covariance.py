"""The four forms of covariance.

EM works on (k, d, d) matrices if the form is `dense`, else on (k, d) variances; a `shared` form has
one matrix, (1, d, d). A form says how to constrain those, and how scikit-learn lays them out.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from sparsedist.arrays import Array

CovarianceType = Literal["full", "tied", "diag", "spherical"]


class Form(NamedTuple):
    dense: bool
    shared: bool
    pick: Callable[[Array], Array]  # from EM's layout to scikit-learn's, constraining on the way
    spread: Callable[[Array], Array]  # from that layout to one that broadcasts to EM's
    n_free: Callable[[int, int], int]  # the covariances' free parameters, from k and d

    def shape(self, n_components: int, n_features: int) -> tuple[int, ...]:
        return (1 if self.shared else n_components, *[n_features] * (2 if self.dense else 1))

    def n_parameters(self, n_components: int, n_features: int) -> int:
        """The free parameters of the whole mixture."""
        return self.n_free(n_components, n_features) + n_components * (n_features + 1) - 1

    def expand(self, values: Array, n_components: int, n_features: int) -> Array:
        shape = self.shape(n_components, n_features)
        return np.array(np.broadcast_to(self.spread(values), shape), np.float64)


FORMS: dict[str, Form] = {
    "full": Form(
        dense=True,
        shared=False,
        pick=lambda each: each,
        spread=lambda each: each,
        n_free=lambda k, d: k * d * (d + 1) // 2,
    ),
    "tied": Form(
        dense=True,
        shared=True,
        pick=lambda one: one[0],
        spread=lambda shared: shared[None],
        n_free=lambda _, d: d * (d + 1) // 2,
    ),
    "diag": Form(
        dense=False,
        shared=False,
        pick=lambda each: each,
        spread=lambda each: each,
        n_free=lambda k, d: k * d,
    ),
    "spherical": Form(
        dense=False,
        shared=False,
        pick=lambda each: each.mean(axis=1),
        spread=lambda variances: variances[:, None],
        n_free=lambda k, _: k,
    ),
}


def each_component(values: Array, n_components: int) -> Array:
    """A view with an entry for each component, even if they share one."""
    return np.broadcast_to(values, (n_components, *values.shape[1:]))


def diagonals(covariances: Array) -> Array:
    """A (k, d) view of the variances."""
    return covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)


def scatter(vectors: Array, weights: Array, like: Array) -> Array:
    """weight · vvᵀ for each component, in the layout of `like`: added up if that is shared."""
    weighted = weights[:, None] * vectors
    if like.ndim == 2:
        return np.asarray(weighted * vectors)
    if len(like) < len(vectors):
        total = weighted.T @ vectors
        return np.asarray((total + total.T)[None] / 2)
    return np.asarray(weights[:, None, None] * (vectors[:, :, None] * vectors[:, None, :]))


def per_covariance(counts: Array, like: Array) -> Array:
    """The count behind each covariance of `like`, shaped to broadcast against it."""
    sums: Array = counts.reshape(len(like), -1).sum(axis=1)
    return sums.reshape(-1, *[1] * (like.ndim - 1))


def whitening_factors(covariances: Array) -> Array:
    """W with WᵀW = Σ⁻¹, lower-triangular or (k, d) like Σ. `LinAlgError` if Σ is not positive."""
    if covariances.ndim == 2:
        if not (covariances > 0).all():
            raise np.linalg.LinAlgError
        return covariances**-0.5
    factors = np.empty_like(covariances)
    for k, covariance in enumerate(covariances):
        if (upper := cholesky(covariance)) is None:
            raise np.linalg.LinAlgError
        factors[k] = dtrtri(upper, overwrite_c=True)[0].T
    return factors


def cholesky(covariance: Array) -> Array | None:
    """U with UᵀU = Σ, or None if Σ is not positive definite."""
    # The transpose is the same matrix, already in LAPACK's order.
    upper, failed = dpotrf(covariance.T)
    return None if failed else upper


def precisions_of(factors: Array) -> Array:
    return factors**2 if factors.ndim == 2 else factors.transpose(0, 2, 1) @ factors
