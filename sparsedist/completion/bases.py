"""Orthonormal bases for sharded factors. Only their Gram matrices reach the driver."""

import numpy as np

from sparsedist.arrays import Array
from sparsedist.completion.low_rank import LowRank, Problem
from sparsedist.completion.rounds import Round
from sparsedist.completion.shards import Factor
from sparsedist.completion.sparse_products import row_slices
from sparsedist.engine import PerBlock

# Directions whose squared length is below this share of the longest are float32 rounding.
_NEGLIGIBLE = 1e-12
# A vector adds a direction to a basis if more than this share of its length lies outside.
_NEW = 1e-4


def gram(factor: Array) -> Array:
    """factor.T @ factor, in float64."""
    result = np.zeros((factor.shape[1],) * 2)
    for rows in row_slices(factor):
        part = factor[rows].astype(np.float64)
        result += part.T @ part
    return result


def principal_axes(products: Array) -> tuple[Array, Array]:
    """A factor's singular values, descending, and right singular vectors, from its `gram`."""
    squares, axes = np.linalg.eigh(products)
    kept = np.flatnonzero(squares > _NEGLIGIBLE * squares.max(initial=1e-18))[::-1]
    return np.sqrt(squares[kept]), axes[:, kept]


def column_noise(problem: Problem, work: Round, rank: int) -> PerBlock:
    """A random column factor of about the size of a fitted one: smaller for rarer columns."""
    counts, bits = problem.shards.counts, problem.loop.rng("columns", rank).bit_generator
    return work.each_shard(_noise, counts, PerBlock(range(len(counts.parts))), bits, rank)


def widened(problem: Problem, Z: LowRank, rank: int) -> LowRank:
    """Z with random directions added to `right`, so that its rank can grow to `rank`."""
    Z, work = Z.trimmed(), problem.round()
    if Z.rank >= rank:
        return Z
    noise = column_noise(problem, work, rank - Z.rank)
    both = work.each_shard(side_by_side, work.turned(Z.right), Z.rank, noise)
    right = extended(*work.run(both, work.total(gram, both)), known=Z.rank)
    spare = (0, right.width - Z.rank)
    return LowRank(Z.left, np.pad(Z.turn, ((0, 0), spare)), np.pad(Z.values, spare), right)


def side_by_side(basis: Array, known: int, vectors: Array) -> Array:
    return np.hstack([basis[:, :known], vectors])


def extended(both: PerBlock, products: Array, *, known: int) -> Factor:
    """The orthonormal first `known` columns of `both`, and a basis for what the others add.

    `products` is the `gram` of `both`.
    """
    overlap, own = products[:known, known:], products[known:, known:]
    shadow = np.linalg.solve(products[:known, :known], overlap)
    lengths, axes = principal_axes(own - overlap.T @ shadow)
    whiten = (axes / lengths)[:, lengths**2 > _NEW**2 * np.trace(own) / len(own)]
    added = np.vstack([-shadow @ whiten, whiten])
    return Factor(both, np.hstack([np.eye(len(products), known), added]))


def _noise(counts: Array, index: int, bits: np.random.PCG64, rank: int) -> Array:
    noise = np.random.Generator(bits.jumped(index)).standard_normal((len(counts), rank), np.float32)
    noise *= np.sqrt(counts / (counts + 1) / np.float32(np.sqrt(rank)))
    return noise
