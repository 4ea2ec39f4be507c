"""Centres whose Voronoi regions hold roughly equal numbers of points."""

import numpy as np

from sparsedist.arrays import Array
from sparsedist.kernels.kmeans import kmeans, nearest_centre

_ITERATIONS = 4
_SPLIT_ROUNDS = 2
_CROWDED = 2.0


def even_centres(sample: Array, count: int, rng: np.random.Generator) -> Array:
    """About `count` k-means centres of `sample`.

    In many dimensions one centre takes the whole core of a cloud, so crowded ones are split.
    """
    centres = _kmeans(sample, count, rng)
    for _ in range(_SPLIT_ROUNDS if count > 2 else 0):
        labels, _ = nearest_centre(sample, centres)
        shares = np.bincount(labels, minlength=len(centres)) * count / len(sample)
        crowded = np.flatnonzero(shares > _CROWDED)
        if not len(crowded):
            break
        pieces = [_kmeans(sample[labels == each], round(shares[each]), rng) for each in crowded]
        centres = np.concatenate([centres[(shares > 0) & (shares <= _CROWDED)], *pieces])
    return centres


def _kmeans(X: Array, count: int, rng: np.random.Generator) -> Array:
    # Starting from random points puts centres where the points are; k-means++ favours outliers.
    return kmeans(X, X[rng.choice(len(X), count, replace=False)], _ITERATIONS)
