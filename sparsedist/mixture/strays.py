"""Find the few far rows that a sample misses.

A dozen rows far from the rest deserve a component. Started without one, EM stretches a large
cluster to cover them, and stays there.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block, Rows
from sparsedist.kernels.kmeans import nearest_centre
from sparsedist.mixture.starts import column_means, count_weighted, filled

_MOST_STRAYS = 1024
# A stray costs k-means this many times what the sample's 99th percentile does.
_FAR = 16
# Strays matter if they cost this share of what the average cluster does.
_MATTERS = 0.1


class _Found(NamedTuple):
    n_weighted: int
    costs: Array  # weight × squared distance to the nearest centre, descending
    X: Array
    weight: Array


def with_strays(rows: Rows, sample: Block, centres: Array) -> tuple[Block, int]:
    """`sample` with every stray row of the data at its end, and how many those are.

    They replace the sample's own strays, and are weighted down by the share of rows that it holds.
    """
    means = column_means(sample.X) if rows.has_nan else None
    costs = _costs(sample, centres, means)
    cutoff = _FAR * np.quantile(costs, 0.99)
    found = rows.sum(_find, (centres, means, cutoff), combine=_farthest)
    kept = costs < found.costs[-1] if len(found.costs) else np.ones(len(costs), bool)
    share = len(costs) / found.n_weighted
    if share * found.costs.sum() <= _MATTERS * costs[kept].sum() / len(centres):
        return sample, 0
    X = np.vstack([sample.X[kept], found.X])
    weight = np.r_[sample.weights[kept], share * found.weight]
    return Block(X, weight=weight, has_nan=rows.has_nan), len(found.X)


def _find(block: Block, model: tuple[Array, Array | None, float]) -> _Found:
    centres, means, cutoff = model
    costs = _costs(block, centres, means)
    far = np.flatnonzero(costs > cutoff)
    found = _Found(count_weighted(block, None), costs[far], block.X[far], block.weights[far])
    return _farthest([found])


def _farthest(parts: list[_Found]) -> _Found:
    counts, *columns = zip(*parts, strict=True)
    costs, X, weight = map(np.concatenate, columns)
    order = np.argsort(-costs, kind="stable")[:_MOST_STRAYS]
    return _Found(sum(counts), costs[order], X[order], weight[order])


def _costs(block: Block, centres: Array, means: Array | None) -> Array:
    return np.asarray(block.weights * nearest_centre(filled(block, means), centres)[1])
