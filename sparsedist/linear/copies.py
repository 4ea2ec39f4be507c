"""Notice data in which rows occur many times over, as when a log has been loaded twice.

Copies bring no evidence, so the automatic penalty must not weaken with them. Rows that are alike by
nature, as with a few categorical features, do bring evidence. Their counts vary by chance, whereas
copying makes every count a multiple of one number.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.engine import Block
from sparsedist.kernels.hashing import scramble
from sparsedist.kernels.jit import inline, kernel

_SAMPLE_ROWS = 16_384
# The penalty for fewer rows than this would be too blunt a cure.
FEWEST_DISTINCT = 1000
# Fewer counts than this could share a factor by chance.
_FEWEST_COUNTS = 32


class Sample(NamedTuple):
    """Rows chosen by a hash of their features, and so each with all its copies."""

    hashes: Array
    y: Array


def sample_of(block: Block, n_rows: int) -> Sample:
    """The block's part of a sample of all `n_rows`."""
    assert block.y is not None
    X, sums = block.X, np.empty(len(block.y))
    if isinstance(X, Csr):
        _project_sparse(X.data, X.indices, X.indptr, sums)
    else:
        _project_dense(X, sums)
    hashes = scramble(sums.view(np.uint64))
    chosen = np.flatnonzero(hashes <= min(2**64 * _SAMPLE_ROWS // n_rows, 2**64 - 1))
    return Sample(hashes[chosen], block.y[chosen])


def count_copies(samples: list[Sample], n_rows: int) -> float:
    """How many times over the rows, with their labels, have been given."""
    hashes, y = map(np.concatenate, zip(*samples, strict=True))
    features, labels = (np.unique(each, return_inverse=True)[1] for each in (hashes, y))
    counts = np.unique(features * len(y) + labels, return_counts=True)[1]
    if len(counts) < _FEWEST_COUNTS:
        return 1.0
    return min(float(np.gcd.reduce(counts)), n_rows / FEWEST_DISTINCT)


@inline
def _direction(column: int) -> float:
    """A pseudo-random number for each column, from 32-bit steps, which vectorise well."""
    word = np.uint32((np.uint32(column) + np.uint32(1)) * np.uint32(0x9E3779B1))
    word = np.uint32((word ^ (word >> np.uint32(15))) * np.uint32(0x85EBCA6B))
    return float(np.int32(word))


@kernel
def _project_sparse(values: Array, indices: Array, indptr: Array, sums: Array) -> None:
    for row in range(len(sums)):
        total = 0.0
        for i in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            total += values[i] * _direction(indices[i])
        sums[row] = total


@kernel
def _project_dense(X: Array, sums: Array) -> None:
    for row in range(len(sums)):
        total = 0.0
        for column in range(X.shape[1]):
            total += X[row, column] * _direction(column)
        sums[row] = total
