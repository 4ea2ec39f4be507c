"""The E-step on rows with gaps (NaN), which are marginalised exactly, in float64.

With P the precision, o the observed features and m the missing ones, x_m given x_o has mean
μ_m − P_mm⁻¹ P_mo (x_o − μ_o) and covariance P_mm⁻¹. The density of x_o is that of the row filled
with this mean, times √((2π)^|m| / det P_mm). So a row costs d², plus |m|³ when its gaps differ
from the previous row's.
"""

import math

import numpy as np

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import add_to, lanes, load, load_wide, splat_wide, wide_lanes
from sparsedist.kernels.simd import total as sum_of_lanes
from sparsedist.mixture.kernels import Components, Results

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@kernel
def expect_with_gaps(
    X: Array, weight: Array, model: Components, precisions: Array, out: Results
) -> float:
    """As `kernels.expect`, but dense factors are transposed: (k or 1, d, d padded to wide vectors).

    `precisions` is (k or 1, d, d), or (k, 1, d) if they are diagonal.
    """
    n_components, n_features = model.means.shape
    diagonal = out.second.shape[1] == 1
    gaps, n_gaps = np.zeros(n_features, np.int64), -1
    roots = np.zeros(precisions.shape)  # for each covariance, R with RᵀR = P_mm⁻¹
    gains, odds, pending = np.zeros(len(roots)), np.zeros(n_components), np.zeros(len(roots))
    deviations, spare = np.zeros((n_components, out.first.shape[1])), np.zeros(n_features)
    log_likelihood = 0.0
    for row in range(len(X)):
        if row == 0 or not _same_gaps(X[row], X[row - 1]):
            _add_uncertainty(roots, gaps[: max(n_gaps, 0)], pending, out.second)
            n_gaps = _list_gaps(X[row], gaps)
            for c in range(len(roots)):
                gains[c] = _condition(precisions[c], gaps[:n_gaps], roots[c], diagonal)
        best = 0
        for k in range(n_components):
            for j in range(n_features):
                deviation = X[row, j] - model.means[k, j]
                deviations[k, j] = deviation if deviation == deviation else 0.0
            c = k % len(roots)
            if not diagonal:
                _fill_gaps(deviations[k], precisions[c], gaps[:n_gaps], roots[c], spare)
            distance = _distance(deviations[k], model.factors[c], diagonal)
            odds[k] = model.log_peaks[k] + gains[c] - 0.5 * distance
            best = k if odds[k] > odds[best] else best
        peak, total = odds[best], 0.0
        for k in range(n_components):
            odds[k] = math.exp(odds[k] - peak) if odds[k] - peak > model.log_cutoff else 0.0
            total += odds[k]
        out.scores[row], out.labels[row] = peak + math.log(total), best
        log_likelihood += weight[row] * out.scores[row]
        for k in range(out.responsibilities.shape[1]):
            out.responsibilities[row, k] = odds[k] / total
        for k in range(len(out.counts)):
            if odds[k] > 0:
                share = weight[row] * odds[k] / total
                pending[k % len(roots)] += share
                _add_row(deviations[k], share, k, out)
    _add_uncertainty(roots, gaps[: max(n_gaps, 0)], pending, out.second)
    return log_likelihood


@inline
def _same_gaps(row: Array, other: Array) -> bool:
    same = True
    for j in range(len(row)):
        same &= (row[j] == row[j]) == (other[j] == other[j])
    return same


@inline
def _list_gaps(row: Array, gaps: Array) -> int:
    n_gaps = 0
    for j in range(len(row)):
        if row[j] != row[j]:
            gaps[n_gaps] = j
            n_gaps += 1
    return n_gaps


@inline
def _condition(precision: Array, gaps: Array, root: Array, diagonal: bool) -> float:
    """Set `root` to the inverse Cholesky factor of P_mm; return log √((2π)^|m| / det P_mm)."""
    gain = len(gaps) * _HALF_LOG_2PI
    for a in range(len(gaps)):
        if diagonal:
            root[0, a] = 1 / math.sqrt(precision[0, gaps[a]])
            gain += math.log(root[0, a])
            continue
        # Row a of the factor is R·P[:a, a]; it is parked in the unused upper triangle.
        pivot = precision[gaps[a], gaps[a]]
        for b in range(a):
            entry = 0.0
            for c in range(b + 1):
                entry += root[b, c] * precision[gaps[a], gaps[c]]
            root[b, a] = entry
            pivot -= entry * entry
        root[a, a] = 1 / math.sqrt(max(pivot, 1e-15 * precision[gaps[a], gaps[a]]))
        gain += math.log(root[a, a])
        for c in range(a):
            entry = 0.0
            for b in range(c, a):
                entry += root[b, a] * root[b, c]
            root[a, c] = -entry * root[a, a]
    return gain


@inline
def _fill_gaps(deviation: Array, precision: Array, gaps: Array, root: Array, spare: Array) -> None:
    """deviation[m] = −RᵀR · (P · deviation)[m], where deviation[m] starts at zero."""
    for a in range(len(gaps)):
        spare[a] = _dot(precision[gaps[a]], deviation, len(precision))
    for a in range(len(gaps)):
        entry = _dot(root[a], spare, a + 1)
        for b in range(a + 1):
            deviation[gaps[b]] -= root[a, b] * entry


@inline
def _distance(deviation: Array, factor: Array, diagonal: bool) -> float:
    distance = 0.0
    if diagonal:
        for j in range(factor.shape[1]):
            distance += factor[0, j] * deviation[j] ** 2
        return distance
    for i in range(0, factor.shape[1], wide_lanes(factor)):
        whitened = splat_wide(factor, 0)
        for j in range(min(i + wide_lanes(factor), len(factor))):
            whitened += load_wide(factor, (j, i)) * deviation[j]
        distance += sum_of_lanes(whitened * whitened)
    return distance


@inline
def _dot(left: Array, right: Array, length: int) -> float:
    total = 0.0
    for j in range(length):
        total += left[j] * right[j]
    return total


@inline
def _add_row(deviation: Array, share: float, k: int, out: Results) -> None:
    out.counts[k] += share
    second = out.second[k % len(out.second)]
    for j in range(0, len(deviation), lanes(deviation)):
        part = load(deviation, j)
        add_to(out.first, (k, j), part * share)
        if len(second) == 1:
            add_to(second, (0, j), part * part * share)
        else:
            for i in range(j, len(deviation)):
                add_to(second, (i, j), part * (share * deviation[i]))


@inline
def _add_uncertainty(roots: Array, gaps: Array, pending: Array, second: Array) -> None:
    """Add P_mm⁻¹ for the `pending` responsibility of the rows that shared these gaps."""
    for k in range(len(second)):
        for a in range(len(gaps) if pending[k] > 0 else 0):
            if second.shape[1] == 1:
                second[k, 0, gaps[a]] += pending[k] * roots[k, 0, a] ** 2
                continue
            for b in range(a + 1):
                for c in range(b + 1):
                    second[k, gaps[b], gaps[c]] += pending[k] * roots[k, a, b] * roots[k, a, c]
        pending[k] = 0.0
