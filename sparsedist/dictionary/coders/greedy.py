"""Matching pursuit, and its orthogonal (OMP) and order-recursive (ORMP) forms."""

import numpy as np

from sparsedist.arrays import Array
from sparsedist.dictionary.coders.paths import (
    Paths,
    begin,
    choose,
    finish,
    is_stable,
    is_useful,
    keep_best,
    new_paths,
    orthogonalise,
    pass_over,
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
from sparsedist.kernels.jit import kernel
from sparsedist.kernels.simd import load_wide, splat_wide, store, wide_lanes

_CACHE_BYTES = 40 * 2**10
# Matching pursuit may revisit its atoms for ever; this bounds its steps for each atom allowed.
_VISITS = 100


def orthogonal_pursuit(problem: Problem, tile: Tile, codes: Codes, *, by_gain: bool) -> None:
    """ORMP takes the atom that lowers the error most; OMP the one most like the residual."""
    # Each step ends in a chain of slow scalar operations, which another signal's step can hide,
    # as long as all of them fit the first-level cache.
    path_bytes = (problem.max_atoms + 2) * problem.gram[0].nbytes
    together = min(4, max(1, _CACHE_BYTES // path_bytes))
    _pursue(problem, tile, codes, new_paths(problem, together), by_gain)


def matching_pursuit(problem: Problem, tile: Tile, codes: Codes) -> None:
    """Subtract the atom most like the residual, and leave the other weights as they are."""
    _match(problem, tile, codes, new_paths(problem, 1))


def fit_in_order(problem: Problem, tile: Tile, codes: Codes, order: Array) -> None:
    """Least squares on the first atoms in each signal's row of `order`, as many as it may use."""
    _follow(problem, tile, codes, new_paths(problem, 1), np.ascontiguousarray(order, np.int64))


@kernel
def _pursue(problem: Problem, tile: Tile, codes: Codes, paths: Paths, by_gain: bool) -> None:
    together = len(paths.size)
    upcoming, targets = np.empty(together, np.int64), np.empty(together)
    for start in range(0, len(problem.X), TILE):
        count, budgets = correlate(problem, start, tile), problem.budgets[start:]
        for first in range(0, count, together):
            group = min(together, count - first)
            for path in range(group):
                targets[path] = error_target(problem, tile.norms[first + path])
                atom = begin(paths, path, tile, first + path)
                may_start = targets[path] < 1 and budgets[first + path] > 0
                upcoming[path] = atom if may_start else -1
            for step in range(problem.max_atoms):
                going = False
                for path in range(group):
                    atom, upcoming[path] = upcoming[path], -1
                    while atom >= 0 and is_useful(problem, paths, path, atom):
                        if not is_stable(problem, paths, path, atom):
                            atom = pass_over(problem, paths, path, atom, by_gain)
                            continue
                        choose(paths, path, atom)
                        if step + 1 < budgets[first + path] and paths.error[path] > targets[path]:
                            upcoming[path] = orthogonalise(problem, paths, path, by_gain)
                            going = True
                        break
                if not going:
                    break
            for path in range(group):
                finish(problem, paths, path, codes, start + first + path, tile.norms[first + path])


@kernel
def _match(problem: Problem, tile: Tile, codes: Codes, paths: Paths) -> None:
    support, weights = paths.support[0], paths.projections[0]
    for start in range(0, len(problem.X), TILE):
        for i in range(correlate(problem, start, tile)):
            atom, size, error = begin(paths, 0, tile, i), 0, 1.0
            target, budget = error_target(problem, tile.norms[i]), problem.budgets[start + i]
            for _ in range(_VISITS * budget):
                weight, slot = paths.correlations[0, atom], size
                for j in range(size):
                    slot = j if support[j] == atom else slot
                if error <= target or weight**2 <= problem.least_gain or slot == budget:
                    break
                if slot == size:
                    support[slot], weights[slot], size = atom, 0, size + 1
                weights[slot] += weight
                error -= weight * weight
                best = where_best = splat_wide(weights, 0)
                for k in range(0, len(paths.positions), wide_lanes(weights)):
                    left = load_wide(paths.correlations, k)
                    left -= weight * load_wide(problem.gram, (atom, k))
                    store(paths.correlations, k, left)
                    best, where_best = keep_best(paths, k, left * left, best, where_best)
                atom = winner(best, where_best)
            emit(problem, codes, start + i, support, weights, size, tile.norms[i])


@kernel
def _follow(problem: Problem, tile: Tile, codes: Codes, paths: Paths, order: Array) -> None:
    for start in range(0, len(problem.X), TILE):
        for i in range(correlate(problem, start, tile)):
            begin(paths, 0, tile, i)
            target, budget = error_target(problem, tile.norms[i]), problem.budgets[start + i]
            for atom in order[start + i]:
                if paths.size[0] == budget or paths.error[0] <= target:
                    break
                if is_useful(problem, paths, 0, atom) and is_stable(problem, paths, 0, atom):
                    choose(paths, 0, atom)
                    orthogonalise(problem, paths, 0, False)
            finish(problem, paths, 0, codes, start + i, tile.norms[i])
