"""The E-step on complete rows.

Rows are taken a tile at a time, and within a tile a panel at a time: as many rows, transposed, as
a wide vector has lanes. Everything is computed from x − μ, so nothing cancels far from the origin.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.kernels.distances import four_distances
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.panels import fill_panel
from sparsedist.kernels.products import four_products
from sparsedist.kernels.simd import (
    Vector,
    add_to,
    bits,
    exp,
    lanes,
    load,
    load_first,
    load_wide,
    lowest_bit,
    maximum,
    minimum,
    splat,
    splat_wide,
    store,
    where,
    wide_lanes,
)

# Keeps a hopelessly distant row's log-density finite in float32.
_FARTHEST = 1e37


class Components(NamedTuple):
    """The model in the data's precision. D is d padded to whole vectors."""

    means: Array  # (k, D)
    # (k or 1, D, d) inverse Cholesky factors, or (k, 1, d or 1) inverse variances
    factors: Array
    # Empty, or for one shared factor (k + 1, D): the means whitened about an origin, and the origin
    whitened: Array
    log_peaks: Array  # (k,) log of weight × density at the mean
    log_cutoff: float  # responsibilities below this share of a row's largest are dropped


class Scratch(NamedTuple):
    panel: Array  # (d, w), with room after it for three more features
    centred: Array  # (d, w)
    odds: Array  # (tile / w, k, w) responsibilities before they are normalised
    scales: Array  # (tile,) a row's weight over the sum of its odds
    peaks: Array  # (3, w) each row's largest log-density, sum of odds and likeliest component
    members: Array  # (tile,) the rows that one component is responsible for
    shares: Array  # (tile,) and its responsibilities
    deviations: Array  # (rows that fit in the L1 cache, D)


class Results(NamedTuple):
    """What to compute. An empty array is not wanted."""

    scores: Array  # (n,)
    labels: Array  # (n,)
    responsibilities: Array  # (n, k)
    counts: Array  # (k,) Σr
    first: Array  # (k, D) Σr(x−μ)
    second: Array  # (k or 1, D, D) the lower triangle of Σr(x−μ)(x−μ)ᵀ, or (k, 1, D) its diagonal


@kernel
def expect(X: Array, weight: Array, model: Components, scratch: Scratch, out: Results) -> float:
    """Fill `out` for the rows of X, and return Σ weight · log p(x). `weight` may be empty."""
    width, tile = wide_lanes(X), len(scratch.scales)
    log_likelihood = 0.0
    for tile_start in range(0, len(X), tile):
        tile_rows = min(tile, len(X) - tile_start)
        for offset in range(0, tile_rows, width):
            start, odds = tile_start + offset, scratch.odds[offset // width]
            fill_panel(X, start, scratch.panel)
            _distances(model, scratch.panel, scratch.centred, odds)
            _to_odds(odds, model, scratch.peaks)
            for lane in range(min(width, len(X) - start)):
                row, total = start + lane, scratch.peaks[1, lane]
                score = np.float64(scratch.peaks[0, lane]) + np.log(total)
                row_weight = weight[row] if len(weight) else 1.0
                log_likelihood += row_weight * score
                scratch.scales[offset + lane] = row_weight / total
                if len(out.scores):
                    out.scores[row] = score
                if len(out.labels):
                    out.labels[row] = scratch.peaks[2, lane]
                for k in range(out.responsibilities.shape[1]):
                    out.responsibilities[row, k] = odds[k, lane] / total
        for k in range(len(out.counts)):
            n_members = _find_members(scratch, k, tile_start, tile_rows, out.counts)
            if out.second.shape[1] == 1:
                _add_variances(X, model.means, k, scratch, n_members, out)
            else:
                _add_covariances(X, model.means, k, scratch, n_members, out)
    return log_likelihood


@inline
def _distances(model: Components, panel: Array, centred: Array, out: Array) -> None:
    """out[k] = the squared Mahalanobis distance from component k to each row of the panel."""
    factors, n_components, shared = model.factors, len(out), len(model.whitened) > 0
    if shared:
        _whiten(panel, model.whitened[n_components], factors[0], centred, True)
    if shared or factors.shape[1] == factors.shape[2] == 1:
        centres = model.whitened if shared else model.means
        for at in range(0, n_components, 4):
            for offset, distance in enumerate(four_distances(panel, centres, at)):
                if at + offset < n_components:
                    precision = 1 if shared else factors[at + offset, 0, 0]
                    store(out, (at + offset, 0), distance * precision)
    elif factors.shape[1] == 1:
        for k in range(0, n_components, 2):
            _scaled_distances(panel, model, k, min(k + 1, n_components - 1), out)
    else:
        for k in range(n_components):
            factor = factors[k % len(factors)]
            store(out, (k, 0), _whiten(panel, model.means[k], factor, centred, False))


@inline
def _whiten(panel: Array, mean: Array, factor: Array, centred: Array, keep: bool) -> Vector:
    """‖z‖², for z = factor · (x − mean) with a lower-triangular factor. To `keep`, x becomes z."""
    n_features = len(panel)
    for j in range(n_features):
        store(centred, (j, 0), load_wide(panel, (j, 0)) - mean[j])
    distance = splat_wide(panel, 0)
    for i in range(0, n_features, 4):
        a, b, c, d = four_products(factor, i, centred, min(i + 4, n_features))
        distance += (a * a + b * b) + (c * c + d * d)
        if keep:
            for offset, z in enumerate((a, b, c, d)):
                store(panel, (i + offset, 0), z)
    return distance


@inline
def _scaled_distances(panel: Array, model: Components, k: int, other: int, out: Array) -> None:
    """Σ precision · (x − mean)² for two components, which halves the reads of the panel."""
    first = second = splat_wide(panel, 0)
    for j in range(len(panel)):
        x = load_wide(panel, (j, 0))
        a, b = x - model.means[k, j], x - model.means[other, j]
        first += (a * model.factors[k, 0, j]) * a
        second += (b * model.factors[other, 0, j]) * b
    store(out, (k, 0), first)
    store(out, (other, 0), second)


@inline
def _to_odds(odds: Array, model: Components, peaks: Array) -> None:
    """Turn distances into odds against each row's likeliest component, in place."""
    peak, likeliest = splat_wide(odds, -np.inf), splat_wide(odds, 0)
    for k in range(len(odds)):
        value = model.log_peaks[k] - 0.5 * minimum(load_wide(odds, (k, 0)), _FARTHEST)
        store(odds, (k, 0), value)
        likeliest = where(value > peak, k, likeliest)
        peak = maximum(value, peak)
    total, log_cutoff = splat_wide(odds, 0), model.log_cutoff
    for k in range(len(odds)):
        gap = load_wide(odds, (k, 0)) - peak
        value = where(gap > log_cutoff, exp(maximum(gap, log_cutoff)), 0)
        store(odds, (k, 0), value)
        total += value
    store(peaks, (0, 0), peak)
    store(peaks, (1, 0), total)
    store(peaks, (2, 0), likeliest)


@inline
def _find_members(scratch: Scratch, k: int, tile_start: int, tile_rows: int, counts: Array) -> int:
    """List the tile's rows for which component k is responsible; most components have few."""
    width, n_members, count = wide_lanes(scratch.odds), 0, 0.0
    for offset in range(0, tile_rows, width):
        odds = scratch.odds[offset // width]
        alive = bits(load_wide(odds, (k, 0)) > 0)
        while alive:
            lane = lowest_bit(alive)
            alive &= alive - 1
            if offset + lane < tile_rows:
                share = odds[k, lane] * scratch.scales[offset + lane]
                scratch.members[n_members] = tile_start + offset + lane
                scratch.shares[n_members] = share
                n_members += 1
                count += share
    counts[k] += count
    return n_members


@inline
def _add_variances(
    X: Array, means: Array, k: int, scratch: Scratch, n_members: int, out: Results
) -> None:
    for j in range(0, X.shape[1] if n_members else 0, lanes(X)):
        mean, left = load(means, (k, j)), X.shape[1] - j
        first = second = splat(X, 0)
        for m in range(n_members):
            deviation = load_first(X, (scratch.members[m], j), left) - mean
            weighted = deviation * scratch.shares[m]
            first += weighted
            second += weighted * deviation
        add_to(out.first, (k, j), first)
        add_to(out.second, (k, 0, j), second)


@inline
def _add_covariances(
    X: Array, means: Array, k: int, scratch: Scratch, n_members: int, out: Results
) -> None:
    """Gather √r(x − μ) into a buffer, whose Gram matrix is then the second moment."""
    roots, deviations, gram = scratch.shares, scratch.deviations, out.second[k % len(out.second)]
    for m in range(n_members):
        roots[m] = np.sqrt(roots[m])
    for done in range(0, n_members, len(deviations)):
        n_rows = min(len(deviations), n_members - done)
        for j in range(0, X.shape[1], lanes(X)):
            mean, left, first = load(means, (k, j)), X.shape[1] - j, splat(X, 0)
            for m in range(n_rows):
                root = roots[done + m]
                deviation = (load_first(X, (scratch.members[done + m], j), left) - mean) * root
                store(deviations, (m, j), deviation)
                first += deviation * root
            add_to(out.first, (k, j), first)
        for i in range(0, X.shape[1], 8):
            for j in range(0, min(i + 8, X.shape[1]), lanes(X)):
                _add_gram_tile(deviations, n_rows, i, j, gram)


@inline
def _add_gram_tile(rows: Array, n_rows: int, i: int, j: int, gram: Array) -> None:
    """gram[i : i + 8, j : j + lanes] += the same part of rowsᵀ · rows, summed in registers."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(rows, 0)
    for m in range(n_rows):
        left, right = rows[m, i:], load(rows, (m, j))
        s0 += left[0] * right
        s1 += left[1] * right
        s2 += left[2] * right
        s3 += left[3] * right
        s4 += left[4] * right
        s5 += left[5] * right
        s6 += left[6] * right
        s7 += left[7] * right
    for offset, part in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        add_to(gram, (i + offset, j), part)
