"""Gram-Schmidt on the chosen atoms, carried out on their correlations with all atoms.

With q_j the j-th chosen atom made orthogonal to the earlier ones, a path keeps
    basis[j, k] = ⟨q_j, d_k⟩,    correlations[k] = ⟨residual, d_k⟩,
    lengths[k] = 1 − Σ_j basis[j, k]², the squared length of d_k outside the chosen atoms' span.
Choosing atom k lowers the squared error by correlations[k]² / lengths[k]. No step touches a signal.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.dictionary.coders.problem import Codes, Problem, Tile, emit
from sparsedist.kernels.jit import inline
from sparsedist.kernels.simd import (
    Vector,
    aligned_zeros,
    largest,
    load_wide,
    maximum,
    padded,
    smallest,
    splat_wide,
    store,
    where,
    wide_lanes,
)


class Paths(NamedTuple):
    """Several pursuits of at most s atoms each, one along the first axis of each array."""

    correlations: Array  # (paths, K)
    lengths: Array  # (paths, K)
    basis: Array  # (paths, s, K)
    # (paths, s, s): the Cholesky factor of the chosen atoms' Gram matrix, its diagonal inverted
    factor: Array
    projections: Array  # (paths, s): ⟨q_j, signal⟩
    growth: Array  # (paths, s): see `_growth`
    support: Array  # (paths, s)
    size: Array  # (paths,)
    error: Array  # (paths,)
    # Shared by all paths.
    first_lengths: Array  # (K,)
    positions: Array  # (K,): 0, 1, 2, … as floats, to ride in vectors beside the scores


def new_paths(problem: Problem, count: int) -> Paths:
    width, depth, dtype = len(problem.gram), problem.max_atoms, problem.X.dtype
    shapes = (width,), (width,), (depth, width), (depth, depth), (depth,), (depth,)
    correlations, lengths, basis, factor, projections, growth = (
        aligned_zeros((count, *shape), dtype) for shape in shapes
    )
    return Paths(
        correlations,
        lengths,
        basis,
        factor,
        projections,
        growth,
        support=np.zeros((count, depth), np.int32),
        size=np.zeros(count, np.int64),
        error=np.zeros(count),
        first_lengths=padded(problem.inverse_norms > 0, (width,), dtype),
        positions=padded(np.arange(width), (1,), dtype),
    )


@inline
def begin(paths: Paths, path: int, tile: Tile, signal: int) -> int:
    """Start a path on a signal of the tile, and return the atom most like it."""
    best = where_best = splat_wide(paths.basis, 0)
    for k in range(0, len(paths.positions), wide_lanes(paths.basis)):
        correlation = load_wide(tile.correlations, (signal, k))
        store(paths.correlations, (path, k), correlation)
        store(paths.lengths, (path, k), load_wide(paths.first_lengths, k))
        best, where_best = keep_best(paths, k, correlation * correlation, best, where_best)
    paths.size[path], paths.error[path] = 0, 1.0
    return winner(best, where_best)


@inline
def is_useful(problem: Problem, paths: Paths, path: int, atom: int) -> bool:
    length, correlation = paths.lengths[path, atom], paths.correlations[path, atom]
    return bool((length > problem.least_length) & (correlation * correlation > problem.least_gain))


@inline
def is_stable(problem: Problem, paths: Paths, path: int, atom: int) -> bool:
    """Whether the atom's length stands clear of the rounding errors that the path has amplified."""
    return bool(paths.lengths[path, atom] > problem.least_length * _growth(paths, path, atom) ** 2)


@inline
def _growth(paths: Paths, path: int, atom: int) -> float:
    """One more step of solving L·g = (±1, …, ±1), with each sign chosen to make g large.

    So g follows the size of L⁻¹, which a run of atoms can inflate though none is short by itself.
    """
    carried = paths.growth[path, 0] * np.float32(0)
    for j in range(paths.size[path]):
        carried -= paths.basis[path, j, atom] * paths.growth[path, j]
    return float(carried + np.copysign(np.float32(1), carried))


@inline
def choose(paths: Paths, path: int, atom: int) -> None:
    """Add `atom` to the path. `orthogonalise` must follow before another is chosen."""
    step = paths.size[path]
    for j in range(step):
        paths.factor[path, step, j] = paths.basis[path, j, atom]
    paths.factor[path, step, step] = np.float32(1) / np.sqrt(paths.lengths[path, atom])
    projection = paths.correlations[path, atom] * paths.factor[path, step, step]
    paths.projections[path, step], paths.support[path, step] = projection, atom
    paths.growth[path, step] = _growth(paths, path, atom) * paths.factor[path, step, step]
    paths.error[path] -= projection * projection
    paths.lengths[path, atom] = 0
    paths.size[path] = step + 1


@inline
def orthogonalise(problem: Problem, paths: Paths, path: int, by_gain: bool) -> int:
    """Project out the newest atom, and return the next: by its gain, or by its correlation."""
    step = paths.size[path] - 1
    atom, scale = paths.support[path, step], paths.factor[path, step, step]
    projection = paths.projections[path, step]
    best = where_best = splat_wide(paths.basis, 0)
    for k in range(0, len(paths.positions), wide_lanes(paths.basis)):
        direction = load_wide(problem.gram, (atom, k))
        for j in range(step):
            direction -= paths.factor[path, step, j] * load_wide(paths.basis, (path, j, k))
        direction *= scale
        correlation = load_wide(paths.correlations, (path, k)) - projection * direction
        length = load_wide(paths.lengths, (path, k)) - direction * direction
        store(paths.basis, (path, step, k), direction)
        store(paths.correlations, (path, k), correlation)
        store(paths.lengths, (path, k), length)
        scores = score(problem, correlation, length, by_gain)
        best, where_best = keep_best(paths, k, scores, best, where_best)
    return winner(best, where_best)


@inline
def pass_over(problem: Problem, paths: Paths, path: int, atom: int, by_gain: bool) -> int:
    """Rule out `atom` on this path, and return the next best."""
    paths.lengths[path, atom] = 0
    best = where_best = splat_wide(paths.basis, 0)
    for k in range(0, len(paths.positions), wide_lanes(paths.basis)):
        correlation = load_wide(paths.correlations, (path, k))
        scores = score(problem, correlation, load_wide(paths.lengths, (path, k)), by_gain)
        best, where_best = keep_best(paths, k, scores, best, where_best)
    return winner(best, where_best)


@inline
def score(problem: Problem, correlation: Vector, length: Vector, by_gain: bool) -> Vector:
    squared = correlation * correlation
    return where(length > problem.least_length, squared / length if by_gain else squared, 0)


@inline
def finish(problem: Problem, paths: Paths, path: int, codes: Codes, row: int, norm: float) -> None:
    """Turn the projections into least-squares weights, by back-substitution, and emit them."""
    size, weights = paths.size[path], paths.projections[path]
    back_substitute(paths.factor[path], weights, size)
    emit(problem, codes, row, paths.support[path], weights, size, norm)


@inline
def back_substitute(factor: Array, values: Array, size: int) -> None:
    for i in range(size - 1, -1, -1):
        solved = values[i] * factor[i, i]
        values[i] = solved
        for j in range(i):
            values[j] -= factor[i, j] * solved


@inline
def keep_best(
    paths: Paths, k: int, scores: Vector, best: Vector, where_best: Vector
) -> tuple[Vector, Vector]:
    """Each lane's best score so far and its atom, given the scores of the atoms from `k` on."""
    return maximum(scores, best), where(scores > best, load_wide(paths.positions, k), where_best)


@inline
def winner(best: Vector, where_best: Vector) -> int:
    """The first of the atoms with the highest score."""
    return int(smallest(where(best == largest(best), where_best, np.inf)))
