"""A mixture's parameters, the statistics that blocks return, and the M-step between them."""

import math
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.mixture.covariance import (
    Form,
    cholesky,
    diagonals,
    each_component,
    per_covariance,
    scatter,
    whitening_factors,
)
from sparsedist.mixture.floor import Floor

_EMPTY = 10 * np.finfo(np.float64).eps


class Mixture(NamedTuple):
    weights: Array  # (k,)
    means: Array  # (k, d)
    covariances: Array  # (k or 1, d, d), or (k, d) variances

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Random rows and the component of each, in the components' order."""
        counts = rng.multinomial(n_rows, self.weights / self.weights.sum())
        noise = np.split(rng.normal(size=(n_rows, self.means.shape[1])), np.cumsum(counts)[:-1])
        spreads = each_component(self.covariances, len(counts))
        rows = [
            mean + (z * np.sqrt(spread) if spread.ndim == 1 else z @ np.linalg.cholesky(spread).T)
            for mean, spread, z in zip(self.means, spreads, noise, strict=True)
        ]
        return np.vstack(rows), np.repeat(np.arange(len(counts)), counts)


class Density(NamedTuple):
    """A mixture as the blocks need it."""

    means: Array  # (k, d), rounded to the data's precision: statistics are taken about these
    factors: Array  # W with WᵀW = Σ⁻¹
    log_peaks: Array  # (k,) log of weight × density at the mean

    @classmethod
    def of(cls, weights: Array, means: Array, factors: Array) -> "Density":
        log_scales = np.log(diagonals(factors) / math.sqrt(math.tau)).sum(axis=1)
        log_weights = np.log(np.maximum(weights, np.finfo(np.float64).tiny))
        return cls(means, factors, log_weights + log_scales)


class Statistics(NamedTuple):
    """Float64 sums about given centres c, with r the responsibility times the row's weight."""

    log_likelihood: float
    counts: Array  # Σr
    first: Array  # Σr(x − c)
    second: Array  # Σr(x − c)(x − c)ᵀ, laid out as the covariances are


def density_of(mixture: Mixture, dtype: np.dtype) -> Density:
    try:
        factors = whitening_factors(mixture.covariances)
    except np.linalg.LinAlgError:
        raise InputError(
            "a component's covariance is singular, as with repeated rows, a constant column or "
            'too many components: use reg_covar="auto", or a larger number'
        ) from None
    if np.abs(factors).max() > math.sqrt(np.finfo(dtype).max):
        raise InputError(
            f"a component's variance is too small for {dtype}: scale the data up, or give "
            "reg_covar a larger number"
        )
    return Density.of(mixture.weights, mixture.means.astype(dtype).astype(np.float64), factors)


def maximise(
    sums: Statistics, centres: Array, form: Form, floor: Floor, fallback: Array | None = None
) -> Mixture:
    """With e = first / counts: μ = centres + e, and Σ = second / counts − eeᵀ + floor.

    A component with no rows keeps its centre and its `fallback` covariance, at a negligible weight.
    """
    weights = sums.counts / sums.counts.sum()
    empty = weights < _EMPTY**2
    shifts = sums.first / np.where(empty, 1.0, sums.counts)[:, None]
    covariances = sums.second - scatter(shifts, sums.counts, sums.second)
    covariances /= np.maximum(per_covariance(sums.counts, covariances), np.finfo(np.float64).tiny)
    if empty.any() and not form.shared:
        pooled = np.tensordot(weights, covariances, 1)
        covariances[empty] = pooled if fallback is None else floor.subtract(fallback)[empty]
    weights[empty] = _EMPTY
    covariances = form.expand(form.pick(floor.add(covariances)), *centres.shape)
    if floor.relative:
        _repair(covariances, floor)
    return Mixture(weights / weights.sum(), centres + shifts, covariances)


def statistics_of(
    mixture: Mixture, total_weight: float, centres: Array, floor: Floor
) -> Statistics:
    """The inverse of `maximise`: the sums that rows of this total weight must have given."""
    counts, shifts = mixture.weights * total_weight, mixture.means - centres
    second = floor.subtract(mixture.covariances) * per_covariance(counts, mixture.covariances)
    return Statistics(
        0.0, counts, counts[:, None] * shifts, second + scatter(shifts, counts, second)
    )


def _repair(covariances: Array, floor: Floor) -> None:
    """Undo what rounding can do when a mean jumps by far more than its component's width."""
    if covariances.ndim == 2:
        np.maximum(covariances, floor.absolute.min(), out=covariances)
        return
    for covariance in covariances:
        if cholesky(covariance) is None:
            scale = np.sqrt(np.maximum(covariance.diagonal(), floor.absolute))
            values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
            values = np.maximum(np.abs(values), floor.relative * len(values))
            covariance[:] = (vectors * values) @ vectors.T * np.outer(scale, scale)
