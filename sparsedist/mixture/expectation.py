"""The E-step on one block: lay out the kernels' arrays, and route rows with gaps."""

import math
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from sparsedist.arrays import Array, read_only
from sparsedist.engine import Accepts, Block, add
from sparsedist.kernels.simd import aligned_zeros, lane_count, padded, round_up
from sparsedist.mixture.covariance import Form, each_component, precisions_of
from sparsedist.mixture.gap_kernels import expect_with_gaps
from sparsedist.mixture.kernels import Components, Results, Scratch, expect
from sparsedist.mixture.model import Density, Statistics

Want = Literal["statistics", "scores", "labels", "responsibilities"]
ACCEPTS = Accepts(nan=True)

# Too small a share of a row to change a sum in this precision.
_LOG_CUTOFF = {np.dtype(np.float32): math.log(1e-7), np.dtype(np.float64): math.log(1e-13)}
_TILE_ROWS = 1024
_GRAM_ROWS = 128
# How far whitened means may lie from their origin, for rounding to stay a few digits below 1.
_REACH = {np.dtype(np.float32): 1e3, np.dtype(np.float64): 1e5}


def seconds_per_entry(n_components: int, n_features: int, form: Form) -> float:
    n_matrices = form.dense * (3 if form.shared else n_components)
    products = n_matrices * (n_features / 2 + 6) + 2 * n_components
    return 3e-11 * products + (1e-8 + 1e-9 * n_components) / n_features + 1e-9


def block_statistics(block: Block, density: Density) -> Statistics:
    parts = [
        _statistics(log_likelihood, out, block.X.shape[1], scale)
        for _, log_likelihood, out, scale in _evaluate(block, density, "statistics")
    ]
    total: Statistics = add(parts)
    return total


def block_scores(block: Block, density: Density) -> Array:
    return _per_row(block, density, "scores").astype(block.X.dtype, copy=False)


def block_anomaly_scores(block: Block, density: Density) -> Array:
    """−log-density, in which a gap counts as a typical value of the row's likeliest component.

    Left out, a gap would raise or lower the score by the logarithm of its feature's unit.
    """
    if not block.has_nan:
        return -block_scores(block, density)
    squares = density.factors**2
    precisions = squares.sum(axis=1) if squares.ndim == 3 else squares
    entropies = each_component(np.log(math.tau * math.e / precisions) / 2, len(density.means))
    scores = np.empty(len(block.X), block.X.dtype)
    (complete, _, whole, _), (others, _, out, _) = _evaluate(block, density, "scores")
    scores[complete] = -whole.scores
    scores[others] = (np.isnan(block.X[others]) * entropies[out.labels]).sum(axis=1) - out.scores
    return scores


def block_labels(block: Block, density: Density) -> Array:
    return _per_row(block, density, "labels")


def block_responsibilities(block: Block, density: Density) -> Array:
    return _per_row(block, density, "responsibilities").astype(block.X.dtype, copy=False)


def block_log_likelihood(block: Block, density: Density) -> float:
    return sum(total * scale for _, total, _, scale in _evaluate(block, density, "scores"))


def _per_row(block: Block, density: Density, want: Want) -> Array:
    parts = [(rows, getattr(out, want)) for rows, _, out, _ in _evaluate(block, density, want)]
    if not block.has_nan:
        return np.asarray(parts[0][1])
    values = np.empty((len(block.X), *parts[0][1].shape[1:]), parts[0][1].dtype)
    for rows, part in parts:
        values[rows] = part
    return values


def _evaluate(
    block: Block, density: Density, want: Want
) -> list[tuple[Array | None, float, Results, float]]:
    """For the complete rows, then the others: their indices, likelihood, results, weight unit."""
    # The kernels weight rows in the data's precision, which may lack the range.
    scale = 1.0 if block.weight is None else float(block.weight.max()) or 1.0
    weight = None if block.weight is None else block.weight / scale
    if not block.has_nan:
        return [(None, *_complete(block.X, weight, density, want), scale)]
    gaps = np.isnan(block.X)
    complete, others = np.flatnonzero(~gaps.any(axis=1)), np.flatnonzero(gaps.any(axis=1))
    # Rows with the same gaps share their factorisations, if they come in a run.
    others = others[np.lexsort(np.packbits(gaps[others], axis=1).T)]
    weight = np.ones(len(gaps)) if weight is None else weight
    return [
        (rows, *run(block.X[rows], weight[rows], density, want), scale)
        for rows, run in ((complete, _complete), (others, _with_gaps))
    ]


def _complete(
    X: Array, weight: Array | None, density: Density, want: Want
) -> tuple[float, Results]:
    dtype, (n_components, n_features) = X.dtype, density.means.shape
    lanes, width = lane_count(dtype), lane_count(dtype, wide=True)
    multiple = max(8, lanes)
    n_padded = round_up(n_features, multiple)
    dense, factors = density.factors.ndim == 3, _kernel_factors(density)
    if not dense and (factors == factors[:, :, :1]).all():
        factors = factors[:, :, :1]
    model = Components(
        padded(density.means, (1, multiple), dtype),
        padded(factors, (1, multiple if dense else 1, 1), dtype),
        padded(_whitened_means(density, dtype), (1, multiple), dtype),
        density.log_peaks.astype(dtype),
        _LOG_CUTOFF[dtype],
    )
    tile = min(_TILE_ROWS, round_up(max(1, len(X)), width))
    scratch = Scratch(
        panel=aligned_zeros((n_features + 3, width), dtype)[:n_features],
        centred=aligned_zeros((n_features, width), dtype),
        odds=aligned_zeros((tile // width, n_components, width), dtype),
        scales=np.empty(tile, dtype),
        peaks=aligned_zeros((3, width), dtype),
        members=np.empty(tile, np.int64),
        shares=np.empty(tile, dtype),
        # An odd number of vectors a row spreads each column over the cache's sets.
        deviations=aligned_zeros((_GRAM_ROWS, (n_padded // lanes | 1) * lanes), dtype),
    )
    out = _results(len(X), n_components, len(factors), n_padded, dense, dtype, {want})
    X, weight, model = read_only((X, np.empty(0) if weight is None else weight, model))
    return expect(X, weight, model, scratch, out), out


def _with_gaps(X: Array, weight: Array, density: Density, want: Want) -> tuple[float, Results]:
    factors, dense = _kernel_factors(density), density.factors.ndim == 3
    precisions, (k, d) = precisions_of(density.factors) if dense else factors, density.means.shape
    if dense:
        factors = padded(factors.mT, (1, 1, lane_count(np.float64, wide=True)), np.float64)
    model = Components(density.means, factors, np.empty(0), density.log_peaks, _LOG_CUTOFF[X.dtype])
    width = round_up(d, lane_count(np.float64))
    out = _results(len(X), k, len(factors), width, dense, np.float64, {want, "scores", "labels"})
    inputs = read_only((X.astype(np.float64), weight, model, precisions))
    return expect_with_gaps(*inputs, out), out


def _kernel_factors(density: Density) -> Array:
    return density.factors if density.factors.ndim == 3 else density.factors[:, None] ** 2


def _whitened_means(density: Density, dtype: np.dtype) -> Array:
    """With one factor for all, a row need be whitened only once, unless that would cost digits."""
    if len(density.factors) < len(density.means):
        origin = np.median(density.means, axis=0).astype(dtype)
        offsets, factor = density.means - origin, density.factors[0]
        if (np.abs(offsets) @ np.abs(factor).T).max() < _REACH[dtype]:
            return np.vstack([offsets @ factor.T, origin])
    return density.means[:0]


def _results(
    n_rows: int,
    n_components: int,
    n_covariances: int,
    width: int,
    dense: bool,
    dtype: DTypeLike,
    wants: set[Want],
) -> Results:
    n_sums = n_components * ("statistics" in wants)
    # A second axis of 1 tells the kernels that only the diagonal is wanted.
    height = max(2, width) if dense else 1
    return Results(
        scores=np.empty(n_rows * ("scores" in wants), dtype),
        labels=np.empty(n_rows * ("labels" in wants), np.int64),
        responsibilities=np.empty((n_rows, n_components * ("responsibilities" in wants)), dtype),
        counts=np.zeros(n_sums),
        first=aligned_zeros((n_sums, width), np.float64),
        second=aligned_zeros((min(n_sums, n_covariances), height, width), np.float64),
    )


def _statistics(log_likelihood: float, out: Results, n_features: int, scale: float) -> Statistics:
    if out.second.shape[1] == 1:
        second = out.second[:, 0, :n_features]
    else:
        lower = out.second[:, :n_features, :n_features]
        second = np.where(np.tri(n_features, dtype=bool), lower, lower.transpose(0, 2, 1))
    sums = Statistics(log_likelihood, out.counts, out.first[:, :n_features], second)
    return sums if scale == 1 else Statistics._make(part * scale for part in sums)
