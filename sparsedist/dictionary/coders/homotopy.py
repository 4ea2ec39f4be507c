"""Basis pursuit: min ‖w‖₁ subject to ‖x − wD‖² ≤ max_error, by following the lasso's path.

Along the path every active atom has correlation ±λ with the residual, and λ falls. The weights are
linear in λ until an atom joins or a weight reaches zero (Osborne, Presnell and Turlach, 2000).
"""

import numpy as np

from sparsedist.arrays import Array
from sparsedist.dictionary.coders.paths import (
    Paths,
    back_substitute,
    begin,
    keep_best,
    new_paths,
    winner,
)
from sparsedist.dictionary.coders.problem import (
    TILE,
    Codes,
    Problem,
    Tile,
    correlate,
    emit,
    error_target,
)
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import (
    aligned_zeros,
    largest,
    load_wide,
    maximum,
    splat_wide,
    store,
    where,
    wide_lanes,
)

# A unit signal's path ends here: below it, events are rounding errors.
_LEAST_LEVEL = 1e-11
# Paths have a few events for each atom; this only guards against cycling among ties.
_EVENTS = 50


def basis_pursuit(problem: Problem, tile: Tile, codes: Codes) -> None:
    """The signals must be float64, and a path ends early where it would pass their budget."""
    slopes = aligned_zeros((len(problem.gram),), np.float64)
    rank = min(len(problem.inverse_norms), problem.X.shape[1])
    _descend(problem, tile, codes, new_paths(problem, 1), slopes, rank)


@kernel
def _descend(
    problem: Problem, tile: Tile, codes: Codes, paths: Paths, slopes: Array, rank: int
) -> None:
    """As λ falls by t, the weights gain t·velocity and the correlations lose t·slopes.

    `projections` holds y = L⁻¹·signs, so that velocity = L⁻ᵀy and slopes = Σ y_j·basis_j.
    """
    weights, velocity = np.zeros(problem.max_atoms), np.zeros(problem.max_atoms)
    support, y = paths.support[0], paths.projections[0]
    for start in range(0, len(problem.X), TILE):
        for i in range(correlate(problem, start, tile)):
            joining, leaving, size, error = begin(paths, 0, tile, i), -1, 0, 1.0
            level, target = (
                abs(paths.correlations[0, joining]),
                error_target(problem, tile.norms[i]),
            )
            for k in range(len(slopes)):
                slopes[k] = 0
            for _ in range(_EVENTS * problem.max_atoms if target < 1 else 0):
                if level <= _LEAST_LEVEL or (leaving < 0 and size == problem.budgets[start + i]):
                    break
                if leaving >= 0:
                    _leave(paths, slopes, weights, size, leaving)
                    size -= 1
                else:
                    _join(problem, paths, slopes, size, joining)
                    weights[size], size = 0, size + 1
                curvature = 0.0
                for j in range(size):
                    velocity[j] = y[j]
                    curvature += y[j] * y[j]
                back_substitute(paths.factor[0], velocity, size)

                joining, fall = _next_to_join(problem, paths, slopes, level)
                fall, leaving = min(fall, level) if size < rank else level, -1
                for j in range(size):
                    if weights[j] * velocity[j] < 0 and -weights[j] / velocity[j] < fall:
                        fall, leaving = -weights[j] / velocity[j], j
                # The error is a constant plus curvature·λ².
                final_level = np.sqrt(max(level * level - (error - target) / curvature, 0.0))
                is_last = level - fall <= final_level + _LEAST_LEVEL
                fall = level - final_level if is_last else fall
                for j in range(size):
                    weights[j] += fall * velocity[j]
                for k in range(len(slopes)):
                    paths.correlations[0, k] -= fall * slopes[k]
                error -= curvature * fall * (2 * level - fall)
                level = 0.0 if is_last else level - fall
            kept = 0
            for j in range(size):
                support[kept], weights[kept] = support[j], weights[j]
                kept += abs(weights[j]) > _LEAST_LEVEL
            emit(problem, codes, start + i, support, weights, kept, tile.norms[i])


@inline
def _next_to_join(problem: Problem, paths: Paths, slopes: Array, level: float) -> tuple[int, float]:
    """The atom whose correlation next reaches ±λ, and how far λ falls until then."""
    best = where_best = splat_wide(slopes, 0)
    for k in range(0, len(slopes), wide_lanes(slopes)):
        correlation, slope = load_wide(paths.correlations, k), load_wide(slopes, k)
        # Speeds of approach over gaps: negative for a bound that an atom is moving away from.
        upper = (1 - slope) / maximum(level - correlation, 1e-14 * level)
        lower = (1 + slope) / maximum(level + correlation, 1e-14 * level)
        rate = where(load_wide(paths.lengths, k) > problem.least_length, maximum(upper, lower), 0)
        best, where_best = keep_best(paths, k, rate, best, where_best)
    return winner(best, where_best), 1 / largest(best)


@inline
def _join(problem: Problem, paths: Paths, slopes: Array, size: int, atom: int) -> None:
    factor, basis = paths.factor[0], paths.basis[0]
    for j in range(size):
        factor[size, j] = basis[j, atom]
    scale = 1 / np.sqrt(paths.lengths[0, atom])
    y = ((1.0 if paths.correlations[0, atom] > 0 else -1.0) - slopes[atom]) * scale
    factor[size, size], paths.projections[0, size], paths.support[0, size] = scale, y, atom
    for k in range(0, len(slopes), wide_lanes(slopes)):
        direction = load_wide(problem.gram, (atom, k))
        for j in range(size):
            direction -= factor[size, j] * load_wide(basis, (j, k))
        direction *= scale
        store(basis, (size, k), direction)
        store(slopes, k, load_wide(slopes, k) + y * direction)
        store(paths.lengths, k, load_wide(paths.lengths, k) - direction * direction)


@inline
def _leave(paths: Paths, slopes: Array, weights: Array, size: int, position: int) -> None:
    """Rotate the leaving atom's own direction into the last row of the basis, and drop that."""
    basis, y, support = paths.basis[0], paths.projections[0], paths.support[0]
    for j in range(position, size - 1):
        atom = support[j + 1]
        support[j], weights[j] = atom, weights[j + 1]
        scale = 1 / np.sqrt(basis[j, atom] ** 2 + basis[j + 1, atom] ** 2)
        cosine, sine = basis[j, atom] * scale, basis[j + 1, atom] * scale
        for k in range(0, len(slopes), wide_lanes(slopes)):
            upper, lower = load_wide(basis, (j, k)), load_wide(basis, (j + 1, k))
            store(basis, (j, k), cosine * upper + sine * lower)
            store(basis, (j + 1, k), cosine * lower - sine * upper)
        y[j], y[j + 1] = cosine * y[j] + sine * y[j + 1], cosine * y[j + 1] - sine * y[j]
        for i in range(j):
            paths.factor[0, j, i] = basis[i, atom]
        paths.factor[0, j, j] = scale
    for k in range(len(slopes)):
        slopes[k] -= y[size - 1] * basis[size - 1, k]
        paths.lengths[0, k] += basis[size - 1, k] ** 2
