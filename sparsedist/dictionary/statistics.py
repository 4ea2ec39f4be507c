"""What a least-squares update needs to know of signals and their codes.

An atom of P·N samples spans P rows of N. With z_l = [w_l, w_{l−1}, …, w_{l−P+1}] the codes that
reach row l, and the atoms cut and stacked into F (P·K, N), the residual is r_l = x_l − z_l F.
A block dictionary is the case P = 1.
"""

import math
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.engine import add
from sparsedist.kernels.jit import kernel
from sparsedist.kernels.simd import (
    aligned_zeros,
    convert,
    lane_count,
    lanes,
    load,
    load_first,
    padded,
    store,
    total,
)

_WORST_KEPT = 30


class Totals(NamedTuple):
    n_rows: int
    energy: float  # Σ‖x‖²
    error: float  # Σ‖r‖²
    n_weights: int

    @property
    def snr(self) -> float:
        """In decibels, capped where float64 ends."""
        return -10 * math.log10(max(self.error / self.energy if self.energy else 0, 1e-32))

    def metrics(self, prefix: str = "") -> dict[str, float]:
        return {f"{prefix}snr": self.snr, "atoms_per_signal": self.n_weights / self.n_rows}


class Statistics(NamedTuple):
    totals: Totals
    gram: Array  # (P·K, P·K): the upper triangle of Σ z_lᵀ z_l
    gradient: Array  # (P·K, N): Σ z_lᵀ r_l
    worst: Array  # the largest residuals, in rows


def stacked(atoms: Array, row_length: int) -> Array:
    """(K, P·N) atoms as F."""
    return atoms.reshape(len(atoms), -1, row_length).transpose(1, 0, 2).reshape(-1, row_length)


def unstacked(pieces: Array, n_atoms: int) -> Array:
    return pieces.reshape(-1, n_atoms, pieces.shape[1]).transpose(1, 0, 2).reshape(n_atoms, -1)


def gather(X: Array, codes: Csr, atoms: Array, rows: slice = slice(None)) -> Statistics:
    """The statistics of these `rows` of X. The codes of earlier rows may reach into them."""
    length, (start, stop, _) = X.shape[1], rows.indices(len(X))
    pieces = padded(stacked(atoms, length), (1, lane_count(X.dtype)), X.dtype)
    gram, gradient = np.zeros((len(pieces),) * 2), aligned_zeros(pieces.shape, np.float64)
    worst = np.zeros((_WORST_KEPT, pieces.shape[1]))
    inputs = read_only((np.ascontiguousarray(X), codes, pieces))
    energy, error = _accumulate(*inputs, start, stop, gram, gradient, worst)
    totals = Totals(stop - start, energy, error, int(codes.indptr[stop] - codes.indptr[start]))
    return Statistics(totals, gram, gradient[:, :length], _largest(worst[:, :length]))


def merge(parts: list[Statistics]) -> Statistics:
    totals, gram, gradient = add([part[:3] for part in parts])
    return Statistics(totals, gram, gradient, _largest(np.vstack([part.worst for part in parts])))


def _largest(residuals: Array) -> Array:
    return residuals[np.argsort(-(residuals**2).sum(axis=1), kind="stable")[:_WORST_KEPT]]


@kernel
def _accumulate(
    X: Array,
    codes: Csr,
    pieces: Array,
    start: int,
    stop: int,
    gram: Array,
    gradient: Array,
    worst: Array,
) -> tuple[float, float]:
    columns, weights = np.empty(len(pieces), np.uint32), np.empty(len(pieces), X.dtype)
    residual, worst_errors = np.empty(pieces.shape[1]), np.zeros(len(worst))
    energy, error, mildest = 0.0, 0.0, 0
    for row in range(start, stop):
        size = 0
        for lag in range(min(len(pieces) // codes.n_columns, row + 1)):
            for at in range(codes.indptr[row - lag], codes.indptr[row - lag + 1]):
                columns[size] = lag * codes.n_columns + codes.indices[at]
                weights[size] = codes.data[at]
                size += 1
        row_error = 0.0
        for j in range(0, X.shape[1], lanes(X)):
            left = load_first(X, (row, j), X.shape[1] - j)
            signal = convert(left, residual)
            for i in range(size):
                left -= weights[i] * load(pieces, (columns[i], j))
            precise = convert(left, residual)
            store(residual, j, precise)
            energy += total(signal * signal)
            row_error += total(precise * precise)
        error += row_error
        for i in range(size):
            weight = np.float64(weights[i])
            for j in range(0, len(residual), lanes(residual)):
                place = columns[i], np.uint32(j)
                store(gradient, place, load(gradient, place) + weight * load(residual, j))
            for later in range(i, size):
                gram[columns[i], columns[later]] += weight * weights[later]
        if row_error > worst_errors[mildest]:
            worst_errors[mildest] = row_error
            for j in range(len(residual)):
                worst[mildest, j] = residual[j]
            for i in range(len(worst)):
                mildest = i if worst_errors[i] < worst_errors[mildest] else mildest
    return energy, error
