"""FOCUSS: a sparse solution by iteratively reweighted minimum norm (Gorodnitsky and Rao, 1997)."""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.dictionary.atoms import unit_rows
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import (
    Vector,
    aligned_zeros,
    lane_count,
    load_wide,
    padded,
    splat_wide,
    store,
    total,
    wide_lanes,
)

# Each iteration lowers Σ|w|^p: first with p = 1, to steer clear of poor local minima, then p = ½.
_CONVEX_ITERATIONS, _ITERATIONS = 8, 16
# Against unit signals and atoms. It keeps the systems regular as the weights die out.
_RIDGE = 1e-8
# An atom whose q is this far below the ridge adds nothing to the system, and cannot come back.
_DEAD = 1e-3 * _RIDGE


class _System(NamedTuple):
    """DᵀQD + ridge·I = UᵀΛ⁻¹U, with U upper triangular and Λ its diagonal."""

    live: Array  # (K,): the atoms that still count
    scaled: Array  # (K, d): their rows of QD
    upper: Array  # (d, d): U
    unit: Array  # (d, d): Λ⁻¹U
    dual: Array  # (d,)


def focuss(X: Array, atoms: Array) -> Array:
    """Dense weights of the unit atoms D for the unit signals x, of which few are far from zero.

    Repeats w = Q D (DᵀQD + ridge·I)⁻¹ x with Q = diag(|w|^(2−p)), from Q = I.
    """
    signals, atoms = (
        padded(unit_rows(a), (1, lane_count(float, wide=True)), float) for a in (X, atoms)
    )
    square = atoms.shape[1], atoms.shape[1]
    scratch = (aligned_zeros(shape, float) for shape in (atoms.shape, square, square, square[:1]))
    weights = np.ones((len(X), len(atoms)))
    system = _System(np.empty(len(atoms), np.int64), *scratch)
    _reweigh(*read_only((signals, atoms)), X.shape[1], system, weights)
    return weights


@kernel
def _reweigh(signals: Array, atoms: Array, length: int, system: _System, weights: Array) -> None:
    n_live = 0
    # The first pass finds every minimum-norm solution, from one factorisation.
    for first, last in ((0, 1), (1, _ITERATIONS)):
        for i in range(len(signals)):
            for iteration in range(first, last):
                if iteration or not i:
                    n_live = _scale(atoms, weights[i], iteration < _CONVEX_ITERATIONS, system)
                    _factorise(atoms, n_live, length, system)
                _solve(signals[i], length, system)
                for a in range(n_live):
                    weights[i, system.live[a]] = _dot(system.scaled, a, 0, system.dual)


@inline
def _scale(atoms: Array, weights: Array, convex: bool, system: _System) -> int:
    n_live = 0
    for k in range(len(atoms)):
        q = abs(weights[k]) if convex else abs(weights[k]) * np.sqrt(abs(weights[k]))
        if q > _DEAD:
            for j in range(0, atoms.shape[1], wide_lanes(atoms)):
                store(system.scaled, (n_live, j), q * load_wide(atoms, (k, j)))
            system.live[n_live] = k
            n_live += 1
    return n_live


@inline
def _factorise(atoms: Array, n_live: int, length: int, system: _System) -> None:
    """Four rows at a time, from the vector that holds their diagonal. What is left of it is 0."""
    live, scaled, upper, unit, _ = system
    width = wide_lanes(atoms)
    for row in range(0, length, 4):
        diagonal = row // width * width
        for j in range(diagonal, atoms.shape[1], width):
            zero = splat_wide(atoms, 0)
            sums = zero, zero, zero, zero
            for a in range(n_live):
                sums = _add_four(sums, scaled, a, row, load_wide(atoms, (live[a], j)))
            for a in range(row):
                sums = _add_four(sums, unit, a, row, 0 - load_wide(upper, (a, j)))
            store(upper, (row, j), sums[0])
            store(upper, (row + 1, j), sums[1])
            store(upper, (row + 2, j), sums[2])
            store(upper, (row + 3, j), sums[3])
        for r in range(row, row + 4):
            for a in range(row, r):
                _subtract(upper[r], unit[a, r], upper, a, diagonal)
            upper[r, r] = max(upper[r, r], 0) + _RIDGE
            for j in range(diagonal, r):
                upper[r, j] = 0
            for j in range(diagonal, atoms.shape[1], width):
                store(unit, (r, j), load_wide(upper, (r, j)) * (1 / upper[r, r]))


@inline
def _solve(signal: Array, length: int, system: _System) -> None:
    dual, width = system.dual, wide_lanes(signal)
    for j in range(len(dual)):
        dual[j] = signal[j]
    for r in range(length):
        known = dual[r]
        _subtract(dual, known, system.unit, r, r // width * width)
        dual[r] = known / system.upper[r, r]
    for r in range(length - 1, -1, -1):
        known, dual[r] = dual[r], 0
        dual[r] = known - _dot(system.unit, r, r // width * width, dual)


@inline
def _add_four(sums: Vector, factors: Array, a: int, row: int, vector: Vector) -> Vector:
    return (
        sums[0] + factors[a, row] * vector,
        sums[1] + factors[a, row + 1] * vector,
        sums[2] + factors[a, row + 2] * vector,
        sums[3] + factors[a, row + 3] * vector,
    )


@inline
def _subtract(values: Array, factor: float, rows: Array, row: int, start: int) -> None:
    for j in range(start, len(values), wide_lanes(values)):
        store(values, j, load_wide(values, j) - factor * load_wide(rows, (row, j)))


@inline
def _dot(rows: Array, row: int, start: int, values: Array) -> float:
    sums = splat_wide(values, 0)
    for j in range(start, len(values), wide_lanes(values)):
        sums += load_wide(rows, (row, j)) * load_wide(values, j)
    product: float = total(sums)
    return product
