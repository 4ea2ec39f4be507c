"""Partial search: ORMP that keeps the best few supports of each size."""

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
    score,
    winner,
)
from sparsedist.dictionary.coders.problem import TILE, Codes, Problem, Tile, correlate, error_target
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import aligned_zeros, load_wide, splat_wide, store, wide_lanes


def partial_search(problem: Problem, tile: Tile, codes: Codes, n_branches: int) -> None:
    """One branch is always ORMP's own, so the result is never worse than ORMP's."""
    # The sum of its atoms' random labels identifies a support, in whatever order it was reached.
    labels = np.random.default_rng(0).integers(2**62, size=len(problem.gram))
    gains = aligned_zeros((n_branches, len(problem.gram)), problem.X.dtype)
    _search(problem, tile, codes, new_paths(problem, 2 * n_branches), gains, labels)


@kernel
def _search(
    problem: Problem, tile: Tile, codes: Codes, paths: Paths, gains: Array, labels: Array
) -> None:
    """Parents fill one half of `paths` and their children the other; the halves then swap."""
    n_branches = len(gains)
    offers, identities = np.empty(n_branches, np.int64), np.zeros(2 * n_branches, np.int64)
    for start in range(0, len(problem.X), TILE):
        for i in range(correlate(problem, start, tile)):
            begin(paths, 0, tile, i)
            target, budget = error_target(problem, tile.norms[i]), problem.budgets[start + i]
            parents, n_parents, best = 0, 1, 0
            while paths.size[best] < budget and paths.error[best] > target:
                children = n_branches - parents
                n_parents = _branch(
                    problem, paths, parents, n_parents, gains, offers, labels, identities
                )
                if n_parents == 0:
                    break
                parents = best = children
                for path in range(children, children + n_parents):
                    best = path if paths.error[path] < paths.error[best] else best
                    if paths.size[path] < budget:
                        orthogonalise(problem, paths, path, False)
            finish(problem, paths, best, codes, start + i, tile.norms[i])


@inline
def _branch(
    problem: Problem,
    paths: Paths,
    parents: int,
    n_parents: int,
    gains: Array,
    offers: Array,
    labels: Array,
    identities: Array,
) -> int:
    """Make the best distinct children of the paths from `parents` on, and return their count."""
    children, count = len(gains) - parents, 0
    for b in range(n_parents):
        for k in range(0, gains.shape[1], wide_lanes(gains)):
            length = load_wide(paths.lengths, (parents + b, k))
            correlation = load_wide(paths.correlations, (parents + b, k))
            store(gains, (b, k), score(problem, correlation, length, True))
        offers[b] = _best_offer(paths, gains, b)
        if not is_useful(problem, paths, parents + b, offers[b]):
            # This support is exact already; longer ones cannot beat it.
            return 0
    while count < len(gains):
        b, least = -1, np.inf
        for other in range(n_parents if count else 1):
            gain = gains[other, offers[other]]
            if gain > 0 and paths.error[parents + other] - gain < least:
                b, least = other, paths.error[parents + other] - gain
        if b < 0:
            break
        identity, is_new = identities[parents + b] + labels[offers[b]], True
        for child in range(children, children + count):
            is_new &= identities[child] != identity
        if is_new and is_stable(problem, paths, parents + b, offers[b]):
            _copy(paths, parents + b, children + count)
            choose(paths, children + count, offers[b])
            identities[children + count] = identity
            count += 1
        gains[b, offers[b]] = 0
        offers[b] = _best_offer(paths, gains, b)
    return count


@inline
def _best_offer(paths: Paths, gains: Array, branch: int) -> int:
    best = where_best = splat_wide(gains, 0)
    for k in range(0, gains.shape[1], wide_lanes(gains)):
        best, where_best = keep_best(paths, k, load_wide(gains, (branch, k)), best, where_best)
    return winner(best, where_best)


@inline
def _copy(paths: Paths, source: int, target: int) -> None:
    size = paths.size[source]
    for k in range(0, len(paths.positions), wide_lanes(paths.basis)):
        store(paths.correlations, (target, k), load_wide(paths.correlations, (source, k)))
        store(paths.lengths, (target, k), load_wide(paths.lengths, (source, k)))
        for j in range(size):
            store(paths.basis, (target, j, k), load_wide(paths.basis, (source, j, k)))
    for j in range(size):
        paths.support[target, j] = paths.support[source, j]
        paths.projections[target, j] = paths.projections[source, j]
        paths.growth[target, j] = paths.growth[source, j]
        for i in range(j + 1):
            paths.factor[target, j, i] = paths.factor[source, j, i]
    paths.size[target], paths.error[target] = size, paths.error[source]
