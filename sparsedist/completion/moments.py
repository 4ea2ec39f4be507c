"""The count, mean, spread and range of each column's observed entries."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.kernels.jit import kernel


class Moments(NamedTuple):
    counts: Array
    means: Array  # zero for an empty column
    squares: Array  # of the deviations from the column's mean
    lowest: Array
    highest: Array

    def squares_about(self, centre: float | Array) -> Array:
        squares: Array = self.squares + self.counts * (self.means - centre) ** 2
        return squares


def column_moments(X: Csr, columns: Array, n_columns: int) -> Moments:
    """The moments of a matrix whose `columns` are those of X, and whose others are empty."""
    table = np.zeros((n_columns, 6))
    table[:, 4:] = np.inf, -np.inf
    _accumulate(*read_only((X.data, X.indices, columns)), table)
    counts, first, total, squares, lowest, highest = table.T.copy()
    shift = total / np.maximum(counts, 1)
    return Moments(counts, first + shift, np.maximum(squares - total * shift, 0), lowest, highest)


def column_sums(X: Csr) -> Array:
    sums = np.zeros(X.n_columns)
    _add_up(*read_only((X.data, X.indices)), sums)
    return sums


def merge_moments(parts: list[Moments]) -> Moments:
    return reduce(_merge, parts)


def _merge(a: Moments, b: Moments) -> Moments:
    counts, gap = a.counts + b.counts, b.means - a.means
    share = b.counts / np.maximum(counts, 1)
    squares = a.squares + b.squares + gap**2 * a.counts * share
    extremes = np.minimum(a.lowest, b.lowest), np.maximum(a.highest, b.highest)
    return Moments(counts, a.means + gap * share, squares, *extremes)


@kernel
def _accumulate(data: Array, indices: Array, columns: Array, table: Array) -> None:
    """Sums are taken about each column's first entry, so that a large mean cancels nothing."""
    for k in range(len(data)):
        j, x = np.uint32(columns[np.uint32(indices[k])]), data[k]
        if table[j, 0] == 0:
            table[j, 1] = x
        deviation = x - table[j, 1]
        table[j, 0] += 1
        table[j, 2] += deviation
        table[j, 3] += deviation * deviation
        table[j, 4] = x if x < table[j, 4] else table[j, 4]
        table[j, 5] = x if x > table[j, 5] else table[j, 5]


@kernel
def _add_up(data: Array, indices: Array, sums: Array) -> None:
    for k in range(len(data)):
        sums[np.uint32(indices[k])] += data[k]
