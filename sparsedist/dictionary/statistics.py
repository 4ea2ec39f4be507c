"""What a least-squares update needs to know of signals and their codes.

An atom of P·N samples spans P rows of N. With z_l = [w_l, w_{l−1}, …, w_{l−P+1}] the codes that
reach row l, and the atoms cut and stacked into F (P·K, N), the residual is r_l = x_l − z_l F.
A block dictionary is the case P = 1.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs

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
    splat,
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
    packed_gram: Array  # the upper triangle of Σ z_lᵀ z_l, row after row
    gradient: Array  # (P·K, N): Σ z_lᵀ r_l
    worst: Array  # the largest residuals, in rows
    unit: float  # in which z and r entered the two sums

    def gram(self) -> Array:
        """(P·K, P·K) with its lower triangle filled, in LAPACK's order."""
        unpack = get_lapack_funcs("tpttr", (self.packed_gram,))
        return np.asarray(unpack(len(self.gradient), self.packed_gram, uplo="L")[0])

    def atom_energies(self, n_atoms: int) -> Array:
        """The sum of each atom's squared weights."""
        k = np.arange(n_atoms)
        diagonal = self.packed_gram[k * len(self.gradient) - k * (k - 1) // 2]
        return diagonal.astype(np.float64) * self.unit**2


def stacked(atoms: Array, row_length: int) -> Array:
    """(K, P·N) atoms as F."""
    return atoms.reshape(len(atoms), -1, row_length).transpose(1, 0, 2).reshape(-1, row_length)


def unstacked(pieces: Array, n_atoms: int) -> Array:
    return pieces.reshape(-1, n_atoms, pieces.shape[1]).transpose(1, 0, 2).reshape(n_atoms, -1)


def gather(
    X: Array, codes: Csr, atoms: Array, rows: slice = slice(None), peak: float | None = None
) -> Statistics:
    """The statistics of these `rows` of X. The codes of earlier rows may reach into them.

    Sums are in float64. A random batch can do with the precision of X, which halves the time to
    send and solve: it gives its values' `peak`, as a unit that keeps their squares in range.
    """
    length, (start, stop, _) = X.shape[1], rows.indices(len(X))
    pieces = padded(stacked(atoms, length), (1, lane_count(X.dtype)), X.dtype)
    dtype, unit = (np.float64, 1.0) if peak is None else (X.dtype, peak or 1.0)
    gram = np.zeros(len(pieces) * (len(pieces) + 1) // 2, dtype)
    gradient, worst = aligned_zeros(pieces.shape, dtype), np.zeros((_WORST_KEPT, pieces.shape[1]))
    inputs = read_only((np.ascontiguousarray(X), codes, pieces))
    energy, error = _accumulate(*inputs, start, stop, 1 / unit, gram, gradient, worst)
    totals = Totals(stop - start, energy, error, int(codes.indptr[stop] - codes.indptr[start]))
    return Statistics(totals, gram, gradient[:, :length], _largest(worst[:, :length]), unit)


def merge(parts: list[Statistics]) -> Statistics:
    totals, gram, gradient = add([part[:3] for part in parts])
    worst = _largest(np.vstack([part.worst for part in parts]))
    return Statistics(totals, gram, gradient, worst, parts[0].unit)


def _largest(residuals: Array) -> Array:
    return residuals[np.argsort(-(residuals**2).sum(axis=1), kind="stable")[:_WORST_KEPT]]


@kernel
def _accumulate(
    X: Array,
    codes: Csr,
    pieces: Array,
    start: int,
    stop: int,
    scale: float,
    gram: Array,
    gradient: Array,
    worst: Array,
) -> tuple[float, float]:
    """Add to `gram`, `gradient` and `worst`; return Σ‖x‖² and Σ‖r‖²."""
    n_pieces = len(pieces)
    # Unsigned indices spare a check for negative ones.
    columns, weights = np.empty(n_pieces, np.uint32), np.empty(n_pieces, X.dtype)
    scaled, residual = np.empty(n_pieces, gram.dtype), np.empty(pieces.shape[1], gram.dtype)
    worst_errors = np.zeros(len(worst))
    energies, error, mildest = convert(splat(X, 0), worst), 0.0, 0
    for row in range(start, stop):
        size = 0
        for lag in range(min(n_pieces // codes.n_columns, row + 1)):
            for at in range(codes.indptr[row - lag], codes.indptr[row - lag + 1]):
                columns[size] = lag * codes.n_columns + codes.indices[at]
                weights[size], scaled[size] = codes.data[at], scale * codes.data[at]
                size += 1
        errors = convert(splat(X, 0), worst)
        for j in range(0, X.shape[1], lanes(X)):
            left = load_first(X, (row, j), X.shape[1] - j)
            energies += convert(left, worst) * convert(left, worst)
            for i in range(size):
                left -= weights[i] * load(pieces, (columns[i], j))
            errors += convert(left, worst) * convert(left, worst)
            store(residual, j, convert(convert(left, worst) * scale, residual))
        for i in range(size):
            column, weight = np.int64(columns[i]), scaled[i]
            for j in range(0, len(residual), lanes(residual)):
                step = weight * load(residual, j)
                store(gradient, (column, j), load(gradient, (column, j)) + step)
            offset = np.uint64(column * n_pieces - column * (column + 1) // 2)
            for later in range(np.uint64(i), np.uint64(size)):
                gram[offset + columns[later]] += weight * scaled[later]
        row_error = total(errors)
        error += row_error
        if row_error > worst_errors[mildest]:
            worst_errors[mildest] = row_error
            for j in range(len(residual)):
                worst[mildest, j] = residual[j] / scale
            for i in range(len(worst)):
                mildest = i if worst_errors[i] < worst_errors[mildest] else mildest
    return total(energies), error
